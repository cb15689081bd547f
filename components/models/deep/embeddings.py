"""Embeddings that are looked up and updated by kernels, so that a step costs only the slots of its batch."""

import numpy as np

from nightrank.arrays import Array, Floats, Ints, Scalar, kernel
from nightrank.components.kernels.vector import LANES, aligned_zeros, load, prefetch, splat, store, total, whole_vectors
from nightrank.components.models.batches import AHEAD, Batch, fetch_ahead
from nightrank.components.models.updates import PENALTY, VECTOR_SQUARES, step_size

_USES = PENALTY + 1


def embed(
    table: Floats, dim: int, fields: slice, field_of_slot: Ints, offsets: Array, slots: Array, values: Floats
) -> Floats:
    """Σ vx for each row and each of `fields`. The table's rows are whole vectors."""
    pooled = np.zeros((len(offsets) - 1, fields.stop - fields.start, whole_vectors(dim)), np.float32)
    _embed(table, field_of_slot, fields.start, offsets, slots, values, pooled)
    return pooled[:, :, :dim]


class SparseAdagrad:
    """Steps the rows of a `vector_table` that a batch used, each once, by its summed gradient."""

    def __init__(self, table: Floats, rate: float) -> None:
        self._table, self._rate = table, rate
        self._sums = aligned_zeros(len(table), table.shape[1] - LANES)

    def step(self, batch: Batch, gradients: Floats) -> None:
        if spare := -gradients.shape[2] % LANES:
            gradients = np.pad(gradients, ((0, 0), (0, 0), (0, spare)))
        _step(self._table, self._sums, batch, np.ascontiguousarray(gradients), np.float32(batch.pace * self._rate))


@kernel
def _embed(
    table: Floats, field_of_slot: Ints, first: int, offsets: Array, slots: Array, values: Floats, pooled: Floats
) -> None:
    rows, fields, width = pooled.shape
    for row in range(rows):
        for at in range(np.int64(offsets[row]), np.int64(offsets[row + 1])):
            prefetch(table, slots[min(at + AHEAD, len(slots) - 1)] * table.shape[1])
            prefetch(field_of_slot, slots[min(at + AHEAD, len(slots) - 1)])
            to = (row * fields + field_of_slot[slots[at]] - first) * width
            for lane in range(0, width, LANES):
                vx = values[at] * load(table, slots[at] * table.shape[1] + lane)
                store(pooled, to + lane, load(pooled, to + lane) + vx)


@kernel
def _step(table: Floats, sums: Floats, batch: Batch, gradients: Floats, rate: Scalar) -> None:
    rows, fields, width = gradients.shape
    for row in range(rows):
        for at in range(batch.offsets[row], batch.offsets[row + 1]):
            fetch_ahead(table, batch.slots, at)
            fetch_ahead(sums, batch.slots, at)
            slot, x = batch.slots[at], batch.values[at]
            table[slot, width + _USES] += np.float32(1)
            source = (row * fields + batch.field_of_slot[slot]) * width
            for lane in range(0, width, LANES):
                store(sums, slot * width + lane, load(sums, slot * width + lane) + x * load(gradients, source + lane))
    for slot in batch.slots[: batch.offsets[rows]]:
        uses = table[slot, width + _USES]
        if uses == 0:
            continue
        penalty = uses * table[slot, width + PENALTY]
        squares, at = splat(0), slot * table.shape[1]
        for lane in range(0, width, LANES):
            gradient = load(sums, slot * width + lane)
            squares += gradient * gradient
        table[slot, width + VECTOR_SQUARES] += total(squares) / np.float32(width)
        size = step_size(table[slot, width + VECTOR_SQUARES], rate, penalty)
        for lane in range(0, width, LANES):
            v = load(table, at + lane)
            store(table, at + lane, v - size * (load(sums, slot * width + lane) + penalty * v))
            store(sums, slot * width + lane, 0)
        table[slot, width + _USES] = 0
