"""MLR, or LS-PLM (Gai 2017): p = Σ_r softmax(Ux)_r · sigmoid(w_r·x). One region is LR."""

from typing import ClassVar

import numpy as np

from nightrank.arrays import Floats, Scalar, inlined, kernel
from nightrank.components.kernels.vector import (
    LANES,
    aligned_zeros,
    exp,
    gather_two,
    largest,
    load,
    maximum,
    minimum,
    prefetch,
    scatter_two,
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
from nightrank.components.models.updates import move_vectors
from nightrank.components.scoring.mixture import Mixture, closed_gates
from nightrank.components.scoring.predictor import Predictor


class MixedLogisticRegression(SparseLearner):
    predicts_ratings: ClassVar[bool] = False
    moves: ClassVar[tuple[dict[str, float], ...]] = ({"learning_rate": 3}, {"init_scale": 3})
    ranges: ClassVar[dict[str, tuple[float, float]]] = SparseLearner.ranges | {
        "regions": (2, 32),
        "init_scale": (0.01, 1),
    }

    learning_rate: Rate = 0.03
    regions: Width = 12
    init_scale: Rate = 0.05
    l1: Penalty = 0.0
    l21: Penalty = 0.0
    """On the length of each slot's row of parameters. It removes whole features."""

    def suited(self, lesson: Lesson) -> dict[str, float]:
        """The gates sum a random number for every slot, so wide rows would start out split at random."""
        return {"init_scale": round(min(self.init_scale, 2 / lesson.row_weight), 4)}

    def start(self, lesson: Lesson, rng: np.random.Generator) -> Floats:
        """A row holds the gates, the experts and one accumulator."""
        slots, width = lesson.field_starts[-1], whole_vectors(self.regions)
        table: Floats = aligned_zeros(slots, 2 * width + LANES)
        table[:, : self.regions] = rng.standard_normal((slots, self.regions), np.float32) * self.init_scale
        table[0, width : width + self.regions] = np.linspace(-0.5, 0.5, self.regions + 2)[1:-1]
        table[:, 2 * width] = 1 / self.regions**2
        return table

    def step(self, table: Floats, batch: Batch, base_logit: float) -> None:
        settings = np.array([base_logit, batch.pace * self.learning_rate, self.l2, self.l1, self.l21], np.float32)
        _step(table, batch, closed_gates(self.regions), np.float32(self.regions), *settings)

    def predictor(self, table: Floats, base_logit: float, lesson: Lesson) -> Predictor:
        experts = table[:, whole_vectors(self.regions) :][:, : self.regions].copy()
        experts[0] += base_logit
        return Predictor.of(Mixture(table[:, : self.regions].copy(), experts))


@kernel
def _step(
    table: Floats,
    batch: Batch,
    closed: Floats,
    regions: Scalar,
    base_logit: Scalar,
    rate: Scalar,
    l2: Scalar,
    l1: Scalar,
    l21: Scalar,
) -> None:
    slots, values, labels = batch.slots, batch.values, batch.labels
    stride, width, one = table.shape[1], len(closed), np.float32(1)
    work, factors = scratch(np.float32), scratch(np.float32)
    for row in range(len(labels)):
        start, stop = span(batch, row)
        peaks = splat(-np.inf)
        for lane in range(0, width, LANES):
            gates, experts = load(closed, lane), splat(base_logit)
            for at in range(np.uint64(start), np.uint64(stop)):
                fetch_ahead(table, slots, at)
                prefetch(table, slots[at + np.uint64(AHEAD)] * stride + width)
                gates += values[at] * load(table, slots[at] * stride + lane)
                experts += values[at] * load(table, slots[at] * stride + width + lane)
            store(work, lane, gates)
            store(work, width + lane, experts)
            peaks = maximum(peaks, gates)

        # `fits` is each expert's probability of the true label.
        peak, sign = largest(peaks), labels[row] + labels[row] - one
        all_shares, likelihood = splat(0), splat(0)
        for lane in range(0, width, LANES):
            shares = exp(load(work, lane) - peak) * maximum(1 + load(closed, lane), 0)
            fits = 1 / (1 + exp(-sign * load(work, width + lane)))
            store(work, lane, shares)
            store(work, width + lane, fits)
            all_shares += shares
            likelihood += shares * fits
        to_prior, to_posterior = one / total(all_shares), one / total(likelihood)
        squares = splat(0)
        for lane in range(0, width, LANES):
            shares, fits = load(work, lane), load(work, width + lane)
            posterior = shares * fits * to_posterior
            store(work, lane, shares * to_prior - posterior)
            store(work, width + lane, sign * posterior * (fits - 1))
            squares += load(work, width + lane) * load(work, width + lane)
        spread = total(squares) / regions

        for first in range(start, stop, LANES):
            x, count = values_from(batch, first, stop)[0], min(LANES, stop - first)
            squares, spare = gather_two(table, stride, 2 * width, slots, first)
            squares += x * x * spread
            scatter_two(table, stride, 2 * width, slots, first, (squares, spare))
            size = rate / sqrt(squares)
            store(factors, 0, 1 - size * l2)
            store(factors, LANES, 0 - size * x)
            move_vectors(table, batch, first, stop, factors, work)
            if l1 > 0 or l21 > 0:
                store(factors, 0, size)
                for at in range(count):
                    _shrink(table, slots[first + at], factors[at] * l1, factors[at] * l21)


@inlined
def _shrink(table: Floats, slot: int, l1: Scalar, l21: Scalar) -> None:
    start, stop, squares = slot * table.shape[1], (slot + 1) * table.shape[1] - LANES, splat(0)
    for at in range(start, stop, LANES):
        w = load(table, at)
        w -= minimum(maximum(w, -l1), l1)
        store(table, at, w)
        squares += w * w
    kept = max(np.float32(1) - l21 / (np.sqrt(total(squares)) + np.float32(1e-20)), np.float32(0))
    for at in range(start, stop, LANES):
        store(table, at, kept * load(table, at))
