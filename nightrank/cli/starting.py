"""The commands for starting a project."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from nightrank.cli.options import DEFAULT_CONFIG
from nightrank.errors import ConfigError, printable

app = typer.Typer()

_EXAMPLES = """Examples:

nightrank init clicks.csv --users users.csv --items products.parquet

nightrank init ratings.dat --columns user,item,stars,time --label 'stars >= 8'"""

File = Annotated[str | None, typer.Option(metavar="FILE", help="A table whose other columns become features.")]
Role = Annotated[str | None, typer.Option(metavar="COLUMN", help="A name, or a number from 1.")]
Id = Annotated[str | None, typer.Option(metavar="COLUMN", help="That table's column of ids.")]
Columns = Annotated[str | None, typer.Option(metavar="A,B,…", help="Names for a file with no header.")]


@app.command(epilog=_EXAMPLES)
def init(
    events: Annotated[str, typer.Argument(help="A file, folder or glob: Parquet, CSV or JSON Lines.")],
    users: File = None,
    items: File = None,
    user: Role = None,
    item: Role = None,
    time: Role = None,
    label: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Or an SQL expression, or the kinds of event to predict.")
    ] = None,
    no_label: Annotated[bool, typer.Option("--no-label", help="Every row is a positive.")] = False,
    columns: Columns = None,
    users_id: Id = None,
    items_id: Id = None,
    users_columns: Columns = None,
    items_columns: Columns = None,
    timezone: Annotated[str | None, typer.Option(metavar="ZONE", help="Where a day ends. Default: UTC.")] = None,
    time_format: Annotated[str | None, typer.Option(metavar="FORMAT", help="Such as %d/%m/%Y, or excel.")] = None,
    encoding: Annotated[str | None, typer.Option(metavar="NAME", help="Such as cp1250 or shift_jis.")] = None,
    config: Annotated[Path, typer.Option("--config", "-c", metavar="FILE", help="Where to write.")] = DEFAULT_CONFIG,
) -> None:
    """Write a commented config from your files. It asks for what they do not tell, and overwrites nothing."""
    taken = ConfigError(f"{config} exists, and is left as it is. Remove it, or name another file with -c.")
    if config.exists() or config.is_symlink():
        raise taken
    if label and no_label:
        raise ConfigError("Give --label or --no-label, not both.")
    if (not users and (users_id or users_columns)) or (not items and (items_id or items_columns)):
        raise ConfigError("A table's id and columns need the table: give --users or --items too.")

    from nightrank.components.starting.proposal import Hints, TableHints, propose

    given = {"user": (users, users_id, users_columns), "item": (items, items_id, items_columns)}
    tables = {role: TableHints(path, key, _names(names)) for role, (path, key, names) in given.items() if path}
    hints = Hints(events, tables, user, item, time, label, no_label, _names(columns), timezone, time_format, encoding)
    text = propose(hints, config.parent).text()
    config.parent.mkdir(parents=True, exist_ok=True)
    try:
        with config.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise taken from None
    option = "" if config == DEFAULT_CONFIG else f" -c {shlex.quote(str(config))}"
    print(text.partition("\n\n")[2])
    print(printable(f"Wrote {config}. Read it over, then run: nightrank run{option}"))


@app.command(epilog="Example: nightrank schema > nightrank.schema.json")
def schema() -> None:
    """Print the config's JSON Schema, with which an editor completes and checks settings."""
    from nightrank.config.loading import SCHEMA_FILE

    print(SCHEMA_FILE.read_text(encoding="utf-8"), end="")


def _names(listed: str | None) -> list[str] | None:
    return [name.strip() for name in listed.split(",")] if listed else None
