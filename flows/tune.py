"""Tuning models on a night's validation rows, or on a flat table's. Test rows are never scored."""

import logging
import time
from collections.abc import Iterable, Sequence
from datetime import date
from functools import partial
from typing import Any

from pydantic import BaseModel

from nightrank.components.candidates import valid_loss
from nightrank.components.models.catalog import build_models
from nightrank.components.models.learner import Learner
from nightrank.components.recall.calendar import FitCalendar
from nightrank.components.training_set import build_splits, encode_splits
from nightrank.components.tuning import Judge, Trial, search
from nightrank.components.validation.suite import validate
from nightrank.config import Config
from nightrank.config.schema import ModelSpec
from nightrank.errors import ConfigError, DataError, ModelError
from nightrank.feature_store.history import load_history
from nightrank.feature_store.inputs import open_inputs
from nightrank.feature_store.workspace import open_workspace
from nightrank.flows.tables import TableFiles, load_tables, named_models
from nightrank.registry.trials import TrialLog, trial_log
from nightrank.threads import in_threads

log = logging.getLogger(__name__)


class Tuned(BaseModel):
    model: str
    trials: int
    before: float | None
    """The validation loss of the settings that it started with; None if they failed."""
    after: float
    spec: dict[str, Any]
    """An entry for the config's `models`."""


class Tuning(BaseModel):
    metric: str
    models: list[Tuned]
    run_id: str


def tune(
    config: Config, source: TableFiles | date | None, names: Sequence[str], seconds: float, max_trials: int
) -> Tuning:
    """`source` is a flat table, or a night of the project. What one model leaves of its time goes to the next."""
    specs = {spec.name: spec for spec in named_models(config, names)}
    models = build_models(list(specs.values()), config.root)
    learners = {name: model for name, model in models.items() if isinstance(model, Learner)}
    judge: Judge
    if isinstance(source, TableFiles):
        study = load_tables(config, source).study(config.seed)
        judge, metric = partial(study.valid_loss, threads=config.threads), "rmse" if study.ratings else "ne"
        learners = {name: each for name, each in learners.items() if each.predicts_ratings or not study.ratings}
    else:
        judge, metric = _night_judge(config, source), "ne"
    if not learners:
        raise ConfigError("None of these models can be tuned for this label.")

    deadline, tuned = time.monotonic() + seconds, []
    with trial_log(config, "tune") as record:
        for at, (name, learner) in enumerate(learners.items()):
            share = (deadline - time.monotonic()) / (len(learners) - at)
            trials = search(learner, judge, share, max_trials, config.seed)
            tuned.append(_best(specs[name], trials, metric, record))
    return Tuning(metric=metric, models=tuned, run_id=record.run_id)


def _night_judge(config: Config, night: date | None) -> Judge:
    with open_workspace(config) as db:
        inputs = open_inputs(db, config, night)
        history = load_history(inputs, validate(inputs).collapsed_days)
        splits = build_splits(FitCalendar(history), partial(in_threads, threads=config.threads))
    if splits is None:
        raise DataError("The log is too small to train on and to validate on, so there is nothing to tune.")
    return partial(valid_loss, data=encode_splits(splits, config), config=config)


def _best(spec: ModelSpec, trials: Iterable[Trial], metric: str, record: TrialLog) -> Tuned:
    done: list[Trial] = []
    for trial in trials:
        done.append(trial)
        figures = {f"valid_{metric}": trial.loss, "seconds": trial.seconds}
        record.add(f"{spec.name} trial {len(done)}", trial.learner.model_dump(), figures, trial.error)
        log.info("%s trial %d: %s", spec.name, len(done), trial.error or f"{trial.loss:.4f}")
    best = min(done, key=lambda trial: trial.loss)
    if best.error:
        raise ModelError(f"{spec.name}: {best.error}")
    entry = {"type": spec.type} | ({"name": spec.name} if spec.name != spec.type else {})
    entry |= best.learner.model_dump(mode="json", exclude_unset=True)
    record.note({spec.name: entry}, {f"{spec.name} valid_{metric}": best.loss})
    before = None if done[0].error else done[0].loss
    return Tuned(model=spec.name, trials=len(done), before=before, after=best.loss, spec=entry)
