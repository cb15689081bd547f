"""Training, calibrating and testing one candidate, and refitting the winner."""

import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from nightrank.arrays import Floats
from nightrank.components.calibration import Calibrator, fit_calibrator
from nightrank.components.metrics.prediction import Quality, entropy, log_losses, measure, rate_matched
from nightrank.components.model import Model
from nightrank.components.models.blend import Blend
from nightrank.components.models.learner import Fit, Learner, Lesson
from nightrank.components.scoring.predictor import Predictor
from nightrank.components.training_set import Splits, TrainingSet
from nightrank.components.warm_starts import WarmStarts
from nightrank.config import Config
from nightrank.errors import ModelError

TOO_FEW_TO_BLEND = "fewer than two candidates are left to blend"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Member:
    """One fitted learner, before calibration."""

    name: str
    learner: Learner
    fit: Fit
    predictor: Predictor
    """With down-sampling undone."""
    valid_logits: Floats
    test_logits: Floats


@dataclass(frozen=True)
class Candidate:
    name: str
    members: tuple[Member, ...]
    """One, except in a blend."""
    calibrator: Calibrator
    model: Model
    test_logits: Floats
    quality: Quality
    seconds: float
    settings: dict[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class Failure:
    name: str
    reason: str

    @classmethod
    def of(cls, name: str, error: Exception) -> "Failure":
        log.debug("%s failed", name, exc_info=True)
        return cls(name, str(error).strip().partition("\n")[0] or type(error).__name__)


def share_threads(learners: Sequence[Learner], threads: int) -> list[int]:
    """One each, and what is left over to those that can use more."""
    threaded = sum(learner.threaded for learner in learners)
    spare = max(0, threads - len(learners))
    return [1 + spare // threaded if learner.threaded else 1 for learner in learners]


def train_candidate(
    name: str,
    learner: Learner,
    data: TrainingSet,
    splits: Splits,
    config: Config,
    threads: int,
    warm: WarmStarts | None = None,
) -> Candidate | Failure:
    assert data.valid is not None and data.test is not None
    started = time.perf_counter()
    try:
        lesson = _lesson(data, config, threads)
        fit = learner.fit(warm.continued(name, learner, lesson) if warm else lesson)
        predictor = _undo_sampling(fit, data)
        member = Member(
            name, fit.chosen(learner), fit, predictor, predictor.logits(data.valid), predictor.logits(data.test)
        )
        if not np.isfinite(member.test_logits).all():
            raise ModelError("its scores are not finite")
        if warm:
            warm.keep(learner, lesson, fit.memory)
        calibrator = fit_calibrator(member.valid_logits[None], data.valid.labels)
        return _candidate(name, member.learner, (member,), calibrator, data, splits, config, started)
    except Exception as error:  # One failed candidate must not fail the night.
        return Failure.of(name, error)


def valid_loss(learner: Learner, data: TrainingSet, config: Config) -> tuple[float, Learner]:
    """NE on the validation rows after calibration, and the learner with the settings that it chose."""
    assert data.valid is not None
    fit, labels = learner.fit(_lesson(data, config, config.threads)), data.valid.labels
    loss = fit_calibrator(fit.predictor.logits(data.valid)[None], labels).loss
    return loss / entropy(float(labels.mean())), fit.chosen(learner)


def blend_candidates(
    name: str,
    blend: Blend,
    others: Sequence[Candidate | Failure],
    data: TrainingSet,
    splits: Splits,
    config: Config,
) -> Candidate | Failure:
    started = time.perf_counter()
    members = [other.members[0] for other in others if isinstance(other, Candidate)]
    if len(members) < 2:
        return Failure(name, TOO_FEW_TO_BLEND)
    calibrate = partial(fit_calibrator, labels=splits.valid.labels)
    chosen, calibrator = blend.choose([member.valid_logits for member in members], calibrate)
    return _candidate(name, blend, tuple(members[at] for at in chosen), calibrator, data, splits, config, started)


def refit_member(
    member: Member, data: TrainingSet, config: Config, threads: int, known_rows: int = 0
) -> Predictor | None:
    """For the rounds already chosen; a warm start goes on after the `known_rows`. None if it fails."""
    try:
        lesson = replace(_lesson(data, config, threads), rounds=member.fit.rounds, earlier=member.fit)
        if member.fit.memory:
            lesson = replace(lesson, train=data.train.take(slice(known_rows, None)), memory=member.fit.memory)
        return _undo_sampling(member.learner.fit(lesson), data)
    except Exception:  # The held-out model is published instead.
        log.debug("refitting %s failed", member.name, exc_info=True)
        return None


def refitted_model(
    winner: Candidate, refits: Sequence[Predictor | None], data: TrainingSet, splits: Splits
) -> Model | None:
    """The refitted members under the winner's calibrator, or None if the result is not sane.

    The calibrator's shift makes up for drift up to the validation days, which the refit has now
    learned for itself, so its level is matched again to the newest rows. It has trained on the test
    rows, so it must fit them about as well as before.
    """
    predictors = [refit for refit in refits if refit]
    if len(predictors) < len(refits):
        return None
    slopes, shift = winner.calibrator.slopes, winner.calibrator.shift
    model = Model(winner.name, data.encoder, Predictor.weighted(predictors, slopes, shift))
    valid, test = model.logits(splits.valid), model.logits(splits.test)
    logits, labels = np.concatenate([valid, test]), np.concatenate([splits.valid.labels, splits.test.labels])
    if not np.isfinite(logits).all():
        return None
    loss, held_out = (
        log_losses(rate_matched(each, splits.test.labels), splits.test.labels).mean()
        for each in (test, winner.test_logits)
    )
    level = float(rate_matched(logits, labels)[0] - logits[0])
    if loss > 1.02 * held_out or abs(level) > 1:
        return None
    return replace(model, predictor=Predictor.weighted([model.predictor], [1.0], level))


def _lesson(data: TrainingSet, config: Config, threads: int) -> Lesson:
    return Lesson(data.train, data.encoder.field_starts, data.valid, (), config.seed, threads, data.encoder)


def _undo_sampling(fit: Fit, data: TrainingSet) -> Predictor:
    return Predictor.weighted([fit.predictor], [1.0], float(np.log(data.negative_share)))


def _candidate(
    name: str,
    settings: Learner | Blend,
    members: tuple[Member, ...],
    calibrator: Calibrator,
    data: TrainingSet,
    splits: Splits,
    config: Config,
    started: float,
) -> Candidate:
    predictor = Predictor.weighted([member.predictor for member in members], calibrator.slopes, calibrator.shift)
    weighted = (slope * member.test_logits for slope, member in zip(calibrator.slopes, members, strict=True))
    logits = np.asarray(sum(weighted) + calibrator.shift, np.float32)
    quality = measure(logits, splits.test.labels, splits.test.user_codes, match_rate=not config.labelled)
    model, seconds = Model(name, data.encoder, predictor), time.perf_counter() - started
    return Candidate(name, members, calibrator, model, logits, quality, seconds, settings.model_dump())
