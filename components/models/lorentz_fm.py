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
from nightrank.components.kernels.vector import LANES, load, scratch, splat, store, total
from nightrank.components.models.descent import (
    PENALTY,
    VECTOR_SQUARES,
    WEIGHT,
    Batch,
    fetch_ahead,
    loss_gradient,
    step_size,
    step_weight,
)
from nightrank.components.models.fm import VectorLearner
from nightrank.components.models.learner import Lesson
from nightrank.components.scoring.predictor import Predictor
from nightrank.components.scoring.quadratic import Quadratic

_INVERSE_HEIGHT = PENALTY + 1


class LorentzFM(VectorLearner):
    optimizer: Literal["adagrad", "riemannian"] = "adagrad"
    """Riemannian SGD steps along the hyperboloid's geodesics at `vector_rate`, with no penalty."""
    linear: bool = True
    """Whether there are linear weights and a bias."""

    def step(self, table: Floats, batch: Batch, base_logit: float) -> None:
        settings = self.step_settings(base_logit, batch.pace)
        if not self.linear:
            settings[:2] = table[0, : self.dim] = 0
            batch.values[batch.slots[: len(batch.values)] == 0] = 0
        _step(table, batch, self.optimizer == "riemannian", *settings)

    def predictor(self, table: Floats, base_logit: float, lesson: Lesson) -> Predictor:
        points = table[:, : self.dim]
        inverse_height = 1 / np.sqrt(1 + (points**2).sum(axis=1, keepdims=True))
        vectors = np.hstack([1 - inverse_height, points * inverse_height])
        signs = np.array([1] + [-1] * self.dim, np.float32)
        term = Quadratic(table[:, WEIGHT - LANES].copy(), vectors, signs)
        return Predictor.of(term, intercept=base_logit * self.linear)


@kernel
def _step(
    table: Floats,
    batch: Batch,
    riemannian: bool,
    base_logit: Scalar,
    rate: Scalar,
    l2: Scalar,
    vector_rate: Scalar,
) -> None:
    offsets, slots, values, labels = batch.offsets, batch.slots, batch.values, batch.labels
    stride, one, half = table.shape[1], np.float32(1), np.float32(0.5)
    width = max(stride - LANES, 0)
    z_sums = scratch(np.float32)
    for row in range(len(labels)):
        start, stop = offsets[row], offsets[row + 1]
        logit, a_sum = base_logit, np.float32(0)
        for lane in range(0, width, LANES):
            store(z_sums, lane, 0)
        for at in range(start, stop):
            fetch_ahead(table, slots, at)
            slot, x = slots[at], values[at]
            squares = splat(0)
            for lane in range(0, width, LANES):
                squares += load(table, slot * stride + lane) * load(table, slot * stride + lane)
            r = table[slot, width + _INVERSE_HEIGHT] = one / np.sqrt(one + total(squares))
            for lane in range(0, width, LANES):
                store(z_sums, lane, load(z_sums, lane) + x * r * load(table, slot * stride + lane))
            a_sum += x * (one - r)
            # A slot's pairing with itself, a² - ‖z‖², is -2r(1 - r).
            logit += x * (table[slot, width + WEIGHT] + x * r * (one - r))
        squares = splat(0)
        for lane in range(0, width, LANES):
            squares += load(z_sums, lane) * load(z_sums, lane)
        norm = total(squares)
        error = loss_gradient(logit + half * (a_sum * a_sum - norm), labels[row], batch.ratings)

        for at in range(start, stop):
            slot, x = slots[at], values[at]
            r, gradient = table[slot, width + _INVERSE_HEIGHT], error * x
            step_weight(table, slot, width, gradient, rate, l2)
            products = splat(0)
            for lane in range(0, width, LANES):
                products += load(z_sums, lane) * load(table, slot * stride + lane)
            # The gradient in ũ is radial·ũ - across·Σz.
            along, across = total(products), gradient * r
            radial = across * r * r * (a_sum + along + x * (r + r - one))
            if riemannian:
                keep, pull = _geodesic(radial, across, one / (r * r) - one, along, norm, vector_rate)
            else:
                table[slot, width + VECTOR_SQUARES] += across * across * norm / np.float32(width)
                penalty = table[slot, width + PENALTY]
                size = step_size(table[slot, width + VECTOR_SQUARES], vector_rate, penalty)
                keep, pull = one - size * (radial + penalty), size * across
            for lane in range(0, width, LANES):
                store(table, slot * stride + lane, keep * load(table, slot * stride + lane) + pull * load(z_sums, lane))


@inlined
def _geodesic(
    radial: Scalar, across: Scalar, uu: Scalar, uz: Scalar, zz: Scalar, rate: Scalar
) -> tuple[Scalar, Scalar]:
    """The exponential map of -rate·grad, as multiples of ũ and Σz. For a plain gradient g, grad is g + (ũ·g)ũ."""
    ug = radial * uu - across * uz
    gg = radial * radial * uu - np.float32(2) * radial * across * uz + across * across * zz
    distance = rate * np.sqrt(max(gg + ug * ug, np.float32(1e-20)))
    size = rate * np.sinh(distance) / distance
    return np.cosh(distance) - size * (radial + ug), size * across
