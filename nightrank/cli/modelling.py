"""The commands for trying models out."""

import datetime
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nightrank.cli import display
from nightrank.cli.options import DEFAULT_CONFIG, AsJson, ConfigFile, examples
from nightrank.cli.progress import bars
from nightrank.errors import ConfigError

if TYPE_CHECKING:
    from nightrank.config import Config
    from nightrank.flows.tables import TableFiles

app = typer.Typer()


class Task(StrEnum):
    CLICK = "click"
    RATING = "rating"


_FORMATS = "CSV, TSV, Parquet, JSON Lines, Criteo's TSV, or libsvm, libfm or libffm text."
_HEADINGS = {"ne": "NE", "auc": "AUC", "calibration": "calibration", "log_loss": "log loss"}

Valid = Annotated[Path | None, typer.Option(metavar="FILE", help="Rows to stop and calibrate on. Default: a tenth.")]
Label = Annotated[str | None, typer.Option(metavar="COLUMN", help="Default: the one called label, click or the like.")]
Models = Annotated[
    str, typer.Option("--models", "--model", metavar="A,B", help="Names, or all. Default: the config's.")
]
TaskOption = Annotated[Task | None, typer.Option(help="Default: rating if the label takes more than two values.")]
Types = Annotated[str, typer.Option(metavar="COLUMN=KIND,…", help="category, number, tags, date or ignore.")]


@app.command(
    epilog=examples("compare train.csv --label clicked", "compare train.libsvm --test test.libsvm --models lr,fm,gbdt")
)
def compare(
    train: Annotated[Path, typer.Argument(help=_FORMATS)],
    valid: Valid = None,
    test: Annotated[Path | None, typer.Option(metavar="FILE", help="Rows to judge on. Default: a tenth.")] = None,
    label: Label = None,
    models: Models = "",
    task: TaskOption = None,
    types: Types = "",
    search: Annotated[bool, typer.Option(help="Try a few rates and penalties on the validation rows.")] = True,
    config: ConfigFile = DEFAULT_CONFIG,
    json: AsJson = False,
) -> None:
    """Train models on one flat table and rank them. It needs no config."""
    from nightrank.config.loading import located
    from nightrank.flows.compare import compare

    settings = _optional(config)
    with bars("compare"), located(config):
        result = compare(settings, _files(train, valid, test, label, task, types), _names(models), search)
    if json:
        print(result.model_dump_json())
        return
    headings = _HEADINGS if result.task == "click" else {"rmse": "RMSE"}
    rows = [
        [each.model, *[""] * (len(headings) + 2), each.error]
        if each.error
        else [
            each.model,
            *(f"{getattr(each, name):.4f}" for name in headings),
            f"{each.parameters:,}",
            f"{each.seconds:.1f}",
            "",
        ]
        for each in result.candidates
    ]
    display.table(["model", *headings.values(), "parameters", "seconds", ""], rows)
    print(
        "Rows: {train:,} to train on, {valid:,} to validate on, and {test:,} for these figures.".format(**result.rows)
    )


@app.command(epilog=examples("tune --models fm --seconds 600", "tune train.csv --label clicked --models gbdt"))
def tune(
    train: Annotated[Path | None, typer.Argument(help=f"Default: the project's log. Else a table: {_FORMATS}")] = None,
    models: Models = "",
    seconds: Annotated[float, typer.Option("--seconds", "--budget", min=0, help="For all the trials together.")] = 300,
    trials: Annotated[int, typer.Option(min=1, help="The most for each model.")] = 200,
    date: Annotated[datetime.datetime | None, typer.Option(formats=["%Y-%m-%d"], help="The night to tune for.")] = None,
    valid: Valid = None,
    label: Label = None,
    task: TaskOption = None,
    types: Types = "",
    config: ConfigFile = DEFAULT_CONFIG,
    json: AsJson = False,
) -> None:
    """Search models' settings on validation rows, and print the best as lines for the config."""
    import yaml

    from nightrank.config import load_config
    from nightrank.config.loading import located
    from nightrank.flows.tune import tune

    if date if train else valid or label or task or types:
        raise ConfigError("--date is for the project's log. --valid, --label, --task and --types are for a table.")
    source = _files(train, valid, None, label, task, types) if train else date and date.date()
    settings = _optional(config) if train else load_config(config)
    with bars("tune"), located(config):
        result = tune(settings, source, _names(models), seconds, trials)
    if json:
        print(result.model_dump_json())
        return
    print("models:")
    for each in result.models:
        before = "a failure" if each.before is None else f"{each.before:.4f}"
        print(f"  # Validation {result.metric.upper()} {each.after:.4f}, from {before}; trials: {each.trials}")
        print("  -", yaml.safe_dump(each.spec, default_flow_style=True, sort_keys=False, width=1000), end="")


def _optional(path: Path) -> "Config":
    from nightrank.config import load_config
    from nightrank.config.loading import default_config

    return default_config() if path == DEFAULT_CONFIG and not path.exists() else load_config(path)


def _names(listed: str) -> list[str]:
    return [name.strip() for name in listed.split(",") if name.strip()]


def _files(
    train: Path, valid: Path | None, test: Path | None, label: str | None, task: Task | None, types: str
) -> "TableFiles":
    from nightrank.config.inputs import SideTable
    from nightrank.config.loading import parse_settings
    from nightrank.flows.tables import TableFiles

    kinds = parse_settings(SideTable, {"types": dict(each.partition("=")[::2] for each in _names(types))}).types
    return TableFiles(train, valid, test, label, task == Task.RATING if task else None, kinds)
