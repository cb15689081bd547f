"""The Python API. Each function takes a config file's path, or the same settings as a mapping."""

import datetime
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from nightrank.config import Config, ConfigLike, load_config
from nightrank.config.loading import located
from nightrank.errors import ConfigError, DataError
from nightrank.flows.faults import explained
from nightrank.flows.names import check_names
from nightrank.results import BackfillResult, Erased, Explanation, NightResult, Status, UserList, ValidationResult

if TYPE_CHECKING:
    import pyarrow as pa

DateLike = datetime.date | str
PathLike = str | os.PathLike[str]


def run(config: ConfigLike = "nightrank.yaml", date: DateLike | None = None, accept: Sequence[str] = ()) -> NightResult:
    """Run one night and publish its lists.

    The default date is the day after the newest event, at most today. `accept` names checks to waive.
    """
    night = _date(date) if date else None
    with _orchestrated(config) as settings:
        from nightrank.flows.nightly import Request, run_night

        return run_night(settings, Request(night, accept=[accept] if isinstance(accept, str) else accept))


def backfill(
    config: ConfigLike,
    first: DateLike,
    last: DateLike,
    force: bool = False,
    retrain_every: int = 1,
    rank_only: bool = False,
) -> BackfillResult:
    """Run every night from `first` to `last`, both included. Published nights are skipped unless `force`."""
    start, end = _date(first), _date(last)
    if start > end or retrain_every < 1:
        raise ConfigError("A backfill must not end before it starts, and must retrain every 1 or more nights.")
    with _orchestrated(config) as settings:
        from nightrank.flows.backfill import Backfill, run_backfill

        every = None if rank_only else retrain_every
        return run_backfill(settings, Backfill(first=start, last=end, force=force, retrain_every=every))


def validate(config: ConfigLike = "nightrank.yaml", date: DateLike | None = None) -> ValidationResult:
    """Check the config and the data as a night would, and stop there."""
    from nightrank.flows.inspection import validate_inputs

    with _checked(config) as settings:
        return validate_inputs(settings, _date(date) if date else None)


def predict(
    config: ConfigLike,
    file: PathLike,
    date: DateLike | None = None,
    out: PathLike | None = None,
    features: bool = False,
) -> "pa.Table":
    """The file's rows in order, plus `score`, from a published night's model and features (default: the newest)."""
    from nightrank.feature_store.requests import OUTPUT_FORMATS
    from nightrank.flows.inspection import predict_file

    source, target = Path(file).absolute(), Path(out).absolute() if out else None
    if not source.is_file():
        raise DataError(f"There is no file {file}.")
    if target and target.suffix.lower() not in OUTPUT_FORMATS:
        raise ConfigError(f"The output's name must end in one of {', '.join(OUTPUT_FORMATS)}.")
    with _checked(config) as settings:
        return predict_file(settings, source, _date(date) if date else None, target, features)


def show(config: ConfigLike, user: str | int, date: DateLike | None = None, events: int = 10) -> UserList:
    """A user's latest `events` and list on a published night (default: the newest), with item titles."""
    from nightrank.flows.lookup import show_user

    # It uses no model, so it is spared the imports that checking them takes.
    settings = load_config(config)
    with explained(settings):
        return show_user(settings, str(user), _date(date) if date else None, events)


def explain(config: ConfigLike, user: str | int, item: str | int, date: DateLike | None = None) -> Explanation:
    """The features that drove an item's score for a user, or the reason why it is not in the published list."""
    from nightrank.flows.inspection import explain_item

    with _checked(config) as settings:
        return explain_item(settings, str(user), str(item), _date(date) if date else None)


def status(config: ConfigLike = "nightrank.yaml") -> Status:
    """The last nights, the champion, and the age of the data and the lists."""
    from nightrank.flows.status import read_status

    with _checked(config) as settings:
        return read_status(settings)


def promote(config: ConfigLike = "nightrank.yaml", version: int | None = None) -> str:
    """Make a version (default: the one that waits) the champion, and publish the newest night again with it."""
    from nightrank.flows import interventions

    with _checked(config) as settings:
        return interventions.promote(settings, version)


def rollback(config: ConfigLike = "nightrank.yaml", to: DateLike | None = None, release: bool = False) -> str:
    """Pin the previous champion and publish again; or restore the lists of the night `to`; or `release` the pin."""
    from nightrank.flows import interventions

    if to and release:
        raise ConfigError("Either restore a night or release the pin, not both.")
    with _checked(config) as settings:
        return (
            interventions.release(settings) if release else interventions.rollback(settings, _date(to) if to else None)
        )


def forget(config: ConfigLike, file: PathLike) -> Erased:
    """Erase the users whose ids the file lists, one a line, from all that nightrank has stored."""
    from nightrank.flows import interventions

    with _checked(config) as settings:
        return interventions.forget(settings, Path(file))


def serve(config: PathLike, prefect_port: int = 4200, mlflow_port: int = 5000, schedule: bool = True) -> None:
    """Run both UIs and, with `schedule`, the nightly and backfill deployments, until interrupted."""
    from nightrank.flows import serving

    with _checked(config) as settings:
        serving.serve(settings, Path(config).absolute() if schedule else None, prefect_port, mlflow_port)


@contextmanager
def _checked(source: ConfigLike) -> Iterator[Config]:
    config = load_config(source)
    with located(source), explained(config):
        check_names(config)
        yield config


@contextmanager
def _orchestrated(source: ConfigLike) -> Iterator[Config]:
    from nightrank.flows.runtime import orchestration

    config = load_config(source)
    with located(source), explained(config), orchestration(config):
        yield config


def _date(date: DateLike) -> datetime.date:
    if isinstance(date, datetime.datetime):
        return date.date()
    try:
        return datetime.date.fromisoformat(date) if isinstance(date, str) else date
    except ValueError as error:
        raise ConfigError(f'"{date}" is not a date such as 2024-03-01.') from error
