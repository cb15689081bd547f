"""A model version that a person has fixed as the one that ranks."""

import datetime
from pathlib import Path

from pydantic import BaseModel

from nightrank.components.ranking.output import ModelRef
from nightrank.config import Config
from nightrank.files import write_text


class Pin(BaseModel):
    model: ModelRef
    since: datetime.date
    """Earlier nights are free of it, so a backfill never ranks with a model from its future."""


def read_pin(config: Config) -> Pin | None:
    return Pin.model_validate_json(_path(config).read_bytes()) if _path(config).exists() else None


def write_pin(config: Config, pin: Pin | None) -> None:
    if pin:
        write_text(_path(config), pin.model_dump_json(indent=2))
    else:
        _path(config).unlink(missing_ok=True)


def _path(config: Config) -> Path:
    return config.workspace_path / "pin.json"
