"""What a model is: typed settings, and a way from encoded rows to a predictor."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from nightrank.arrays import Array, Ints
from nightrank.components.metrics.prediction import entropy, log_losses, rate_matched
from nightrank.components.scoring.predictor import Predictor
from nightrank.components.scoring.rows import Rows
from nightrank.config.schema import Section
from nightrank.errors import ModelError


@dataclass(frozen=True)
class Lesson:
    """Either `valid` says when to stop, or `rounds` repeats what an earlier fit chose."""

    train: Rows
    """Oldest first."""
    field_starts: Ints
    valid: Rows | None = None
    rounds: tuple[int, ...] = ()
    seed: int = 0
    threads: int = 1

    @property
    def base_logit(self) -> float:
        positives = float(self.train.labels.sum())
        return float(np.log((positives + 0.5) / (len(self.train) - positives + 0.5)))


@dataclass(frozen=True)
class Fit:
    predictor: Predictor
    rounds: tuple[int, ...]
    """The epochs or trees of each stage."""
    curve: dict[int, float]
    """Validation NE by round."""
    importance: Array | None = None
    """Each dense column's share of the gain."""


class Learner(Section, ABC):
    threaded: ClassVar[bool] = False
    """Whether it can use more than one thread, with the same result."""

    @abstractmethod
    def fit(self, lesson: Lesson) -> Fit: ...


@dataclass
class EarlyStopping:
    """Follows validation NE. The intercept is matched first, because calibration comes afterwards."""

    labels: Array
    patience: int
    curve: dict[int, float] = field(default_factory=dict)
    best_round: int = 0

    def improves(self, round_: int, logits: Array) -> bool:
        if not np.isfinite(logits).all():
            raise ModelError("training diverged: lower its learning_rate")
        loss = float(log_losses(rate_matched(logits, self.labels), self.labels).mean())
        self.curve[round_] = loss / entropy(float(self.labels.mean()))
        if self.curve[round_] < self.curve.get(self.best_round, np.inf) - 1e-4:
            self.best_round = round_
        return self.best_round == round_

    @property
    def exhausted(self) -> bool:
        return max(self.curve) - self.best_round >= self.patience
