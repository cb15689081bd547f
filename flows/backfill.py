"""Every night in a range, oldest first, as running them one by one would have gone."""

import hashlib
import logging
from datetime import date, timedelta

from prefect import flow
from pydantic import BaseModel

from nightrank.components.ranking.output import Output
from nightrank.config import Config
from nightrank.errors import DataError
from nightrank.files import write_text
from nightrank.flows.nightly import Request, run_night
from nightrank.flows.progress import counted
from nightrank.results import BackfillResult

log = logging.getLogger(__name__)


class Backfill(BaseModel):
    first: date
    last: date
    force: bool
    retrain_every: int | None
    """None never trains."""


class _Progress(BaseModel):
    """A forced backfill cannot tell its own nights from those that it replaces, so it keeps count."""

    backfill: Backfill
    settings: str
    done: list[date] = []


def run_backfill(config: Config, backfill: Backfill) -> BackfillResult:
    @flow(
        name="nightrank backfill",
        flow_run_name=f"{config.name} {backfill.first} to {backfill.last}",
        persist_result=False,
    )
    def nights() -> BackfillResult:
        return _nights(config, backfill)

    return nights()


def _nights(config: Config, backfill: Backfill) -> BackfillResult:
    """A night that its data stops is reported and passed over. Any other fault ends the backfill."""
    output, result, path = Output(config.output_path), BackfillResult(), config.workspace_path / "backfill.json"
    progress = _Progress(backfill=backfill, settings=hashlib.sha256(config.model_dump_json().encode()).hexdigest())
    if (
        path.exists()
        and (saved := _Progress.model_validate_json(path.read_bytes())).model_copy(update={"done": []}) == progress
    ):
        progress = saved
    nights = [backfill.first + timedelta(days) for days in range((backfill.last - backfill.first).days + 1)]
    for night in counted("nights", nights):
        if output.night(night) and (night in progress.done or not backfill.force):
            result.skipped.append(night)
            continue
        log.info("Night %s", night)
        try:
            result.published.append(run_night(config, Request(night, train=_trains(output, night, backfill))))
        except DataError as error:
            result.failed[night] = str(error)
            continue
        progress.done.append(night)
        write_text(path, progress.model_dump_json())
    path.unlink(missing_ok=True)
    return result


def _trains(output: Output, night: date, backfill: Backfill) -> bool:
    """By the age of the standing model, so that a resumed backfill trains on the same nights."""
    previous = output.latest(before=night)
    if backfill.retrain_every is None or previous is None or previous.model is None:
        return backfill.retrain_every is not None
    return (night - previous.model.date).days >= backfill.retrain_every
