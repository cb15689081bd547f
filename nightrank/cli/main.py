"""The commands. Each imports what it needs when it runs, so that --help answers at once."""

import atexit
import gc
import logging
import sys
from pathlib import Path
from typing import Annotated

import typer

import nightrank
from nightrank.cli import display, lookups, modelling, operations, starting
from nightrank.cli.options import DEFAULT_CONFIG, AsJson, ConfigFile, Date, examples
from nightrank.cli.progress import Lines, bars
from nightrank.errors import NightrankError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    help=nightrank.__doc__,
    epilog=examples("demo", "init events.csv --items items.csv", "run", "show 42", "explain 42 318", "ui"),
)

app.add_typer(starting.app)
app.add_typer(lookups.app)
app.add_typer(operations.app)
app.add_typer(modelling.app)


@app.callback()
def _options(context: typer.Context, config: ConfigFile = DEFAULT_CONFIG) -> None:
    context.default_map = {str(context.invoked_subcommand): {"config": config}}


@app.command(epilog=examples("demo", "demo /tmp/shop"))
def demo(folder: Annotated[Path, typer.Argument(metavar="DIR")] = Path("demo")) -> None:
    """Write a simulated shop and its config, run a night, and show some lists."""
    from nightrank.cli.demo import run_demo

    run_demo(folder)


@app.command(epilog=examples("validate", "validate -c shop/nightrank.yaml --date 2024-03-01"))
def validate(config: ConfigFile = DEFAULT_CONFIG, date: Date = None, json: AsJson = False) -> None:
    """Check the config and the data, and stop there."""
    with bars("validate"):
        result = nightrank.validate(config, date)
    print(result.model_dump_json()) if json else display.validation(result)


@app.command(epilog=examples("run", "run --date 2024-03-01 --json", "run --accept label_collapse"))
def run(
    config: ConfigFile = DEFAULT_CONFIG,
    date: Date = None,
    accept: Annotated[list[str] | None, typer.Option(metavar="CHECK", help="Waive a check for this night.")] = None,
    json: AsJson = False,
) -> None:
    """Run one night: by default the day after the newest event, at most today."""
    with bars("the night"):
        result = nightrank.run(config, date, accept or ())
    display.warnings(result.warnings)
    print(result.model_dump_json()) if json else display.night(result)


@app.command(
    epilog=examples(
        "predict pairs.csv --out scores.parquet", "predict pairs.csv --date 2024-03-01 --features --out rows.csv"
    )
)
def predict(
    file: Annotated[Path, typer.Argument(help="Rows with the events' user, item and context columns.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .parquet, .csv, .tsv or .jsonl file.")],
    config: ConfigFile = DEFAULT_CONFIG,
    date: Date = None,
    features: Annotated[bool, typer.Option("--features", help="Also write each row's features.")] = False,
) -> None:
    """Score a file's rows with a published night's model and features: by default the newest night's."""
    with bars("predict"):
        scored = nightrank.predict(config, file, date, out, features)
    print(f"Scored {len(scored):,} rows into {out}")


def main() -> None:
    # Without this, Python spends seconds taking the libraries apart as it exits.
    atexit.register(gc.freeze)
    logger = logging.getLogger("nightrank")
    logger.addHandler(Lines())
    logger.setLevel(logging.INFO)
    try:
        app(prog_name="nightrank")
    except (NightrankError, OSError) as error:
        display.error(str(error))
        sys.exit(getattr(error, "exit_status", 1))
