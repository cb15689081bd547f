"""The flows that `nightrank serve` offers. Each run reads the config afresh."""

import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from prefect import flow, serve
from prefect.runtime import flow_run
from prefect.schedules import Cron
from prefect.types.entrypoint import EntrypointType

from nightrank.config import Config, load_config
from nightrank.errors import ConfigError, DataError
from nightrank.flows.backfill import Backfill, run_backfill
from nightrank.flows.nightly import Request, run_night


@flow(name="nightly", persist_result=False)
def nightly(config: str, date: datetime.date | None = None, accept: list[str] | None = None) -> None:
    """Without a date, it ranks for the day on which it was scheduled, however late it starts."""
    settings = load_config(config)
    scheduled = flow_run.scheduled_start_time.astimezone(ZoneInfo(settings.timezone)).date()
    run_night(settings, Request(date or scheduled, scheduled=date is None, accept=accept or ()))


@flow(name="backfill", persist_result=False)
def backfill(
    config: str, first: datetime.date, last: datetime.date, force: bool = False, retrain_every: int | None = 1
) -> None:
    """A null `retrain_every` only ranks."""
    result = run_backfill(
        load_config(config), Backfill(first=first, last=last, force=force, retrain_every=retrain_every)
    )
    if result.failed:
        raise DataError(f"These nights failed: {', '.join(map(str, result.failed))}")


def serve_deployments(config: Config, path: Path) -> None:
    """Until interrupted. The schedule stays on, so nights missed meanwhile run late, in order."""
    try:
        schedule = Cron(config.schedule.cron, timezone=config.timezone)
    except ValueError as error:
        raise ConfigError(f'schedule.cron: "{config.schedule.cron}" is not a cron expression.') from error
    deployments = [
        each.to_deployment(
            config.name,
            schedule=when,
            parameters={"config": str(path)},
            entrypoint_type=EntrypointType.MODULE_PATH,
            concurrency_limit=1,
        )
        for each, when in ((nightly, schedule), (backfill, None))
    ]
    serve(*deployments, pause_on_shutdown=False, print_starting_message=False, limit=1)  # type: ignore[arg-type]
