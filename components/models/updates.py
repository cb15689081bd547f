"""A sparse model's table, and the optimisers' steps on it.

All that belongs to a slot (vectors, weight, optimiser state) lies in one aligned row.
"""

from typing import NamedTuple

import numpy as np

from nightrank.arrays import Floats, Scalar, inlined
from nightrank.components.kernels.vector import (
    LANES,
    Vector,
    aligned_zeros,
    gather_four,
    load,
    maximum,
    minimum,
    scatter_four,
    sqrt,
    store,
    whole_vectors,
)
from nightrank.components.models.batches import Batch, span, values_from
from nightrank.components.models.learner import Lesson

WEIGHT, WEIGHT_SQUARES, VECTOR_SQUARES, PENALTY = range(4)
"""Places in the scalars that follow a slot's vector."""
LEADER = VECTOR_SQUARES
"""FTRL's z, in the place that only AdaGrad needs."""


class Rates(NamedTuple):
    weights: Scalar
    l2: Scalar
    vectors: Scalar


def vector_table(slots: int, dim: int, scale: float, rng: np.random.Generator) -> Floats:
    """Rows of a random vector followed by a vector's worth of scalars."""
    width = whole_vectors(dim)
    table: Floats = aligned_zeros(slots, width + LANES)
    table[:, :dim] = (rng.random((slots, dim), np.float32) - 0.5) * np.float32(scale * 12**0.5)
    table[:, width + WEIGHT_SQUARES] = 1
    table[:, width + VECTOR_SQUARES] = 0.01
    return table


def penalised(table: Floats, lesson: Lesson, l2: float, prior: float) -> Floats:
    """Write into a `vector_table` the L2 penalty that each slot's vector pays at each use.

    `prior` is paid once an epoch, shared among the uses, so it holds rare slots near zero and leaves common ones free.
    """
    table[:, PENALTY - LANES] = l2 + prior / lesson.slot_uses.clip(1)
    return table


@inlined
def residual(logit: Scalar, label: Scalar) -> Scalar:
    """The gradient of log loss in the logit."""
    return np.float32(1) / (np.float32(1) + np.exp(-logit)) - label


@inlined
def loss_gradient(logit: Scalar, label: Scalar, ratings: bool) -> Scalar:
    return logit - label if ratings else residual(logit, label)


@inlined
def adagrad(weight: Vector, squares: Vector, gradient: Vector, rate: Scalar) -> tuple[Vector, Vector]:
    """The new weight and accumulator."""
    squares += gradient * gradient
    return weight - rate * gradient / sqrt(squares), squares


@inlined
def step_size(squares: Vector, rate: Scalar, penalty: Vector) -> Vector:
    """AdaGrad's, made proximal so that no L2 penalty can overshoot zero."""
    return rate / (sqrt(squares) + rate * penalty)


@inlined
def step_scalars(
    table: Floats, batch: Batch, first: int, stop: int, error: Scalar, squares: Vector, rates: Rates
) -> tuple[Vector, Vector]:
    """Step 16 slots' weights in a `vector_table`, and add `squares` to their vectors' accumulators.

    Returns the step size and the penalty of each vector.
    """
    (x, present), width = values_from(batch, first, stop), table.shape[1]
    weight, weight_squares, vector_squares, penalty = gather_four(table, width, width - LANES, batch.slots, first)
    weight, weight_squares = adagrad(weight, weight_squares, error * x + rates.l2 * present * weight, rates.weights)
    vector_squares += present * squares
    scatter_four(table, width, width - LANES, batch.slots, first, (weight, weight_squares, vector_squares, penalty))
    return step_size(vector_squares, rates.vectors, penalty), penalty


@inlined
def move_vectors(table: Floats, batch: Batch, first: int, stop: int, factors: Floats, target: Floats) -> None:
    """Each of 16 slots' vectors becomes its factor times itself, plus its second factor times `target`."""
    for lane in range(0, table.shape[1] - LANES, LANES):
        towards = load(target, lane)
        for at in range(min(LANES, stop - first)):
            place = batch.slots[np.uint64(first + at)] * table.shape[1] + lane
            store(table, place, factors[at] * load(table, place) + factors[LANES + at] * towards)


@inlined
def follow_leader(
    table: Floats, scalars: int, batch: Batch, row: int, error: Scalar, rate: Scalar, l1: Scalar, l2: Scalar
) -> None:
    """FTRL-Proximal (McMahan 2013) with β = 1, on a row's weights. The accumulator starts at one, so it holds 1 + n."""
    (start, stop), pace = span(batch, row), np.float32(1) / rate
    for first in range(start, stop, LANES):
        x, present = values_from(batch, first, stop)
        weight, before, z, spare = gather_four(table, table.shape[1], scalars, batch.slots, first)
        after = before + error * x * error * x
        root = sqrt(after - 1)
        z += error * x - (root - sqrt(before - 1)) * pace * weight
        weight = (1 - present) * weight + present * (minimum(maximum(z, -l1), l1) - z) / ((1 + root) * pace + l2)
        scatter_four(table, table.shape[1], scalars, batch.slots, first, (weight, after, z, spare))
