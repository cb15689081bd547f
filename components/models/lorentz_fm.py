"""LorentzFM (Xu and Wu 2020): triangle pooling of points on a hyperboloid.

A slot's vector ũ is the point (u₀, ũ) with u₀ = √(1 + ‖ũ‖²). With a = 1 - 1/u₀ and z = ũ/u₀,
T(u, v) = a_u·a_v - z_u·z_v, so the sum over pairs costs what FM's does.

By default it departs from the paper by adding a bias and linear weights, which matter at low click rates, and
by training ũ with AdaGrad and an L2 penalty. `optimizer: riemannian` with `linear: false` is the
paper's own form.
"""

from typing import Literal

import numpy as np

from nightrank.arrays import Floats, Scalar, inlined, kernel
from nightrank.components.kernels.vector import (
    LANES,
    Vector,
    load,
    load_first,
    maximum,
    scratch,
    splat,
    sqrt,
    store,
    total,
)
from nightrank.components.models.batches import Batch, fetch_ahead, span, values_from
from nightrank.components.models.fm import VectorLearner
from nightrank.components.models.learner import Lesson
from nightrank.components.models.updates import WEIGHT, Rates, loss_gradient, move_vectors, step_scalars
from nightrank.components.scoring.predictor import Predictor
from nightrank.components.scoring.quadratic import Quadratic


class LorentzFM(VectorLearner):
    optimizer: Literal["adagrad", "riemannian"] = "adagrad"
    """Riemannian SGD steps along the hyperboloid's geodesics at `vector_rate`, with no penalty."""
    linear: bool = True
    """Whether there are linear weights and a bias."""

    def step(self, table: Floats, batch: Batch, base_logit: float) -> None:
        rates = self.rates(batch.pace)
        if not self.linear:
            rates, base_logit, table[0, : self.dim] = rates._replace(weights=np.float32(0)), 0, 0
            batch.values[batch.slots[: len(batch.values)] == 0] = 0
        inverse_heights = np.ones(int(np.diff(batch.offsets).max()) + LANES, np.float32)
        _step(table, batch, self.optimizer == "riemannian", np.float32(base_logit), rates, inverse_heights)

    def predictor(self, table: Floats, base_logit: float, lesson: Lesson) -> Predictor:
        points = table[:, : self.dim]
        inverse_height = 1 / np.sqrt(1 + (points**2).sum(axis=1, keepdims=True))
        vectors = np.hstack([1 - inverse_height, points * inverse_height])
        signs = np.array([1] + [-1] * self.dim, np.float32)
        term = Quadratic(table[:, WEIGHT - LANES].copy(), vectors, signs)
        return Predictor.of(term, intercept=base_logit * self.linear)


@kernel
def _step(table: Floats, batch: Batch, riemannian: bool, base_logit: Scalar, rates: Rates, rs: Floats) -> None:
    """`rs` is room for each slot's r = 1/u₀."""
    slots, values, stride = batch.slots, batch.values, table.shape[1]
    width, z_sums, work = max(stride - LANES, 0), scratch(np.float32), scratch(np.float32)
    for row in range(len(batch.labels)):
        start, stop = span(batch, row)
        logit, a_sums, own, squares = base_logit, splat(0), splat(0), splat(0)
        for at in range(np.uint64(start), np.uint64(stop)):
            fetch_ahead(table, slots, at)
            logit += values[at] * table[slots[at], width + WEIGHT]
            rs[at - np.uint64(start)] = _dot(table, slots[at] * stride, table, slots[at] * stride, width)
        for first in range(start, stop, LANES):
            x, r = values_from(batch, first, stop)[0], 1 / sqrt(1 + load(rs, first - start))
            store(rs, first - start, r)
            # A slot's pairing with itself, a² - ‖z‖², is -2r(1 - r).
            a_sums, own = a_sums + x * (1 - r), own + x * x * r * (1 - r)
        for lane in range(0, width, LANES):
            summed = splat(0)
            for at in range(np.uint64(start), np.uint64(stop)):
                summed += values[at] * rs[at - np.uint64(start)] * load(table, slots[at] * stride + lane)
            store(z_sums, lane, summed)
            squares += summed * summed
        a_sum, norm = total(a_sums), total(squares)
        logit += total(own) + np.float32(0.5) * (a_sum * a_sum - norm)
        error = loss_gradient(logit, batch.labels[row], batch.ratings)
        for first in range(start, stop, LANES):
            for at in range(min(LANES, stop - first)):
                work[at] = _dot(table, slots[np.uint64(first + at)] * stride, z_sums, 0, width)
            x, r = values_from(batch, first, stop)[0], load(rs, first - start)
            # The gradient in ũ is radial·ũ - across·Σz.
            along, across = load_first(work, 0, stop - first), error * x * r
            radial = across * r * r * (a_sum + along + x * (r + r - 1))
            squares = across * across * (norm / np.float32(width))
            size, penalty = step_scalars(table, batch, first, stop, error, squares, rates)
            keep, pull = 1 - size * (radial + penalty), size * across
            if riemannian:
                keep, pull = _geodesic(radial, across, 1 / (r * r) - 1, along, norm, rates.vectors)
            store(work, LANES, pull)
            store(work, 0, keep)
            move_vectors(table, batch, first, stop, work, z_sums)


@inlined
def _dot(left: Floats, left_at: int, right: Floats, right_at: int, width: int) -> Scalar:
    products = load(left, left_at) * load(right, right_at)
    for lane in range(LANES, width, LANES):
        products += load(left, left_at + lane) * load(right, right_at + lane)
    return total(products)


@inlined
def _geodesic(
    radial: Vector, across: Vector, uu: Vector, uz: Vector, zz: Scalar, rate: Scalar
) -> tuple[Vector, Vector]:
    """The exponential map of -rate·grad, as multiples of ũ and Σz. For a plain gradient g, grad is g + (ũ·g)ũ."""
    ug = radial * uu - across * uz
    gg = radial * radial * uu - 2 * radial * across * uz + across * across * zz
    # cosh(d) and sinh(d)/d, from their series at a quarter of the distance, doubled twice.
    d2 = rate * rate / 16 * maximum(gg + ug * ug, 0)
    cosh, sinhc = 1 + d2 * (1 / 2 + d2 * (1 / 24 + d2 / 720)), 1 + d2 * (1 / 6 + d2 * (1 / 120 + d2 / 5040))
    for _ in range(2):
        cosh, sinhc = 2 * cosh * cosh - 1, sinhc * cosh
    return cosh - rate * sinhc * (radial + ug), rate * sinhc * across
