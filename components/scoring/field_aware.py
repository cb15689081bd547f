"""FFM's pairs, Σ_{i<j} ⟨v_{i,field(j)}, v_{j,field(i)}⟩xᵢxⱼ.

With S[f, g] = Σ_{i in f} v_{i,g}xᵢ, that is ½ Σ ⟨S[f, g], S[g, f]⟩ less each slot's pairing with itself.
Between a user and an item it is one inner product, of width k · user fields · item fields.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse

from nightrank.arrays import Array, Floats, Ints, Scalar, inlined, kernel, owners_of
from nightrank.components.kernels.vector import LANES, aligned_zeros, load, padded, splat, store, total, whole_vectors
from nightrank.components.scoring.quadratic import Products
from nightrank.components.scoring.slots import SlotTerm
from nightrank.components.scoring.term import transposed

QUAD = 4
"""Vectors are padded to multiples of this, so that S is transposed 16 bytes at a time."""


class FieldSums(NamedTuple):
    """Room for S and its transpose, each seen as floats and as quads."""

    field_of_slot: Ints
    quads: int
    sums: Floats
    turned: Floats
    sum_quads: Array
    turned_quads: Array

    @classmethod
    def of(cls, field_of_slot: Ints, dim: int) -> "FieldSums":
        fields, quads = int(field_of_slot[-1]) + 1, -(-dim // QUAD)
        sums, turned = (aligned_zeros(fields, whole_vectors(fields * quads * QUAD)) for _ in range(2))
        return cls(field_of_slot, quads, sums, turned, sums.view(np.complex128), turned.view(np.complex128))


@dataclass(frozen=True)
class FieldAware(SlotTerm, Products):
    side_fields: Ints
    vectors: Floats
    """By slot, then by the other slot's field."""

    @property
    def parameters(self) -> int:
        return self.vectors.size

    @cached_property
    def _table(self) -> Floats:
        whole_quads = np.pad(self.vectors, ((0, 0), (0, 0), (0, -self.vectors.shape[2] % QUAD)))
        return padded(whole_quads.reshape(len(self.vectors), -1))

    def score(self, rows: scipy.sparse.csr_array) -> Floats:
        scores, room = np.empty(rows.shape[0], np.float32), FieldSums.of(self.field_of_slot, self.vectors.shape[2])
        _score(self._table, room, rows.indptr, rows.indices, rows.data, scores)
        return scores

    def user_block(self, users: Array) -> Array:
        return transposed(self._facing(users, 0))

    def item_tile(self, items: Array) -> Array:
        return self._facing(items, 1)

    def _facing(self, parts: Array, side: int) -> Floats:
        """Each row's own pairs, then its sums towards the other side, by user field and then item field."""
        rows, bounds = self.unpacked(parts), self.side_fields
        own, other = (slice(bounds[at], bounds[at + 1]) for at in (side, 1 - side))
        sums = np.zeros((len(parts), own.stop - own.start, other.stop - other.start, self.vectors.shape[2]), np.float32)
        places = owners_of(rows.indptr), self.field_of_slot[rows.indices] - own.start
        np.add.at(sums, places, rows.data[:, None, None] * self.vectors[rows.indices, other])
        return np.column_stack([self.score(rows), (sums.swapaxes(1, 2) if side else sums).reshape(len(parts), -1)])


@inlined
def field_pairs(table: Floats, room: FieldSums, slots: Array, values: Floats) -> Scalar:
    """One row's score. Leaves in `room.turned[f]` what a slot of field f is multiplied with."""
    field_of_slot, quads, sums, turned, sum_quads, turned_quads = room
    fields, width = sums.shape
    for lane in range(0, sums.size, LANES):
        store(sums, lane, 0)
    own = np.float32(0)
    for at in range(len(slots)):
        slot, x = slots[at], values[at]
        field = field_of_slot[slot]
        for lane in range(0, width, LANES):
            to = field * width + lane
            store(sums, to, load(sums, to) + x * load(table, slot * table.shape[1] + lane))
        for v in table[slot, field * quads * QUAD : (field + 1) * quads * QUAD]:
            own += x * x * v * v
    for first in range(0, fields, 8):
        for other in range(fields):
            for quad in range(quads):
                for field in range(first, min(first + 8, fields)):
                    to, source = np.uint32(other * quads + quad), np.uint32(field * quads + quad)
                    turned_quads[np.uint32(field), to] = sum_quads[np.uint32(other), source]
    products = splat(0)
    for lane in range(0, sums.size, LANES):
        products += load(sums, lane) * load(turned, lane)
    return np.float32(0.5) * (total(products) - own)


@kernel
def _score(table: Floats, room: FieldSums, offsets: Ints, slots: Ints, values: Floats, scores: Floats) -> None:
    for row in range(len(scores)):
        start, stop = offsets[row], offsets[row + 1]
        scores[row] = field_pairs(table, room, slots[start:stop], values[start:stop])
