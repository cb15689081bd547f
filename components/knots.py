"""The slots of a numeric feature.

A number falls between two knots and is shared between their slots by nearness. Hard bins would need
many more slots for the same detail, and each slot is one more weight to overfit.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse

from nightrank.arrays import Array, Floats, Ints, Offsets, blocks, kernel
from nightrank.components.kernels.vector import LANES, load, load_first, maximum, minimum, padded, scratch, store
from nightrank.components.scoring.rows import MISSING

MAX_KNOTS = 16
_ROWS_IN_CACHE = 4096
_LOWEST = MISSING / np.float32(10)


class Knots(NamedTuple):
    """A row for each gap between two knots, and a column for each feature."""

    lows: Floats
    slopes: Floats
    """One over the gap's width; zero where a feature has fewer gaps."""

    @classmethod
    def of(cls, features: list[list[float]]) -> "Knots":
        lows, slopes = np.zeros((2, max(map(len, features), default=1) - 1, len(features)))
        for column, knots in enumerate(features):
            # A little steeper, so that a number on a knot has one slot in spite of rounding.
            lows[: len(knots) - 1, column], slopes[: len(knots) - 1, column] = knots[:-1], (1 + 3e-7) / np.diff(knots)
        return cls(padded(lows), padded(slopes.clip(max=-MISSING)))


def choose_knots(values: Floats, count: int) -> list[float]:
    """Quantiles, closer together in the tails. No single value takes more than one bin's share of the rows."""
    distinct, rows = np.unique(values[np.isfinite(values)].clip(_LOWEST, -MISSING), return_counts=True)
    if len(distinct) > MAX_KNOTS:
        rows = np.minimum(rows, rows.sum() // count)
        levels = np.sin(np.linspace(0.04, np.pi / 2 - 0.04, count)) ** 2
        distinct = np.unique(distinct[np.searchsorted(np.cumsum(rows), rows.sum() * levels)])
    return distinct.tolist() or [0.0]


def with_number_slots(
    named: Sequence[scipy.sparse.csr_array], dense: Floats, knots: Knots, starts: Ints, bias: bool
) -> tuple[Floats, Ints, Offsets]:
    """Rows of the numbers' slots, less those of no weight, then the bias and the `named` features' slots.

    `starts` has the first slot of each number, then of each of `named`.
    """
    numbers, ends = len(starts) - len(named), np.zeros(len(dense), np.int64)
    for field in named:
        ends += np.diff(field.indptr)
    size = len(dense) * (2 * numbers + bias) + ends.sum() + 1
    weights, slots, offsets = np.empty(size, np.float32), np.empty(size, np.int32), np.empty(len(dense) + 1, np.int64)
    _fill(dense, knots, starts[:numbers], bias, ends, weights, slots, offsets)
    for block in blocks(len(dense), _ROWS_IN_CACHE):
        for field, first in zip(named, starts[numbers:], strict=True):
            _append(field.indptr[block.start :], field.indices, field.data, first, ends[block], weights, slots)
    return weights[: offsets[-1]], slots[: offsets[-1]], offsets


@kernel
def bound(numbers: Floats, columns: Ints, dense: Floats) -> None:
    """Copy these columns, with MISSING for what is not finite, and all else above it."""
    for row in range(len(numbers)):
        for at in range(len(columns)):
            value = numbers[row, np.uint32(columns[at])]
            dense[row, at] = min(max(value, _LOWEST), -MISSING) if np.isfinite(value) else MISSING


@kernel
def _fill(
    dense: Floats,
    knots: Knots,
    starts: Ints,
    bias: bool,
    ends: Offsets,
    weights: Floats,
    slots: Ints,
    offsets: Array,
) -> None:
    """`ends` holds how much room to leave in each row, and is left holding where that room starts."""
    lows, slopes = knots
    zero, one, end, places = np.float32(0), np.float32(1), np.uint64(0), scratch(np.float32)
    for row in range(len(dense)):
        offsets[row] = end
        for first in range(0, len(starts), LANES):
            count = min(LANES, len(starts) - first)
            values = load_first(dense, row * dense.shape[1] + first, count)
            # A number's place among its feature's slots: 0 if it is missing, else 1 and the gaps that it has passed.
            place = minimum(values - MISSING, 1)
            for gap in range(first, lows.size, lows.shape[1]):
                place += minimum(maximum((values - load(lows, gap)) * load(slopes, gap), 0), 1)
            store(places, 0, place)
            for at in range(count):
                whole = np.int32(places[at])
                share, slot = places[at] - np.float32(whole), starts[np.uint64(first + at)] + whole
                slots[end], weights[end] = slot, one - share
                slots[end + np.uint64(1)], weights[end + np.uint64(1)] = slot + 1, share
                end += np.uint64(1) + np.uint64(share != zero)
        slots[end], weights[end] = 0, one
        end += np.uint64(bias)
        ends[row], end = end, end + np.uint64(ends[row])
    offsets[-1] = end


@kernel
def _append(
    offsets: Array, codes: Array, values: Floats, first: int, ends: Offsets, weights: Floats, slots: Ints
) -> None:
    for row in range(len(ends)):
        end = np.uint64(ends[row])
        for at in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            slots[end], weights[end] = first + codes[at], values[at]
            end += np.uint64(1)
        ends[row] = end
