"""What a person does by hand: promote, roll back and forget. None of it needs Prefect."""

from datetime import date
from functools import partial
from pathlib import Path

from nightrank.components.ranking.evaluation import published_lists
from nightrank.components.ranking.output import ModelRef, Night
from nightrank.components.ranking.publishing import publish_lists
from nightrank.components.ranking.shards import Arm, Lineup
from nightrank.components.recall.calendar import FitCalendar
from nightrank.config import Config
from nightrank.errors import ConfigError, ModelError
from nightrank.feature_store.forgotten import Forgotten, read_ids
from nightrank.flows.champion import usable_model
from nightrank.flows.inspection import history_on
from nightrank.flows.project import Project, open_project
from nightrank.registry.pin import Pin, read_pin, write_pin
from nightrank.results import Erased
from nightrank.threads import in_threads


def promote(config: Config, version: int | None) -> str:
    """Make a version, by default the one that waits, rank the newest night. Any pin is released."""
    with open_project(config) as project:
        newest = _newest(project)
        ref = newest.challenger if version is None else _version(project, version)
        if ref is None:
            raise ConfigError("No model is waiting. Name a version, or release a pin with `rollback --release`.")
        night = _republish(project, newest, ref, None, f"Version {ref.version} ({ref.name}) was promoted by hand.")
        write_pin(config, None)
        return night.reason


def rollback(config: Config, to: date | None) -> str:
    """Pin the model before the champion, or the model of the night `to`, and publish the newest night again."""
    with open_project(config) as project:
        newest, pin = _newest(project), read_pin(config)
        if to:
            earlier = project.output.night(to)
            if earlier is None:
                raise ConfigError(f"No night {to} is published in {project.output.folder}.")
            ref, reason = earlier.model, f"The lists of {to} were restored under today's exclusions."
        else:
            now = newest.standing
            standings = (night.standing for night in project.output.earlier(newest.date))
            ref = next((each for each in standings if each and now and each.date < now.date), None)
            if ref is None:
                raise ModelError("There is no earlier champion to roll back to.")
            reason = "The lists were rolled back."
        if ref:
            reason += f" Version {ref.version} ({ref.name}) is pinned until it is released."
            # Pinned first: after a crash, the next night must not go on with the model that was rejected.
            write_pin(config, Pin(model=ref, since=newest.date))
        try:
            return _republish(project, newest, ref, to, reason).reason
        except Exception:
            write_pin(config, pin)
            raise


def release(config: Config) -> str:
    with open_project(config):
        pin = read_pin(config)
        write_pin(config, None)
    return f"Version {pin.model.version} is released. The next night chooses again." if pin else "Nothing is pinned."


def forget(config: Config, path: Path) -> Erased:
    ids = read_ids(path)
    with open_project(config) as project:
        forgotten = Forgotten.load(config)
        forgotten.add(ids)
        forgotten.save(config)
        return Erased(users=len(ids), removed=project.finish_erasure())


def _newest(project: Project) -> Night:
    if (newest := project.output.latest()) is None:
        raise ModelError(f"No night is published in {project.output.folder}. Run one first.")
    return newest


def _version(project: Project, version: int) -> ModelRef:
    for ref in project.registry.versions():
        if ref.version == version:
            return ref
    raise ConfigError(f'The model "{project.config.name}" has no version {version}.')


def _republish(project: Project, newest: Night, ref: ModelRef | None, restore: date | None, reason: str) -> Night:
    config = project.config
    history = history_on(project.db, config, newest.date, as_recorded=False)
    calendar, version = FitCalendar(history), ref.version if ref else None
    if restore or ref is None:
        lists = published_lists(history, project.output, restore or newest.date, config.ranking.top_n)
        lineup = Lineup(calendar, Arm(lists, version))
    else:
        try:
            model, prerank = usable_model(project.registry, calendar, ref)
        except ModelError as error:
            raise ModelError(f"Version {version} cannot rank: {error}.") from error
        lineup = Lineup(calendar, Arm(model, version), prerank)
    night = Night(
        date=newest.date,
        model=ref,
        standing=ref or newest.standing,
        predecessor=newest.predecessor,
        reason=reason,
        fingerprint=history.fingerprint,
    )
    night = publish_lists(lineup, night, project.output, partial(in_threads, threads=config.threads), False)
    project.follow_newest()
    project.registry.note(night)
    return night
