"""Σ w_h(i,j)·xᵢxⱼ over the pairs of slots whose fields are crossed, with hashed weights."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
import scipy.sparse

from nightrank.arrays import Array, Flags, Floats, Ints, allocating_kernel, inlined, kernel
from nightrank.components.scoring.slots import SlotTerm


class Crossing(NamedTuple):
    field_of_slot: Ints
    slot_keys: Array
    crossed: Flags
    """For each two fields, whether their slots pair up."""
    size: int
    """Of the table of weights: a power of two."""


@dataclass(frozen=True)
class Crosses(SlotTerm):
    tile_items: ClassVar[int] = 32768

    slot_keys: Array
    crossed: Flags
    weights: Floats

    @property
    def parameters(self) -> int:
        return int(np.count_nonzero(self.weights))

    @cached_property
    def _crossing(self) -> Crossing:
        return Crossing(self.field_of_slot, self.slot_keys, self.crossed, len(self.weights))

    def score(self, rows: scipy.sparse.csr_array) -> Floats:
        return _score(self._crossing, self.weights, rows.indptr, rows.indices, rows.data)

    def user_block(self, users: Array) -> tuple[Floats, scipy.sparse.csr_array]:
        rows = self.unpacked(users)
        return self.score(rows), rows

    def item_tile(self, items: Array) -> tuple[Floats, Ints, scipy.sparse.csr_array]:
        rows = self.unpacked(items)
        slots = np.unique(rows.indices)
        return self.score(rows), slots, rows[:, slots]

    def add_tile(
        self,
        users: tuple[Floats, scipy.sparse.csr_array],
        items: tuple[Floats, Ints, scipy.sparse.csr_array],
        weight: float,
        tile: Floats,
    ) -> None:
        """Each slot that the items use is weighed once for each user. The rest is a sparse product."""
        (user_own, rows), (item_own, slots, item_rows) = users, items
        by_slot = np.zeros((len(slots), len(user_own)), np.float32)
        _weigh(self._crossing, self.weights, rows.indptr, rows.indices, rows.data, slots, by_slot)
        tile[: len(item_own), : len(user_own)] += weight * (item_rows @ by_slot + item_own[:, None] + user_own)


@inlined
def cross_row(crossing: Crossing, slots: Array, values: Floats, places: Array, products: Floats) -> int:
    """Write the row's crosses as places in the table and their values. Returns how many there are."""
    count = np.uint64(0)
    for first in range(len(slots)):
        key, crossed = crossing.slot_keys[slots[first]], crossing.crossed[crossing.field_of_slot[slots[first]]]
        if not crossed[-1]:
            continue
        for second in range(first):
            slot = np.uint32(slots[second])
            places[count] = _place(key, crossing.slot_keys[slot], crossing.size)
            products[count] = values[first] * values[second]
            count += np.uint64(crossed[np.uint32(crossing.field_of_slot[slot])])
    return np.int64(count)  # type: ignore[return-value]


def crossed_fields(fields: int, pairs: Array) -> Flags:
    """A symmetric matrix, with one more column that says whether the field is crossed at all."""
    crossed = np.zeros((fields, fields + 1), bool)
    crossed[pairs[:, 0], pairs[:, 1]] = crossed[pairs[:, 1], pairs[:, 0]] = crossed[pairs.ravel(), -1] = True
    return crossed


@inlined
def _place(first: int, second: int, size: int) -> np.uint64:
    return np.uint64(first + second) & np.uint64(size - 1)


@allocating_kernel
def _score(crossing: Crossing, weights: Floats, offsets: Ints, slots: Ints, values: Floats) -> Floats:
    scores, longest = np.zeros(len(offsets) - 1, np.float32), np.int64(np.diff(offsets).max())
    places, products = np.empty(longest**2 // 2 + 1, np.uint32), np.empty(longest**2 // 2 + 1, np.float32)
    for row in range(len(scores)):
        start, stop, score = offsets[row], offsets[row + 1], 0.0
        for at in range(cross_row(crossing, slots[start:stop], values[start:stop], places, products)):
            score += weights[places[at]] * products[at]
        scores[row] = score
    return scores


@kernel
def _weigh(
    crossing: Crossing, weights: Floats, offsets: Ints, slots: Ints, values: Floats, others: Ints, by_slot: Floats
) -> None:
    field_of_slot, keys, crossed, size = crossing
    for place, other in enumerate(others):
        wanted = crossed[field_of_slot[other]]
        for user in range(by_slot.shape[1] if wanted[-1] else 0):
            for at in range(offsets[user], offsets[user + 1]):
                if wanted[field_of_slot[slots[at]]]:
                    by_slot[place, user] += values[at] * weights[_place(keys[other], keys[slots[at]], size)]
