"""Products of two sparse matrices, a row at a time, for when only a few cells of each row are wanted."""

from typing import NamedTuple

import numpy as np
import scipy.sparse

from nightrank.arrays import Array, Floats, Ints, Offsets, allocating_kernel, kernel
from nightrank.components.kernels.top_n import Allowed, Lists, offer


class Sparse(NamedTuple):
    """Compressed rows. A column may appear more than once in a row."""

    offsets: Offsets
    columns: Ints
    values: Floats

    @classmethod
    def of(cls, matrix: scipy.sparse.sparray) -> "Sparse":
        rows = matrix.tocsr()
        return cls(rows.indptr.astype(np.int64), rows.indices.astype(np.int32), rows.data.astype(np.float32))

    @classmethod
    def identity(cls, size: int) -> "Sparse":
        return cls(np.arange(size + 1), np.arange(size, dtype=np.int32), np.ones(size, np.float32))


def offer_product(lists: Lists, allowed: Allowed, left: Sparse, right: Sparse) -> None:
    """Offer each row the columns in which left @ right is positive."""
    size = len(allowed.eligible)
    room = np.zeros(size, np.float32), np.full(size, -1, np.int32), np.empty(size + 1, np.uint32)
    _offer_product(lists, allowed, left, right, *room)


@kernel
def _offer_product(
    lists: Lists, allowed: Allowed, left: Sparse, right: Sparse, sums: Floats, seen_in: Ints, touched: Array
) -> None:
    items, scores = lists
    for row in range(len(items)):
        count = 0
        for at in range(left.offsets[row], left.offsets[row + 1]):
            middle, weight = left.columns[at], left.values[at]
            for to in range(np.uint64(right.offsets[middle]), np.uint64(right.offsets[middle + 1])):
                column = np.uint32(right.columns[to])
                touched[count] = column
                count += seen_in[column] != row
                seen_in[column] = row
                sums[column] += weight * right.values[to]
        for column in touched[:count]:
            if sums[column] > 0 and sums[column] >= scores[row, -1]:
                offer(items, scores, allowed, row, np.int32(column), sums[column])
            sums[column] = 0


@allocating_kernel
def sample_product(left: Sparse, right: Sparse, width: int, read: Sparse, offsets: Offsets, wanted: Ints) -> Floats:
    """The cells of left @ right @ read.T at each row's own run of `wanted` columns."""
    cells = np.zeros(len(wanted), np.float32)
    sums = np.zeros(width, np.float32)
    for row in range(len(offsets) - 1):
        if offsets[row] == offsets[row + 1]:
            continue
        for at in range(left.offsets[row], left.offsets[row + 1]):
            middle, weight = left.columns[at], left.values[at]
            for to in range(np.uint64(right.offsets[middle]), np.uint64(right.offsets[middle + 1])):
                sums[np.uint32(right.columns[to])] += weight * right.values[to]
        for cell in range(offsets[row], offsets[row + 1]):
            for at in range(np.uint64(read.offsets[wanted[cell]]), np.uint64(read.offsets[wanted[cell] + 1])):
                cells[cell] += read.values[at] * sums[np.uint32(read.columns[at])]
        for at in range(left.offsets[row], left.offsets[row + 1]):
            middle = left.columns[at]
            for to in range(np.uint64(right.offsets[middle]), np.uint64(right.offsets[middle + 1])):
                sums[np.uint32(right.columns[to])] = 0
    return cells
