"""Fitting the recall FM: pairwise BPR loss, against items drawn at random from the catalogue.

The user vector is the sum of the user's slots, among them their recent items. The item's score is
its own linear and pairwise terms plus the product of the two vectors. Nothing crosses the sides.
"""

from typing import NamedTuple

import numpy as np

from nightrank.arrays import Floats, Ints, Offsets, Scalar, inlined, kernel
from nightrank.components.kernels.sparse_product import Sparse
from nightrank.components.kernels.vector import LANES, SCRATCH, Vector, load, prefetch, scratch, splat, store, total
from nightrank.components.models.updates import VECTOR_SQUARES, WEIGHT, WEIGHT_SQUARES, adagrad, residual

DIM = 2 * LANES
RECENT_ITEMS = 32
TARGETS = 4
"""Positives that share one computation of the user vector."""

_STRIDE = DIM + LANES


class Takes(NamedTuple):
    """Each user's positives, oldest first."""

    offsets: Offsets
    items: Ints


class Draws(NamedTuple):
    """Each is a place in a user's takes: the items before it predict the TARGETS from it on."""

    users: Ints
    places: Offsets
    negatives: Ints
    anonymous: Ints
    """Whether to hide the user's id, so that recent items alone make a good vector."""


@inlined
def _item_score(table: Floats, items: Sparse, item: int, p0: Vector, p1: Vector) -> tuple[Scalar, Vector, Vector]:
    q0, q1, own, linear = splat(0), splat(0), splat(0), np.float32(0)
    for at in range(items.offsets[item], items.offsets[item + 1]):
        slot, x = items.columns[at], items.values[at]
        v0, v1 = x * load(table, slot * _STRIDE), x * load(table, slot * _STRIDE + LANES)
        q0, q1, own = q0 + v0, q1 + v1, own + v0 * v0 + v1 * v1
        linear += x * table[slot, DIM + WEIGHT]
    return linear + total(q0 * (p0 + 0.5 * q0) + q1 * (p1 + 0.5 * q1) - 0.5 * own), q0, q1


@inlined
def _step_vector(table: Floats, slot: int, g0: Vector, g1: Vector, rate: Scalar, l2: Scalar) -> None:
    table[slot, DIM + VECTOR_SQUARES] += total(g0 * g0 + g1 * g1) / np.float32(DIM)
    size = rate / np.sqrt(table[slot, DIM + VECTOR_SQUARES])
    v0, v1 = load(table, slot * _STRIDE), load(table, slot * _STRIDE + LANES)
    store(table, slot * _STRIDE, v0 - size * (g0 + l2 * v0))
    store(table, slot * _STRIDE + LANES, v1 - size * (g1 + l2 * v1))


@inlined
def _step_item(
    table: Floats, items: Sparse, item: int, error: Scalar, s0: Vector, s1: Vector, rate: Scalar, l2: Scalar
) -> None:
    for at in range(items.offsets[item], items.offsets[item + 1]):
        slot, x = items.columns[at], items.values[at]
        weight, squares = table[slot, DIM + WEIGHT], table[slot, DIM + WEIGHT_SQUARES]
        stepped = adagrad(weight, squares, error * x + l2 * weight, rate)
        table[slot, DIM + WEIGHT], table[slot, DIM + WEIGHT_SQUARES] = stepped
        g0 = error * x * (s0 - x * load(table, slot * _STRIDE))
        g1 = error * x * (s1 - x * load(table, slot * _STRIDE + LANES))
        _step_vector(table, slot, g0, g1, rate, l2)


@kernel
def train_pass(
    table: Floats,
    users: Sparse,
    items: Sparse,
    takes: Takes,
    first_recent: int,
    draws: Draws,
    rate: Scalar,
    l2: Scalar,
) -> None:
    """A row of `users` starts with the id's slot. Item i, when recent, is slot first_recent + i."""
    slots, values = scratch(np.int64), scratch(np.float32)
    for draw in range(len(draws.places)):
        prefetch(takes.items, draws.places[min(draw + 4, len(draws.places) - 1)])
        user, place, count = draws.users[draw], draws.places[draw], 0
        last = min(users.offsets[user + 1], users.offsets[user] + SCRATCH - RECENT_ITEMS)
        for at in range(users.offsets[user] + draws.anonymous[draw], last):
            slots[count], values[count] = users.columns[at], users.values[at]
            count += 1
        first = max(takes.offsets[user], place - RECENT_ITEMS)
        share = np.float32(1 / np.sqrt(max(place - first, 1)))
        for at in range(first, place):
            slots[count], values[count] = first_recent + takes.items[at], share
            count += 1
        p0, p1, g0, g1 = splat(0), splat(0), splat(0), splat(0)
        for at in range(count):
            p0 += values[at] * load(table, slots[at] * _STRIDE)
            p1 += values[at] * load(table, slots[at] * _STRIDE + LANES)

        for target in range(min(TARGETS, takes.offsets[user + 1] - place)):
            liked, other = takes.items[place + target], draws.negatives[draw, target]
            if liked == other:
                continue
            high, a0, a1 = _item_score(table, items, liked, p0, p1)
            low, b0, b1 = _item_score(table, items, other, p0, p1)
            error = residual(high - low, np.float32(1))
            _step_item(table, items, liked, error, p0 + a0, p1 + a1, rate, l2)
            _step_item(table, items, other, -error, p0 + b0, p1 + b1, rate, l2)
            g0, g1 = g0 + error * (a0 - b0), g1 + error * (a1 - b1)
        for at in range(count):
            _step_vector(table, slots[at], values[at] * g0, values[at] * g1, rate, l2)
