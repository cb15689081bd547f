"""Logistic regression: b + Σ wᵢxᵢ."""

import numpy as np

from nightrank.arrays import Floats, Scalar, kernel
from nightrank.components.kernels.vector import aligned_zeros
from nightrank.components.models.descent import (
    WEIGHT,
    WEIGHT_SQUARES,
    Batch,
    SparseLearner,
    fetch_ahead,
    residual,
    step_weight,
)
from nightrank.components.models.learner import Lesson
from nightrank.components.scoring.predictor import Predictor
from nightrank.components.scoring.quadratic import Quadratic


class LogisticRegression(SparseLearner):
    def start(self, lesson: Lesson, rng: np.random.Generator) -> Floats:
        return weight_table(lesson.field_starts[-1])

    def step(self, table: Floats, batch: Batch, base_logit: float) -> None:
        _step(table, batch, *np.array([base_logit, batch.pace * self.learning_rate, self.l2], np.float32))

    def predictor(self, table: Floats, base_logit: float) -> Predictor:
        return Predictor.of(Quadratic.of_weights(table[:, WEIGHT].copy()), intercept=base_logit)


def weight_table(slots: int) -> Floats:
    table: Floats = aligned_zeros(slots, 2)
    table[:, WEIGHT_SQUARES] = 1
    return table


@kernel
def _step(table: Floats, batch: Batch, base_logit: Scalar, rate: Scalar, l2: Scalar) -> None:
    offsets, slots, values, labels = batch.offsets, batch.slots, batch.values, batch.labels
    for row in range(len(labels)):
        logit = base_logit
        for at in range(offsets[row], offsets[row + 1]):
            fetch_ahead(table, slots, at)
            logit += values[at] * table[slots[at], WEIGHT]
        error = residual(logit, labels[row])
        for at in range(offsets[row], offsets[row + 1]):
            step_weight(table, slots[at], 0, error * values[at], rate, l2)
