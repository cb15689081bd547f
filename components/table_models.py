"""Fitting and judging models on one flat table."""

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property

import numpy as np

from nightrank.arrays import Array, Floats
from nightrank.components.calibration import Calibrator, fit_calibrator, fit_line
from nightrank.components.encoding import Encoder, Examples
from nightrank.components.metrics.prediction import measure, rmse
from nightrank.components.model import Model
from nightrank.components.models.blend import Blend
from nightrank.components.models.learner import Fit, Learner, Lesson, require_finite
from nightrank.components.scoring.predictor import Predictor
from nightrank.errors import DataError
from nightrank.feature_store.flat_table import FlatTable
from nightrank.feature_store.frame import Frame

HELD_OUT_SHARE = 0.1
_MIN_OF_EACH_LABEL = 3
_SEARCH_UP_TO_ROWS = 2_000_000


@dataclass(frozen=True)
class TableMember:
    name: str
    learner: Learner
    """With the settings that its fit chose."""
    fit: Fit
    valid_logits: Floats
    final: Predictor
    """The refit, if there was one."""


@dataclass(frozen=True)
class TableFit:
    model: Model
    members: tuple[TableMember, ...]
    """One, except in a blend."""
    seconds: float


@dataclass(frozen=True)
class Study:
    """Training and validation rows, encoded once for all models. Ratings are learned at unit variance."""

    train: FlatTable
    valid: FlatTable
    ratings: bool
    refit: bool
    """Whether a model is trained again on both, once its rounds and settings are chosen."""
    seed: int
    min_count: int = 2

    @classmethod
    def of(cls, train: FlatTable, valid: FlatTable | None, ratings: bool, seed: int, min_count: int = 2) -> "Study":
        """Validation rows that are taken out of `train` go back in for the refit."""
        parts = (train, valid) if valid else hold_out(train, ratings, seed)
        return cls(*parts, ratings, valid is None, seed, min_count)

    def encode(self) -> None:
        """Now, so that models that are then fitted side by side share the work."""
        _ = self._held_out, self.refit and self._whole

    def fit(self, name: str, learner: Learner, threads: int, search: bool = True) -> TableFit:
        _, lesson = self._held_out
        started = time.perf_counter()
        fit = learner.fit(replace(lesson, threads=threads, search=search and len(self.train) <= _SEARCH_UP_TO_ROWS))
        learner, valid_logits = fit.chosen(learner), self._valid_logits(fit)
        if self.refit:
            _, whole = self._whole
            refit = learner.fit(replace(whole, threads=threads, rounds=fit.rounds, earlier=fit))
            require_finite(refit.predictor.logits(whole.train.take(slice(-len(self.valid), None))))
        member = TableMember(name, learner, fit, valid_logits, refit.predictor if self.refit else fit.predictor)
        return self._combined(name, [member], self._calibrator(valid_logits[None]), started)

    def blend(self, name: str, blend: Blend, fits: Sequence[TableFit]) -> TableFit:
        started, members = time.perf_counter(), [fit.members[0] for fit in fits]
        chosen, calibrator = blend.choose([member.valid_logits for member in members], self._calibrator)
        return self._combined(name, [members[at] for at in chosen], calibrator, started)

    def valid_loss(self, learner: Learner, threads: int) -> tuple[float, Learner]:
        """NE or RMSE on the validation rows after calibration, and the learner with all that it chose."""
        fit = learner.fit(replace(self._held_out[1], threads=threads))
        logits = self._valid_logits(fit)
        calibrator, (mean, spread) = self._calibrator(logits[None]), self._scale
        scores = mean + spread * (calibrator.slopes[0] * logits + calibrator.shift)
        return judge(scores, self.valid.labels, self.ratings)["rmse" if self.ratings else "ne"], fit.chosen(learner)

    @cached_property
    def _held_out(self) -> tuple[Encoder, Lesson]:
        encoder, lesson = self._lesson(self.train, None)
        return encoder, replace(lesson, valid=encoder.encode(self._examples(self.valid)))

    @cached_property
    def _whole(self) -> tuple[Encoder, Lesson]:
        labels = np.concatenate([self.train.labels, self.valid.labels])
        return self._lesson(
            FlatTable(Frame.concat([self.train.features, self.valid.features]), labels), self._held_out[0]
        )

    @cached_property
    def _scale(self) -> tuple[float, float]:
        labels = self.train.labels
        return (float(labels.mean()), float(labels.std()) or 1.0) if self.ratings else (0.0, 1.0)

    def _examples(self, table: FlatTable) -> Examples:
        mean, spread = self._scale
        labels = ((table.labels - mean) / spread).astype(np.float32 if self.ratings else np.uint8)
        return Examples.flat(table.features, labels)

    def _lesson(self, table: FlatTable, earlier: Encoder | None) -> tuple[Encoder, Lesson]:
        encoder = Encoder.fit_flat(table.features, self.min_count)
        encoder = encoder.continuing(earlier) if earlier else encoder
        rows = encoder.encode(self._examples(table))
        return encoder, Lesson(
            rows, encoder.field_starts, seed=self.seed, naming=encoder, by_time=False, ratings=self.ratings
        )

    def _valid_logits(self, fit: Fit) -> Floats:
        valid = self._held_out[1].valid
        assert valid is not None
        return fit.predictor.logits(valid)

    def _calibrator(self, logits: Array) -> Calibrator:
        return (fit_line if self.ratings else fit_calibrator)(logits, self._examples(self.valid).labels)

    def _combined(self, name: str, members: list[TableMember], calibrator: Calibrator, started: float) -> TableFit:
        mean, spread = self._scale
        calibrated = Predictor.weighted([member.final for member in members], calibrator.slopes, calibrator.shift)
        encoder, _ = self._whole if self.refit else self._held_out
        model = Model(name, encoder, Predictor.weighted([calibrated], [spread], mean))
        return TableFit(model, tuple(members), time.perf_counter() - started)


def hold_out(table: FlatTable, ratings: bool, seed: int) -> tuple[FlatTable, FlatTable]:
    """A random tenth of the rows; for clicks, a tenth of each label."""
    order = np.random.default_rng(seed).permutation(len(table))
    groups = [order] if ratings else [order[table.labels[order] == label] for label in (0, 1)]
    if min(map(len, groups)) < 2:
        raise DataError(
            f"There are too few {'rows' if ratings else 'rows of each label'} to learn from and to hold out."
        )
    held = np.zeros(len(table), bool)
    for rows in groups:
        held[rows[: max(round(HELD_OUT_SHARE * len(rows)), min(_MIN_OF_EACH_LABEL, len(rows) // 2))]] = True
    return table.take(np.flatnonzero(~held)), table.take(np.flatnonzero(held))


def table_scores(model: Model, features: Frame) -> Floats:
    """Logits, or ratings."""
    return model.logits(Examples.flat(features, np.zeros(len(features), np.uint8)))


def judge(scores: Array, labels: Array, ratings: bool) -> dict[str, float]:
    if ratings:
        return {"rmse": rmse(scores, labels)}
    figures = asdict(measure(scores, labels, np.zeros(len(labels), np.int32)))
    del figures["gauc"]
    return figures
