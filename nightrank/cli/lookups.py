"""The commands for looking at one user's list."""

from typing import TYPE_CHECKING, Annotated

import typer

import nightrank
from nightrank.cli import display
from nightrank.cli.options import DEFAULT_CONFIG, AsJson, ConfigFile, examples
from nightrank.cli.progress import bars

if TYPE_CHECKING:
    from nightrank.results import Driver, Explanation, UserList

app = typer.Typer()

User = Annotated[str, typer.Argument(metavar="USER", help="The id, spelled as in the events.")]
Published = Annotated[str | None, typer.Option(metavar="YYYY-MM-DD", help="A published night. Default: the newest.")]

_DRIVERS = 10
_BAR = 12


@app.command(epilog=examples("show 42", "show 42 --date 2024-03-01 --events 30 --json"))
def show(
    user: User,
    config: ConfigFile = DEFAULT_CONFIG,
    date: Published = None,
    events: Annotated[int, typer.Option(min=0, metavar="N", help="How many of the latest to show.")] = 10,
    json: AsJson = False,
) -> None:
    """Show a user's recent history and published list, with item titles."""
    result = nightrank.show(config, user, date, events)
    print(result.model_dump_json()) if json else _show(result)


@app.command(epilog=examples("explain 42 318", "explain 42 318 --date 2024-03-01 --json"))
def explain(
    user: User,
    item: Annotated[str, typer.Argument(metavar="ITEM", help="The id, spelled as in the events.")],
    config: ConfigFile = DEFAULT_CONFIG,
    date: Published = None,
    json: AsJson = False,
) -> None:
    """Give the features that drove an item's score for a user, or the reason why it is not listed."""
    with bars("explain"):
        result = nightrank.explain(config, user, item, date)
    print(result.model_dump_json()) if json else _explain(result)


def _show(result: "UserList") -> None:
    titled = any(each.title for each in result.items) or any(each.title for each in result.history)

    def item(id_: str, title: str | None) -> list[str]:
        return [id_, title or ""][: 1 + titled]

    latest = " The latest that show an interest:" if result.history else ""
    display.line(f"User {result.user_id} has {result.events:,} events before {result.date}.{latest}\n")
    if result.history:
        rows = [[f"{e.time:%Y-%m-%d %H:%M}", *item(e.item_id, e.title), e.kind] for e in result.history]
        display.table(["time", *item("item", "title"), "event"], rows)
        print()
    by = f"{result.model}, version {result.model_version}" if result.model else "no model"
    whose = "The list" if result.known else "The night has no list for this user. The visitors' list"
    display.line(f"{whose} for {result.date}, ranked by {by}{f', in the {result.arm} arm' * bool(result.arm)}:\n")
    rows = [[str(e.rank), *item(e.item_id, e.title), f"{e.score:#.4g}", e.source] for e in result.items]
    display.table(["rank", *item("item", "title"), "score", "source"], rows)


def _explain(result: "Explanation") -> None:
    title = f" ({result.title})" if result.title else ""
    verdict = "is" if result.status == "listed" else "is not"
    display.line(f"Item {result.item_id}{title} {verdict} in user {result.user_id}'s list for {result.date}.")
    for sentence in (result.reason, *result.notes):
        display.line(sentence)
    if not result.drivers:
        return
    print(
        f"\nIt scores {result.score:.4g}, against {result.typical_score:.4g} for a typical user and item, because of:\n"
    )
    strongest, rest = abs(result.drivers[0].effect), result.drivers[_DRIVERS:]
    rows = [
        [f"{each.effect:+.2f}", "+-"[each.effect < 0] * round(_BAR * abs(each.effect) / strongest), *_described(each)]
        for each in result.drivers[:_DRIVERS]
    ]
    if rest:
        rows.append([f"{sum(each.effect for each in rest):+.2f}", "", f"{len(rest)} others", ""])
    display.table(["log-odds", "", "feature", "value"], rows)


def _described(driver: "Driver") -> tuple[str, str]:
    from nightrank.components.glossary import short

    name = f"{driver.meaning} ({driver.feature})" if driver.meaning else driver.feature
    return name, ", ".join(map(short, driver.values.values()))
