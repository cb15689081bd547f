"""What a model is: typed settings, and a way from encoded rows to a predictor."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any, ClassVar, Protocol

import numpy as np
from pydantic import Field

from nightrank.arrays import Array, Ints, owners_of
from nightrank.components.kernels.vector import SCRATCH
from nightrank.components.metrics.prediction import entropy, log_losses, rate_matched
from nightrank.components.models.memory import Memory
from nightrank.components.scoring.predictor import Predictor
from nightrank.components.scoring.rows import Rows
from nightrank.config.section import Section
from nightrank.errors import ModelError

Rate = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Penalty = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Width = Annotated[int, Field(ge=1, le=SCRATCH // 2)]

_CLEAR_GAIN = 5e-4
_STEPS_A_MOVE = 4


class Naming(Protocol):
    """What fields and slots stand for, whatever their numbers."""

    @property
    def field_names(self) -> list[str]: ...

    @property
    def slot_keys(self) -> Array: ...


@dataclass(frozen=True)
class Lesson:
    """Either `valid` says when to stop, or `rounds` repeats what an earlier fit chose."""

    train: Rows
    field_starts: Ints
    valid: Rows | None = None
    rounds: tuple[int, ...] = ()
    seed: int = 0
    threads: int = 1
    naming: Naming | None = None
    by_time: bool = True
    """Whether the training rows are oldest first. The order of a flat table means nothing."""
    ratings: bool = False
    """Squared loss on labels of about unit variance, in place of log loss."""
    search: bool = False
    """Whether to spend several fits on the settings that were left unset."""
    memory: Memory | None = None
    """An earlier fit to continue from."""
    earlier: "Fit | None" = None
    """The fit that chose `rounds`. Its dense columns mean the same as these."""

    def sample(self, size: int) -> "Lesson":
        """About `size` training rows, as many of each label as can be. That moves only the base logit."""
        labels, rows = self.train.labels, len(self.train)
        if rows <= size:
            return self
        shares = np.full(rows, size / rows)
        if not self.ratings:
            counts = np.bincount(labels, minlength=2).clip(1)
            shares = (np.maximum(size / 2, size - counts[::-1]) / counts)[labels]
        kept = np.random.default_rng([self.seed, 2]).random(rows) < shares
        return replace(self, train=self.train.subset(np.flatnonzero(kept)))

    @property
    def rarer_label(self) -> int:
        """How many rows have it, which bounds what can be learned. Every rating counts."""
        positives = int(np.count_nonzero(self.train.labels))
        return len(self.train) if self.ratings else min(positives, len(self.train) - positives)

    @property
    def base_logit(self) -> float:
        total = float(self.train.labels.sum())
        if self.ratings:
            return total / len(self.train)
        return float(np.log((total + 0.5) / (len(self.train) - total + 0.5)))

    @cached_property
    def field_of_slot(self) -> Ints:
        return owners_of(self.field_starts.astype(np.int64))

    @cached_property
    def slot_uses(self) -> Array:
        """Σx over the training rows."""
        return np.abs(self.train.slot_sums(np.ones(len(self.train))))

    @cached_property
    def field_strengths(self) -> Array:
        """For each field, how much of the labels' variance its slots explain beyond chance: χ² less its expectation."""
        gaps = self.train.labels - self.train.labels.mean()
        explained = self.train.slot_sums(gaps) ** 2 / self.slot_uses.clip(1) - gaps.var() * (self.slot_uses > 0)
        return np.bincount(self.field_of_slot, explained)

    @cached_property
    def side_fields(self) -> Ints:
        """The first field of each side, then the number of fields."""
        last_slots = [side.sparse.indices.max(initial=0) for side in self.train.sides[:2]]
        stops = np.searchsorted(self.field_starts, np.maximum.accumulate(last_slots), "right")
        return np.array([0, *stops, len(self.field_starts) - 1], np.int32)

    @property
    def row_weight(self) -> float:
        """The mean Σx of a row: the number of fields, unless a field holds a bag of features."""
        sums = [np.abs(side.sparse[:1000].data).sum() / min(len(side), 1000) for side in self.train.sides]
        return round(float(sum(sums)), 1)


@dataclass(frozen=True)
class Fit:
    predictor: Predictor
    rounds: tuple[int, ...]
    """The epochs or trees of each stage."""
    curve: dict[int, float]
    """Validation NE by round; for ratings, the share of variance left."""
    importance: Array | None = None
    """Each dense column's share of the gain."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    """What was chosen for the settings that were left unset."""
    memory: Memory | None = None

    def chosen(self, learner: "Learner") -> "Learner":
        """The learner that repeats this fit, given its rounds."""
        return learner.model_copy(update=self.settings)


class Learner(Section, ABC):
    threaded: ClassVar[bool] = False
    """Whether it can use more than one thread, with the same result."""
    predicts_ratings: ClassVar[bool] = True
    moves: ClassVar[tuple[dict[str, float], ...]] = ()
    """Factors by which a search multiplies or divides settings, one group after another."""
    ranges: ClassVar[dict[str, tuple[float, float]]] = {}
    """The settings that `tune` varies, on a log scale. A search stays within them too."""

    @abstractmethod
    def train(self, lesson: Lesson) -> Fit:
        """With the settings exactly as they stand."""

    def suited(self, lesson: Lesson) -> dict[str, Any]:
        """Defaults that follow from the shape of the data."""
        return {}

    def fit(self, lesson: Lesson) -> Fit:
        """Settings that the user gave are kept. The others are suited to the data, then searched if asked."""
        if lesson.ratings and not self.predicts_ratings:
            raise ModelError("it models a probability, so it cannot predict ratings")
        best = self._train_with(self._unset(self.suited(lesson)), lesson)
        for move in map(self._unset, self.moves if lesson.search and best.curve else ()):
            start = best
            for power in (1, -1):
                if best is start:
                    best = self._follow({name: factor**power for name, factor in move.items()}, best, lesson)
        return best

    def _follow(self, move: Mapping[str, float], best: Fit, lesson: Lesson) -> Fit:
        """Repeat a move for as long as it clearly lowers the validation loss."""
        with suppress(ModelError):  # A step too far may diverge.
            for _ in range(_STEPS_A_MOVE):
                now = {name: best.settings.get(name, getattr(self, name)) for name in move}
                moved = {name: rounded(now[name], np.clip(now[name] * move[name], *self.ranges[name])) for name in move}
                if moved == now:
                    break
                trial = self._train_with({**best.settings, **moved}, lesson)
                if min(trial.curve.values()) > min(best.curve.values()) - _CLEAR_GAIN:
                    break
                best = trial
        return best

    def _train_with(self, settings: Mapping[str, Any], lesson: Lesson) -> Fit:
        return replace(self.model_copy(update=settings).train(lesson), settings=settings)

    def _unset(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in settings.items() if name not in self.model_fields_set}


@dataclass
class EarlyStopping:
    """Follows the validation loss. The intercept is matched first, because calibration comes afterwards."""

    labels: Array
    ratings: bool
    patience: int
    curve: dict[int, float] = field(default_factory=dict)
    best_round: int = 0

    def improves(self, round_: int, logits: Array) -> bool:
        require_finite(logits)
        if self.ratings:
            self.curve[round_] = float(np.var(logits - self.labels, dtype=np.float64) / (self.labels.var() or 1))
        else:
            loss = float(log_losses(rate_matched(logits, self.labels), self.labels).mean())
            self.curve[round_] = loss / entropy(float(self.labels.mean()))
        if self.curve[round_] < self.curve.get(self.best_round, np.inf) - 1e-4:
            self.best_round = round_
        return self.best_round == round_

    @property
    def exhausted(self) -> bool:
        """A long descent is given longer to resume."""
        return max(self.curve) - self.best_round >= max(self.patience, self.best_round // 8)


def rounded(like: float, value: float) -> float:
    """To three digits, and whole if `like` is."""
    return type(like)(float(f"{value:.3g}"))


def require_finite(logits: Array) -> None:
    if not np.isfinite(logits).all():
        raise ModelError("training diverged: lower its learning_rate")
