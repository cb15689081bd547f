"""What every additive part of a fitted model can do."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

import numpy as np

from nightrank.arrays import Array, Floats, Ints, Offsets, kernel
from nightrank.components.kernels.top_n import BLOCK
from nightrank.components.kernels.vector import LANES, aligned_zeros, load, splat, store
from nightrank.components.scoring.rows import Encoded, Side


class Tiled(ABC):
    """Scores a block of users against a run of items, from a matrix of *parts* for each."""

    tile_items: ClassVar[int] = 2048
    """How many items it best scores at a time."""

    def user_block(self, users: Array) -> Any:
        """Lay out the parts of at most BLOCK users for `add_tile`."""
        return transposed(users)

    def item_tile(self, items: Array) -> Any:
        return items

    @abstractmethod
    def add_tile(self, users: Any, items: Any, weight: float, tile: Floats) -> None:
        """Add weight times the score of item i for user u to tile[i, u]. There are no pair features."""


@dataclass(frozen=True)
class Term(Tiled):
    """A share of the logit. Its fields are arrays, and they are its saved form.

    Users and items are each reduced once to a part. A pair's score needs only the two parts and the
    pair's own features, so nothing is computed twice and the user-by-item table is never built.
    """

    @abstractmethod
    def parts(self, side: Side, rows: Encoded) -> Array:
        """A matrix with a row for each user or item."""

    @abstractmethod
    def pair_logits(self, users: Array, items: Array, pairs: Encoded, user_rows: Ints, item_rows: Ints) -> Floats:
        """The logit of each pair, from the parts that it points to."""

    @property
    @abstractmethod
    def parameters(self) -> int: ...

    def arrays(self) -> dict[str, Array]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> Self:
        return cls(**arrays)


def transposed(users: Array) -> Array:
    """Users across the lanes."""
    block: Array = aligned_zeros(users.shape[1], BLOCK, users.dtype)
    block[:, : len(users)] = users.T
    return block


def pool(rows: Encoded, vectors: Floats, linear: Floats, square: Floats) -> Floats:
    """For each row, Σ x·vector and then, in one more column, Σ x·linear + x²·square."""
    sparse = rows.sparse
    pooled = np.empty((len(rows), vectors.shape[1] + 1), np.float32)
    _pool(sparse.indptr, sparse.indices, sparse.data, vectors, linear, square, pooled)
    return pooled


@kernel
def _pool(
    offsets: Offsets,
    slots: Ints,
    values: Floats,
    vectors: Floats,
    linear: Floats,
    square: Floats,
    pooled: Floats,
) -> None:
    width = vectors.shape[1]
    for row in range(len(pooled)):
        start, stop = np.uint64(offsets[row]), np.uint64(offsets[row + 1])
        for lane in range(0, width, LANES):
            summed = splat(0)
            for at in range(start, stop):
                summed += values[at] * load(vectors, slots[at] * width + lane)
            store(pooled, row * (width + 1) + lane, summed)
        scalar = np.float32(0)
        for at in range(start, stop):
            slot = np.uint32(slots[at])
            scalar += values[at] * (linear[slot] + values[at] * square[slot])
        pooled[row, width] = scalar
