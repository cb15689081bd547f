"""The factorisation machine (Rendle 2010): b + Σ wᵢxᵢ + ½(‖Σ vᵢxᵢ‖² - Σ ‖vᵢxᵢ‖²)."""

from typing import ClassVar, Literal

import numpy as np

from nightrank.arrays import Array, Floats, Scalar, inlined, kernel
from nightrank.components.kernels.vector import (
    LANES,
    aligned_zeros,
    load,
    maximum,
    minimum,
    prefetch,
    scratch,
    splat,
    sqrt,
    store,
    total,
    whole_vectors,
)
from nightrank.components.models.batches import AHEAD, Batch, fetch_ahead, span, values_from
from nightrank.components.models.descent import SparseLearner
from nightrank.components.models.learner import Lesson, Penalty, Rate, Width
from nightrank.components.models.memory import Memory
from nightrank.components.models.updates import (
    LEADER,
    PENALTY,
    WEIGHT,
    Rates,
    follow_leader,
    loss_gradient,
    move_vectors,
    penalised,
    step_scalars,
    vector_table,
)
from nightrank.components.scoring.predictor import Predictor
from nightrank.components.scoring.quadratic import Quadratic

VECTOR_RANGES = {"dim": (4, 64), "vector_rate": (0.001, 1), "vector_l2": (1e-4, 0.5), "vector_prior": (0.01, 2000)}
_VECTOR_BETA = 0.1
_FULL_PRIOR = 200.0


def suited_prior(lesson: Lesson) -> float:
    """Few rows can show only strong interactions, and the full prior would hold even those at zero."""
    return min(_FULL_PRIOR, len(lesson.train) / 1000)


class VectorLearner(SparseLearner):
    """The settings that FM, FFM and LorentzFM share."""

    moves: ClassVar[tuple[dict[str, float], ...]] = (
        {"vector_prior": 0.03},
        {"vector_prior": 5},
        {"vector_l2": 3},
        {"learning_rate": 3},
        {"vector_rate": 2},
    )
    ranges: ClassVar[dict[str, tuple[float, float]]] = SparseLearner.ranges | VECTOR_RANGES

    learning_rate: Rate = 0.07
    dim: Width = 16
    vector_rate: Rate = 0.005
    """The learning rate of the vectors."""
    vector_l2: Penalty = 0.002
    """Paid each time a slot is used."""
    vector_prior: Penalty = _FULL_PRIOR
    """Paid once an epoch by each slot: the inverse of the variance that its vector is expected to have."""
    init_scale: Rate = 0.01

    def suited(self, lesson: Lesson) -> dict[str, float]:
        """A step moves every pair in the row, so wide rows need short steps."""
        width = lesson.row_weight
        return {"vector_rate": round(min(0.2, 1.5 / width, 90 / width**2), 5), "vector_prior": suited_prior(lesson)}

    def start(self, lesson: Lesson, rng: np.random.Generator) -> Floats:
        table = vector_table(lesson.field_starts[-1], self.row_width(lesson), self.init_scale, rng)
        return penalised(table, lesson, self.vector_l2, self.vector_prior)

    def row_width(self, lesson: Lesson) -> int:
        return self.dim

    def resume(self, table: Floats, memory: Memory, slot_keys: Array) -> None:
        """A slot that was rare when it first appeared is freed once it is common."""
        fresh = table[:, PENALTY - LANES].copy()
        super().resume(table, memory, slot_keys)
        table[:, PENALTY - LANES] = np.minimum(fresh, table[:, PENALTY - LANES])

    def rates(self, pace: float) -> Rates:
        return Rates(*np.array([pace * self.learning_rate, self.l2, pace * self.vector_rate], np.float32))


class FactorisationMachine(VectorLearner):
    optimizer: Literal["adagrad", "ftrl"] = "adagrad"
    """FTRL, as in alphaFM, pays its penalties once for all epochs, and has no use for `vector_l2`."""
    l1: Penalty = 0.0
    """Under FTRL, on the weights."""
    vector_l1: Penalty = 0.0

    def start(self, lesson: Lesson, rng: np.random.Generator) -> Floats:
        """Under FTRL a row goes on with each coordinate's z and n. z starts where it gives the random vector."""
        plain, width = super().start(lesson, rng), whole_vectors(self.dim)
        if self.optimizer == "adagrad":
            return plain
        table: Floats = aligned_zeros(len(plain), 3 * width + LANES)
        table[:, : width + LANES] = plain
        table[:, width + LEADER] = 0
        table[:, width + LANES : -width] = -plain[:, :width] * (_VECTOR_BETA / self.vector_rate + self.vector_prior)
        return table

    def resume(self, table: Floats, memory: Memory, slot_keys: Array) -> None:
        if self.optimizer == "adagrad":
            super().resume(table, memory, slot_keys)
        else:
            memory.restore(table, slot_keys)

    def step(self, table: Floats, batch: Batch, base_logit: float) -> None:
        if self.optimizer == "adagrad":
            _step(table, batch, np.float32(base_logit), self.rates(batch.pace))
        else:
            penalties = np.array([self.vector_prior, self.l1, self.vector_l1], np.float32)
            _ftrl_step(table, batch, np.float32(base_logit), self.rates(1), *penalties)

    def predictor(self, table: Floats, base_logit: float, lesson: Lesson) -> Predictor:
        linear, vectors = table[:, whole_vectors(self.dim) + WEIGHT].copy(), table[:, : self.dim].copy()
        return Predictor.of(Quadratic(linear, vectors, np.ones(self.dim, np.float32)), intercept=base_logit)


@inlined
def _forward(table: Floats, width: int, batch: Batch, row: int, logit: Scalar, sums: Floats) -> tuple[Scalar, Scalar]:
    """The loss's gradient in the logit, and ‖Σvx‖². Leaves Σvx in `sums`."""
    slots, values, start, stop = batch.slots, batch.values, batch.offsets[row], batch.offsets[row + 1]
    for at in range(start, stop):
        fetch_ahead(table, slots, at)
        logit += values[at] * table[slots[at], width + WEIGHT]
    norm, own = splat(0), splat(0)
    for lane in range(0, width, LANES):
        summed = splat(0)
        for at in range(start, stop):
            vx = values[at] * load(table, slots[at] * table.shape[1] + lane)
            summed += vx
            own += vx * vx
        store(sums, lane, summed)
        norm += summed * summed
    return loss_gradient(logit + np.float32(0.5) * total(norm - own), batch.labels[row], batch.ratings), total(norm)


@kernel
def _step(table: Floats, batch: Batch, base_logit: Scalar, rates: Rates) -> None:
    stride, sums, factors = table.shape[1], scratch(np.float32), scratch(np.float32)
    width = max(stride - LANES, 0)
    for row in range(len(batch.labels)):
        error, norm = _forward(table, width, batch, row, base_logit, sums)
        start, stop = span(batch, row)
        for first in range(start, stop, LANES):
            x = values_from(batch, first, stop)[0]
            # Each vector's gradient is nearly error · Σvx, so one norm serves the whole row's accumulators.
            squares = error * error * norm / np.float32(width) * x * x
            size, penalty = step_scalars(table, batch, first, stop, error, squares, rates)
            store(factors, 0, 1 - size * (penalty - error * x * x))
            store(factors, LANES, 0 - size * error * x)
            move_vectors(table, batch, first, stop, factors, sums)


@kernel
def _ftrl_step(
    table: Floats, batch: Batch, base_logit: Scalar, rates: Rates, prior: Scalar, l1: Scalar, vector_l1: Scalar
) -> None:
    vector_rate, pace = rates.vectors, np.float32(1) / rates.vectors
    stride, sums = table.shape[1], scratch(np.float32)
    width = (stride - LANES) // 3
    for row in range(len(batch.labels)):
        error, _ = _forward(table, width, batch, row, base_logit, sums)
        follow_leader(table, width, batch, row, error, rates.weights, l1, rates.l2)
        for at in range(batch.offsets[row], batch.offsets[row + 1]):
            slot, x = batch.slots[at], batch.values[at]
            # The ends of the row were asked for on the way forward.
            for lane in range(LANES, stride - LANES, LANES):
                prefetch(table, batch.slots[at + np.uint64(AHEAD)] * stride + lane)
            for lane in range(0, width, LANES):
                v_at = slot * stride + lane
                z_at, n_at = v_at + width + LANES, v_at + 2 * width + LANES
                v, n = load(table, v_at), load(table, n_at)
                gradient = error * x * (load(sums, lane) - x * v)
                root = sqrt(n + gradient * gradient)
                z = load(table, z_at) + gradient - (root - sqrt(n)) * pace * v
                store(table, n_at, n + gradient * gradient)
                store(table, z_at, z)
                shrunk = minimum(maximum(z, -vector_l1), vector_l1) - z
                store(table, v_at, shrunk * vector_rate / (_VECTOR_BETA + root + vector_rate * prior))
