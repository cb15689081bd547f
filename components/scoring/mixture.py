"""MLR's score: the logit of Σ_r softmax(gates)_r · sigmoid(expert_r).

Gates and experts are sums of a user part and an item part, so across a catalogue their exponentials
factor, and none is taken for a pair.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nightrank.arrays import Array, Floats, Ints, kernel
from nightrank.components.kernels.top_n import BLOCK
from nightrank.components.kernels.vector import (
    LANES,
    exp,
    largest,
    load,
    log,
    maximum,
    padded,
    scratch,
    splat,
    store,
    total,
)
from nightrank.components.scoring.rows import Encoded, Side
from nightrank.components.scoring.term import Term, pool, transposed

_BOUND = 25.0
"""On each side's exponents, so that the product of two stays within float32."""


@dataclass(frozen=True)
class Mixture(Term):
    gates: Floats
    experts: Floats
    """Each has a row for a slot and a column for a region."""

    @property
    def parameters(self) -> int:
        return self.gates.size + self.experts.size

    @cached_property
    def _tables(self) -> tuple[Floats, Floats, Floats]:
        nothing = np.zeros(len(self.gates), np.float32)
        return padded(np.hstack([padded(self.gates), self.experts])), nothing, nothing

    def parts(self, side: Side, rows: Encoded) -> Array:
        return pool(rows, *self._tables)

    def pair_logits(self, users: Array, items: Array, pairs: Encoded, user_rows: Ints, item_rows: Ints) -> Floats:
        logits = np.empty(len(pairs), np.float32)
        closed = closed_gates(self.gates.shape[1])
        _pair_logits(users, items, self.parts(Side.PAIR, pairs), user_rows, item_rows, closed, logits)
        return logits

    def user_block(self, users: Array) -> Array:
        return transposed(self.item_tile(users))

    def item_tile(self, items: Array) -> Array:
        """exp(gates), then exp(-experts)."""
        regions, width = self.gates.shape[1], items.shape[1] // 2
        gates, experts = items[:, :regions], items[:, width : width + regions]
        exponents = np.hstack([gates - gates.max(axis=1, keepdims=True), -experts])
        return np.asarray(np.exp(exponents.clip(-_BOUND, _BOUND)))

    def add_tile(self, users: Array, items: Array, weight: float, tile: Floats) -> None:
        _add_tile(users, items, weight, tile)


def closed_gates(regions: int) -> Floats:
    """Added to the gates, it shuts the lanes that hold no region."""
    return padded(np.zeros((1, regions)), fill=-1e4)[0]  # type: ignore[no-any-return]


@kernel
def _pair_logits(
    users: Floats,
    items: Floats,
    pairs: Floats,
    user_rows: Ints,
    item_rows: Ints,
    closed: Floats,
    logits: Floats,
) -> None:
    width, stride = len(closed), users.shape[1]
    summed = scratch(np.float32)
    for row in range(len(logits)):
        user, item, pair = user_rows[row] * stride, item_rows[row] * stride, row * stride
        for lane in range(0, 2 * width, LANES):
            store(summed, lane, load(users, user + lane) + load(items, item + lane) + load(pairs, pair + lane))
        peaks, yes, no = splat(-np.inf), splat(0), splat(0)
        for lane in range(0, width, LANES):
            peaks = maximum(peaks, load(summed, lane) + load(closed, lane))
        peak = largest(peaks)
        for lane in range(0, width, LANES):
            odds_against = exp(0 - load(summed, width + lane))
            share = exp(load(summed, lane) + load(closed, lane) - peak) / (1 + odds_against)
            yes += share
            no += share * odds_against
        logits[row] = np.log(total(yes) / total(no))


@kernel
def _add_tile(users: Floats, items: Floats, weight: float, tile: Floats) -> None:
    regions = len(users) // 2
    for item in range(len(items)):
        for lane in range(0, BLOCK, LANES):
            yes, no = splat(1e-37), splat(1e-37)
            for region in range(regions):
                gate = load(users, region * BLOCK + lane) * items[item, region]
                odds_against = load(users, (regions + region) * BLOCK + lane) * items[item, regions + region]
                share = gate / (1 + odds_against)
                yes += share
                no += share * odds_against
            at = item * BLOCK + lane
            store(tile, at, load(tile, at) + weight * log(yes / no))
