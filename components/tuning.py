"""Searching one model's settings with Optuna, within a budget of time."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import optuna

from nightrank.components.models.learner import Learner, rounded
from nightrank.errors import ModelError

Judge = Callable[[Learner], tuple[float, Learner]]
"""The validation loss, and the learner with the settings that it chose for itself."""

_RANDOM_TRIALS = 5


@dataclass(frozen=True)
class Trial:
    learner: Learner
    loss: float
    """Infinite if it failed."""
    seconds: float
    error: str = ""


def search(learner: Learner, judge: Judge, seconds: float, max_trials: int, seed: int) -> Iterator[Trial]:
    """First the learner as it stands. Settings that it was given stay fixed.

    No further trial starts unless one of the usual length would end within the budget.
    """
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=_RANDOM_TRIALS))
    space = {
        name: optuna.distributions.IntDistribution(int(low), int(high), log=True)
        if isinstance(getattr(learner, name), int)
        else optuna.distributions.FloatDistribution(low, high, log=True)
        for name, (low, high) in learner.ranges.items()
        if name not in learner.model_fields_set
    }
    started, first = time.monotonic(), _try(learner, judge)
    yield first
    if not first.error:
        nearest = {name: min(max(getattr(first.learner, name), each.low), each.high) for name, each in space.items()}
        study.add_trial(optuna.create_trial(params=nearest, distributions=dict(space), value=first.loss))
    for done in range(1, max_trials if space else 1):
        if (time.monotonic() - started) * (done + 1) / done > seconds:
            break
        asked = study.ask(dict(space))
        settings = {name: rounded(value, value) for name, value in asked.params.items()}
        trial = _try(learner.model_copy(update=settings), judge)
        study.tell(asked, trial.loss)
        yield trial


def _try(learner: Learner, judge: Judge) -> Trial:
    started = time.monotonic()
    try:
        loss, chosen = judge(learner)
    except ModelError as error:
        return Trial(learner, float("inf"), time.monotonic() - started, str(error))
    return Trial(chosen, loss, time.monotonic() - started)
