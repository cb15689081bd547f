"""Encoded rows, kept as a user part, an item part and a pair part and never joined whole."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property, partial

import numpy as np
import scipy.sparse

from nightrank.arrays import Array, Floats, Ints, distinct_codes, kernel

MISSING = np.float32(-1e30)
"""What trees see for a missing number: less than any other."""


class Side(IntEnum):
    USER = 0
    ITEM = 1
    PAIR = 2


@dataclass(frozen=True)
class Encoded:
    dense: Floats
    """Raw numbers, for trees."""
    make_sparse: Callable[[], scipy.sparse.csr_array]
    """Slots take far more time and memory than numbers, and trees never ask for them."""

    @classmethod
    def of(cls, sparse: scipy.sparse.csr_array, dense: Floats) -> "Encoded":
        return cls(dense, partial(sparse.tocsr, copy=False))

    @classmethod
    def empty(cls, rows: int, slots: int) -> "Encoded":
        return cls.of(scipy.sparse.csr_array((rows, slots), dtype=np.float32), np.empty((rows, 0), np.float32))

    @cached_property
    def sparse(self) -> scipy.sparse.csr_array:
        """Active slots and their values. All sides share one numbering of slots."""
        return self.make_sparse()

    def __len__(self) -> int:
        return len(self.dense)

    def take(self, rows: Array | slice) -> "Encoded":
        return Encoded(self.dense[rows], partial(self._sparse_rows, rows))

    def _sparse_rows(self, rows: Array | slice) -> scipy.sparse.csr_array:
        return self.sparse[rows]


@dataclass(frozen=True)
class Rows:
    users: Encoded
    items: Encoded
    pairs: Encoded
    """One for each row."""
    user_rows: Ints
    item_rows: Ints
    labels: Array

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def sides(self) -> tuple[Encoded, Encoded, Encoded]:
        return self.users, self.items, self.pairs

    def subset(self, rows: Array | slice) -> "Rows":
        """These rows, sharing all the users and items."""
        return Rows(
            self.users, self.items, self.pairs.take(rows), self.user_rows[rows], self.item_rows[rows], self.labels[rows]
        )

    def take(self, rows: Array | slice) -> "Rows":
        """These rows, with only the users and items that they mention."""
        (users, user_rows), (items, item_rows) = map(distinct_codes, (self.user_rows[rows], self.item_rows[rows]))
        sides = self.users.take(users), self.items.take(items), self.pairs.take(rows)
        return Rows(*sides, user_rows, item_rows, self.labels[rows])

    def slot_sums(self, weights: Array) -> Array:
        """Σ weight·x over the rows, for each slot."""
        users = np.bincount(self.user_rows, weights, len(self.users))
        items = np.bincount(self.item_rows, weights, len(self.items))
        sides = zip((users, items, weights), self.sides, strict=True)
        return np.asarray(sum(each.astype(np.float32) @ side.sparse for each, side in sides))

    def joined(self, rows: Array | slice) -> Floats:
        """The dense columns of these rows: the user's, then the item's, then the pair's."""
        pairs, widths = self.pairs.dense[rows], [side.dense.shape[1] for side in self.sides]
        joined = np.empty((len(pairs), sum(widths)), np.float32)
        joined[:, widths[0] + widths[1] :] = pairs
        _place(self.users.dense, self.user_rows[rows].copy(), joined, 0)
        _place(self.items.dense, self.item_rows[rows].copy(), joined, widths[0])
        return joined


@kernel
def _place(source: Floats, rows: Ints, target: Floats, first: int) -> None:
    for row in range(len(rows)):
        values, places = source[rows[row]], target[row, first:]
        for at in range(len(values)):
            places[at] = values[at]
