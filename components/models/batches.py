"""Training rows in the order of an epoch, joined from their three sides a batch at a time."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from nightrank.arrays import Array, Floats, Ints, Offsets, blocks, inlined, kernel
from nightrank.components.kernels.vector import (
    LANES,
    Vector,
    first_lanes,
    load_first,
    prefetch,
    store,
)
from nightrank.components.models.learner import Lesson

_BATCH_SLOTS = 1 << 17
AHEAD = 48
_RECENCY = 0.5
_ROWS_A_DRAW = 4
_LAST_PACE_IN_A_LOG = 0.5
"""A log's newest rows come last, and must still count."""


class Batch(NamedTuple):
    """Offsets and slots are unsigned, which spares kernels the test for a negative index."""

    offsets: Array
    slots: Array
    values: Floats
    labels: Floats
    rows: Offsets
    """Their numbers in the training set."""
    pace: float
    """Scales the learning rates. It falls through each epoch, so the last rows leave little noise."""
    ratings: bool
    field_of_slot: Ints


def shuffled_batches(lesson: Lesson, rng: np.random.Generator, size: int | None = None) -> Iterator[Batch]:
    """One epoch. Newer rows tend to come later, so they have the last word."""
    rows, recency = len(lesson.train), _RECENCY * lesson.by_time
    # Of very many rows a few neighbours stay together, which spares most of the cache misses.
    together = int(np.clip(rows // 100_000, 1, 8))
    runs = np.empty(-(-rows // together), np.int64)
    _draw_order(rng.random(len(runs), np.float32), recency, np.zeros(len(runs) // _ROWS_A_DRAW + 2, np.int32), runs)
    order = (runs[:, None] * together + np.arange(together)).ravel()
    order = order[order < rows]
    for batch in batches_in(order, lesson, size):
        # Now and then a value is hidden, so that the slots for unseen values are trained too.
        slots, count = batch.slots, int(batch.offsets[-1])
        hidden = rng.integers(count, size=count // 200)
        slots[hidden] = lesson.field_starts[lesson.field_of_slot[slots[hidden]]]
        yield batch


def batches_in(order: Offsets, lesson: Lesson, size: int | None = None) -> Iterator[Batch]:
    """These rows, joined from the three sides a batch at a time so that they stay in the cache."""
    train = lesson.train
    sides = tuple(
        (side.sparse.indptr.astype(np.int64), side.sparse.indices.astype(np.int32, copy=False), side.sparse.data)
        for side in train.sides
    )
    longest = sum(int(np.diff(offsets).max()) for offsets, _, _ in sides)
    size = size or max(1, min(_BATCH_SLOTS // longest, len(train) // 32))
    slots, values = np.zeros(size * longest + AHEAD, np.uint32), np.zeros(size * longest + AHEAD, np.float32)
    fall = 1 - _LAST_PACE_IN_A_LOG * lesson.by_time
    for block in blocks(len(order), size):
        rows = order[block]
        offsets = np.zeros(len(rows) + 1, np.uint64)
        _gather(sides, np.column_stack([train.user_rows[rows], train.item_rows[rows], rows]), offsets, slots, values)
        labels = train.labels[rows].astype(np.float32)
        yield Batch(
            offsets,
            slots,
            values,
            labels,
            rows,
            1 - fall * block.start / len(order),
            lesson.ratings,
            lesson.field_of_slot,
        )


@inlined
def fetch_ahead(table: Floats, slots: Array, at: int) -> None:
    """Ask for the ends of a row that will be needed soon. A batch's slots run on far enough for this."""
    row = slots[at + np.uint64(AHEAD)] * table.shape[1]
    prefetch(table, row)
    prefetch(table, row + table.shape[1] - 1)


@inlined
def span(batch: Batch, row: int) -> tuple[Any, Any]:
    return np.int64(batch.offsets[row]), np.int64(batch.offsets[row + 1])


@inlined
def values_from(batch: Batch, first: int, stop: int) -> tuple[Vector, Vector]:
    """Kernels update a row's scalars 16 slots at a time: their values, and ones, with zeros beyond the row's end."""
    return load_first(batch.values, first, stop - first), first_lanes(1, stop - first)


@kernel
def _draw_order(draws: Floats, recency: float, starts: Ints, order: Offsets) -> None:
    """A counting sort by each row's draw, plus `recency` times its place in the rows."""
    scale, drift = (len(starts) - 1) / (1 + recency), recency / len(draws)
    for row in range(len(draws)):
        starts[int((draws[row] + drift * row) * scale) + 1] += 1
    for bucket in range(1, len(starts)):
        starts[bucket] += starts[bucket - 1]
    for row in range(len(draws)):
        bucket = int((draws[row] + drift * row) * scale)
        order[starts[bucket]] = row
        starts[bucket] += 1


@kernel
def _gather(
    sides: tuple[tuple[Offsets, Ints, Floats], ...],
    rows: Offsets,
    offsets: Array,
    slots: Array,
    values: Floats,
) -> None:
    end = 0
    for row in range(len(rows)):
        for side in range(len(sides)):
            starts, side_slots, side_values = sides[side]
            prefetch(starts, rows[min(row + 16, len(rows) - 1), side])
            soon = rows[min(row + 8, len(rows) - 1), side]
            for at in range(starts[soon], starts[soon + 1] + LANES - 1, LANES):
                prefetch(side_slots, at)
                prefetch(side_values, at)
            first = starts[rows[row, side]]
            count = starts[rows[row, side] + 1] - first
            for at in range(0, count, LANES):
                store(slots, end + at, load_first(side_slots, first + at, count - at))
                store(values, end + at, load_first(side_values, first + at, count - at))
            end += count
        offsets[row + 1] = end
