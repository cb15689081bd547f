"""Encoded rows, kept as a user part, an item part and a pair part and never joined whole."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import scipy.sparse

from nightrank.arrays import Array, Floats, Ints

MISSING = np.float32(-1e30)
"""What trees see for a missing number: less than any other."""


class Side(IntEnum):
    USER = 0
    ITEM = 1
    PAIR = 2


@dataclass(frozen=True)
class Encoded:
    sparse: scipy.sparse.csr_array
    """Active slots and their values. All sides share one numbering of slots."""
    dense: Floats
    """Raw numbers, for trees."""

    def __len__(self) -> int:
        return len(self.dense)

    def take(self, rows: Array | slice) -> "Encoded":
        return Encoded(self.sparse[rows], self.dense[rows])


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

    def take(self, rows: Array | slice) -> "Rows":
        """These rows, with only the users and items that they mention."""
        users, user_rows = np.unique(self.user_rows[rows], return_inverse=True)
        items, item_rows = np.unique(self.item_rows[rows], return_inverse=True)
        sides = self.users.take(users), self.items.take(items), self.pairs.take(rows)
        return Rows(*sides, user_rows.astype(np.int32), item_rows.astype(np.int32), self.labels[rows])

    def slot_sums(self, weights: Array) -> Array:
        """Σ weight·x over the rows, for each slot."""
        users = np.bincount(self.user_rows, weights, len(self.users))
        items = np.bincount(self.item_rows, weights, len(self.items))
        sides = zip((users, items, weights), self.sides, strict=True)
        return np.asarray(sum(each.astype(np.float32) @ side.sparse for each, side in sides))

    def joined(self, rows: Array | slice) -> Floats:
        """The dense columns of these rows: the user's, then the item's, then the pair's."""
        users, items = self.users.dense[self.user_rows[rows]], self.items.dense[self.item_rows[rows]]
        return np.hstack([users, items, self.pairs.dense[rows]])
