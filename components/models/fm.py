"""The factorisation machine (Rendle 2010): b + Σ wᵢxᵢ + ½(‖Σ vᵢxᵢ‖² - Σ ‖vᵢxᵢ‖²)."""

import numpy as np

from nightrank.arrays import Floats, Scalar, kernel
from nightrank.components.kernels.vector import LANES, load, scratch, splat, store, total
from nightrank.components.models.descent import (
    VECTOR_SQUARES,
    WEIGHT,
    Batch,
    Penalty,
    Rate,
    SparseLearner,
    Width,
    fetch_ahead,
    residual,
    step_weight,
    vector_table,
)
from nightrank.components.models.learner import Lesson
from nightrank.components.scoring.predictor import Predictor
from nightrank.components.scoring.quadratic import Quadratic


class FactorisationMachine(SparseLearner):
    dim: Width = 16
    vector_rate: Rate = 0.005
    """The learning rate of the vectors."""
    vector_l2: Penalty = 0.02
    init_scale: Rate = 0.01

    def start(self, lesson: Lesson, rng: np.random.Generator) -> Floats:
        return vector_table(lesson.field_starts[-1], self.dim, self.init_scale, rng)

    def step(self, table: Floats, batch: Batch, base_logit: float) -> None:
        _step(table, batch, *self.step_settings(base_logit, batch.pace))

    def step_settings(self, base_logit: float, pace: float) -> Floats:
        rate, vector_rate = pace * self.learning_rate, pace * self.vector_rate
        return np.array([base_logit, rate, self.l2, vector_rate, self.vector_l2], np.float32)

    def predictor(self, table: Floats, base_logit: float) -> Predictor:
        linear, vectors = table[:, WEIGHT - LANES].copy(), table[:, : self.dim].copy()
        return Predictor.of(Quadratic(linear, vectors, np.ones(self.dim, np.float32)), intercept=base_logit)


@kernel
def _step(
    table: Floats,
    batch: Batch,
    base_logit: Scalar,
    rate: Scalar,
    l2: Scalar,
    vector_rate: Scalar,
    vector_l2: Scalar,
) -> None:
    offsets, slots, values, labels = batch.offsets, batch.slots, batch.values, batch.labels
    stride = table.shape[1]
    width = max(stride - LANES, 0)
    sums = scratch(np.float32)
    for row in range(len(labels)):
        start, stop = offsets[row], offsets[row + 1]
        logit = base_logit
        for at in range(start, stop):
            fetch_ahead(table, slots, at)
            logit += values[at] * table[slots[at], width + WEIGHT]
        norm, own = splat(0), splat(0)
        for lane in range(0, width, LANES):
            summed = splat(0)
            for at in range(start, stop):
                vx = values[at] * load(table, slots[at] * stride + lane)
                summed += vx
                own += vx * vx
            store(sums, lane, summed)
            norm += summed * summed
        error = residual(logit + np.float32(0.5) * total(norm - own), labels[row])

        # Each vector's gradient is nearly error · Σvx, so one norm serves the whole row's accumulators.
        spread = total(norm) / np.float32(width)
        for at in range(start, stop):
            slot, x = slots[at], values[at]
            gradient = error * x
            step_weight(table, slot, width, gradient, rate, l2)
            table[slot, width + VECTOR_SQUARES] += gradient * gradient * spread
            size = vector_rate / np.sqrt(table[slot, width + VECTOR_SQUARES])
            for lane in range(0, width, LANES):
                v = load(table, slot * stride + lane)
                change = gradient * (load(sums, lane) - x * v) + vector_l2 * v
                store(table, slot * stride + lane, v - size * change)
