"""Results for people. Users' text is printed as text, never as markup or terminal codes."""

import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nightrank.results import BackfillResult, NightResult, Status, ValidationResult

_FATES = {
    "filtered": "filtered out",
    "no_user": "with no user",
    "unreadable": "unreadable",
    "duplicate": "duplicates",
    "ignored": "ignored",
    "orphan": "orphan outcomes",
}


def night(result: "NightResult") -> None:
    print(f"\nNight {result.date}. {_events(result.events)}\n")
    if result.candidates:
        ranked = sorted(result.candidates, key=lambda each: (each.ne is None, each.ne))
        rows = [
            [
                each.model,
                *("" if value is None else f"{value:.4f}" for value in (each.ne, each.auc, each.calibration)),
                "" if each.seconds is None else f"{each.seconds:.1f}",
                "champion" if each.model == result.champion and not each.objection else each.objection or "",
            ]
            for each in ranked
        ]
        table(["model", "NE", "AUC", "calibration", "seconds", ""], rows)
        if result.relative_scores:
            print("The log has no true negatives, so NE and calibration are relative to the sampled ones.")
        print()
    if result.ndcg and result.relative_scores:
        ranking = sorted(result.ndcg.items(), key=lambda each: -each[1])
        print("Held-out NDCG@10:", ", ".join(f"{name} {value:.4f}" for name, value in ranking))
    print(plain(result.reason))
    if result.arms:
        print(result.arms.sentence)
    version = f" from version {result.model_version}" if result.model_version else ""
    print(f"Published {result.rows:,} rows for {result.users:,} users{version}: {plain(result.path)}")
    if result.short_lists:
        print(f"{result.short_lists:,} lists are short, because too few items are allowed for those users.")
    if result.report:
        line(f"Report: {result.report}")


def validation(result: "ValidationResult") -> None:
    warnings(result.warnings)
    print(f"The data for {result.date} may be used: {result.checks} checks ran. {_events(result.events)}")
    line(f"Data Docs: {result.data_docs}")


def backfill(result: "BackfillResult") -> None:
    rows = [
        [str(n.date), n.champion or n.channel or "", str(n.model_version or ""), f"{n.rows:,}"]
        for n in result.published
    ]
    if rows:
        table(["night", "ranked by", "version", "rows"], rows)
    print(f"{len(rows)} published, {len(result.skipped)} already done, {len(result.failed)} failed.")


def status(result: "Status") -> None:
    if result.attempts:
        table(["night", "state", "verdict"], [[str(each.date), each.state, each.note] for each in result.attempts])
        print()
    if result.champion:
        print(f"Champion: {result.champion}, version {result.model_version}{', pinned' * result.pinned}.")
    if result.waiting:
        print(f"Waiting for `nightrank promote`: {result.waiting}.")
    for name, day in (("event", result.newest_event), ("lists", result.newest_lists)):
        if day:
            print(f"Newest {name}: {day}, {(result.today - day).days} days ago.")
    print(*(f"Unhealthy: {problem}" for problem in result.problems) if result.problems else ["Healthy."], sep="\n")


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    grid = Table(*header, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        grid.add_row(*map(plain, row), style="bold" if row[-1] == "champion" else None)
    Console(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 160).print(grid)


def line(text: str) -> None:
    print(plain(text))


def warnings(messages: Iterable[str]) -> None:
    for message in messages:
        print(f"warning: {plain(message)}", file=sys.stderr)


def error(message: str) -> None:
    print(f"error: {plain(message)}", file=sys.stderr)


def _events(counts: Mapping[str, int]) -> str:
    others = "".join(f", {counts[fate]:,} {words}" for fate, words in _FATES.items() if counts[fate])
    return f"Of {counts['read']:,} rows: {counts['kept']:,} kept{others}."


def plain(text: str) -> str:
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda found: ascii(found[0])[1:-1], text)
