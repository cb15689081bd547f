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
_ROWS_AHEAD = 16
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
    draws, order = rng.random(-(-rows // together), np.float32), np.empty(rows, np.int64)
    _draw_order(draws, recency, together, np.zeros(len(draws) // _ROWS_A_DRAW + 2, np.int32), order)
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
    fall, spans = 1 - _LAST_PACE_IN_A_LOG * lesson.by_time, np.zeros((len(sides), size + _ROWS_AHEAD, 2), np.int64)
    pointers = np.ascontiguousarray(train.user_rows, np.int32), np.ascontiguousarray(train.item_rows, np.int32)
    for block in blocks(len(order), size):
        rows, pace = order[block], 1 - fall * block.start / len(order)
        offsets, labels = np.zeros(len(rows) + 1, np.uint64), np.empty(len(rows), np.float32)
        batch = Batch(offsets, slots, values, labels, rows, pace, lesson.ratings, lesson.field_of_slot)
        _gather(sides, pointers, train.labels, spans, batch)
        yield batch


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
def _draw_order(draws: Floats, recency: float, together: int, starts: Ints, order: Offsets) -> None:
    """A counting sort of runs of rows, by each run's draw plus `recency` times its place among them."""
    scale, drift = (len(starts) - 1) / (1 + recency), recency / len(draws)
    for run in range(len(draws)):
        starts[int((draws[run] + drift * run) * scale) + 1] += min(together, len(order) - run * together)
    for bucket in range(1, len(starts)):
        starts[bucket] += starts[bucket - 1]
    for run in range(len(draws)):
        bucket = int((draws[run] + drift * run) * scale)
        first, count = starts[bucket], min(together, len(order) - run * together)
        starts[bucket] += count
        for at in range(count):
            order[np.uint64(first + at)] = run * together + at


@kernel
def _gather(
    sides: tuple[tuple[Offsets, Ints, Floats], ...],
    pointers: tuple[Ints, Ints],
    labels: Array,
    spans: Offsets,
    batch: Batch,
) -> None:
    """Where each side's part of each row lies is looked up first: those cache misses overlap in a short loop."""
    rows, one = batch.rows, np.uint64(1)
    for at in range(len(rows)):
        batch.labels[at] = labels[np.uint64(rows[at])]
    for side in range(len(sides)):
        starts = sides[side][0]
        for at in range(len(rows)):
            row = np.uint64(rows[at])
            place = np.uint64(pointers[side][row]) if side < len(pointers) else row
            spans[side, at, 0], spans[side, at, 1] = starts[place], starts[place + one]
    end = 0
    for at in range(len(rows)):
        end = _append(sides[0], spans[0], at, batch, end)
        end = _append(sides[1], spans[1], at, batch, end)
        end = _append(sides[2], spans[2], at, batch, end)
        batch.offsets[at + 1] = end


@inlined
def _append(side: tuple[Offsets, Ints, Floats], spans: Offsets, row: int, batch: Batch, end: int) -> int:
    (_, slots, values), at, stop = side, spans[row, 0], spans[row, 1]
    soon = spans[np.uint64(row + _ROWS_AHEAD), 0] - at
    while at < stop:
        prefetch(slots, soon + at)
        prefetch(values, soon + at)
        store(batch.slots, end, load_first(slots, at, stop - at))
        store(batch.values, end, load_first(values, at, stop - at))
        end, at = end + min(LANES, stop - at), at + LANES
    prefetch(slots, soon + stop)
    prefetch(values, soon + stop)
    return end
