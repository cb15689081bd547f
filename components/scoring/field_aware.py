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
from nightrank.components.kernels.vector import (
    LANES,
    aligned_zeros,
    gather_quads,
    load,
    padded,
    splat,
    store,
    total,
    whole_vectors,
)
from nightrank.components.scoring.quadratic import Products
from nightrank.components.scoring.slots import SlotTerm
from nightrank.components.scoring.term import transposed

QUAD = 4
"""Vectors are padded to multiples of this, so that S is transposed 16 bytes at a time."""


class FieldSums(NamedTuple):
    """Room for S and its transpose."""

    field_of_slot: Ints
    sums: Floats
    """With one more row, of zeros."""
    turned: Floats
    sources: Array
    """For each quad of `turned`, where it starts in `sums`."""
    own: Floats
    """For each field, ones where a slot's row holds its vector for that same field."""

    @classmethod
    def of(cls, field_of_slot: Ints, dim: int) -> "FieldSums":
        fields, dim = int(field_of_slot[-1]) + 1, dim + -dim % QUAD
        width = whole_vectors(fields * dim)
        field, (other, within) = np.arange(fields)[:, None], np.divmod(np.arange(width), dim)
        sources = np.where(other < fields, other * width + field * dim + within, fields * width)[:, ::QUAD]
        room = aligned_zeros(fields + 1, width), aligned_zeros(fields, width)
        return cls(field_of_slot, *room, sources.astype(np.uint32).ravel(), padded(other == field))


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
    field_of_slot, sums, turned, sources, own = room
    width, alone, products = sums.shape[1], splat(0), splat(0)
    for at in range(len(slots)):
        slot, x = slots[at], values[at]
        for lane in range(0, width, LANES):
            to, vx = field_of_slot[slot] * width + lane, x * load(table, slot * table.shape[1] + lane)
            store(sums, to, load(sums, to) + vx)
            alone += load(own, to) * vx * vx
    for lane in range(0, turned.size, LANES):
        facing = gather_quads(sums, sources, lane // QUAD)
        store(turned, lane, facing)
        products += load(sums, lane) * facing
    for lane in range(0, turned.size, LANES):
        store(sums, lane, 0)
    return np.float32(0.5) * total(products - alone)


@kernel
def _score(table: Floats, room: FieldSums, offsets: Ints, slots: Ints, values: Floats, scores: Floats) -> None:
    for row in range(len(scores)):
        start, stop = offsets[row], offsets[row + 1]
        scores[row] = field_pairs(table, room, slots[start:stop], values[start:stop])
