"""The Python API. Each function takes a config file's path, or the same settings as a mapping."""

import datetime
import os
from pathlib import Path
from typing import TYPE_CHECKING

from nightrank.config import Config, ConfigLike, load_config
from nightrank.errors import ConfigError, DataError
from nightrank.results import NightResult, ValidationResult

if TYPE_CHECKING:
    import pyarrow as pa

DateLike = datetime.date | str | None
PathLike = str | os.PathLike[str]


def run(config: ConfigLike = "nightrank.yaml", date: DateLike = None) -> NightResult:
    """Run one night and publish its lists. The default date is the day after the newest event, at most today."""
    from nightrank.flows.runtime import orchestration

    settings, night = _checked(config), _date(date)
    with orchestration(settings):
        from nightrank.flows.nightly import run_night

        return run_night(settings, night)


def validate(config: ConfigLike = "nightrank.yaml", date: DateLike = None) -> ValidationResult:
    """Check the config and the data as a night would, and stop there."""
    from nightrank.flows.inspection import validate_inputs

    return validate_inputs(_checked(config), _date(date))


def predict(
    config: ConfigLike,
    file: PathLike,
    date: DateLike = None,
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
    return predict_file(_checked(config), source, _date(date), target, features)


def _checked(source: ConfigLike) -> Config:
    """Also find, before any work starts, the mistakes that only the upper layers can see."""
    config = load_config(source)
    from nightrank.components.models.catalog import build_models
    from nightrank.components.recall.recall import wanted_channels
    from nightrank.feature_store.sources import find_files

    build_models(config.models)
    wanted_channels(config)
    find_files(config, config.events.path, "events.path")
    return config


def _date(date: DateLike) -> datetime.date | None:
    if isinstance(date, datetime.datetime):
        return date.date()
    try:
        return datetime.date.fromisoformat(date) if isinstance(date, str) else date
    except ValueError as error:
        raise ConfigError(f'"{date}" is not a date such as 2024-03-01.') from error
