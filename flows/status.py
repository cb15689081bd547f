"""How the project stands. It takes no lock, so it answers while a night runs."""

from nightrank.components.ranking.output import Output
from nightrank.config import Config
from nightrank.days import day_date, today
from nightrank.feature_store.event_store import Manifest
from nightrank.feature_store.streams import EVENTS
from nightrank.registry.backend import store_exists
from nightrank.registry.night_run import recent_attempts
from nightrank.registry.pin import read_pin
from nightrank.registry.store import CHAMPION, Registry
from nightrank.results import Status

_ATTEMPTS = 7


def read_status(config: Config) -> Status:
    now, newest = today(config.timezone), Output(config.output_path).latest()
    registry = Registry.open(config) if store_exists(config) else None
    attempts = recent_attempts(registry, _ATTEMPTS) if registry else []
    root = config.workspace_path / "events" / EVENTS
    days = [day for file in Manifest.load(root).latest for day in file.parts(root)]
    newest_event = day_date(max(days)) if days else None
    standing, waiting = (newest.standing, newest.challenger) if newest else (None, None)

    problems = []
    if newest is None:
        problems.append("No lists are published.")
    elif (age := (now - newest.date).days) > 1:
        problems.append(f"The newest lists are {age} days old.")
    if newest_event and (idle := (now - newest_event).days - 1) > config.schedule.stale_after_days:
        problems.append(f"No event has been ingested for {idle} days.")
    if attempts and attempts[0].state == "failed":
        problems.append(f"The last attempt, for {attempts[0].date}, failed.")
    if standing and (registry is None or registry.aliases().get(CHAMPION) != standing.version):
        problems.append(f"The champion alias is not version {standing.version}, which the newest lists record.")
    return Status(
        problems=problems,
        attempts=attempts,
        champion=standing.name if standing else None,
        model_version=standing.version if standing else None,
        pinned=read_pin(config) is not None,
        waiting=f"version {waiting.version} ({waiting.name})" if waiting else None,
        newest_event=newest_event,
        newest_lists=newest.date if newest else None,
        today=now,
    )
