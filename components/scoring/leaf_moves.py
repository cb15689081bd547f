"""Trees on given pairs, 512 pairs at a time.

Every pair starts at a word's first leaf. The splits are taken from the top down, and each moves the
pairs that stand at its first leaf and go right to the first leaf of its right half. That is a few
instructions on 64 bytes, with no branch and no table.
"""

from typing import NamedTuple

import numpy as np

from nightrank.arrays import Array, Floats, Ints, Offsets, kernel
from nightrank.components.kernels.vector import aligned_zeros, load, move_bytes, prefetch, splat, store

WORD = 64
_PAIRS = 512
Bins = tuple[Array, Array, Array]
"""Of the users, the items and the pairs."""


class Moves(NamedTuple):
    offsets: Offsets
    """Where each word's moves start."""
    columns: Array
    details: Array
    """A row for each move: from which leaf, to which leaf, the first bin that moves, and how many more do."""

    @classmethod
    def of(cls, words: int, split_words: Ints, columns: Ints, bins: Array, masks: Array) -> "Moves":
        right, left = ~masks.T
        both = left | right
        first, size = np.bitwise_count((both - np.uint64(1)) & ~both), np.bitwise_count(both)
        # Where a split's left half lies in an earlier word, the pairs that go left leave this one.
        leaving = left == 0
        target = np.where(leaving, WORD, first + np.bitwise_count(left))
        details = np.column_stack([first, target, np.where(leaving, 0, bins), np.where(leaving, bins - 1, 255 - bins)])
        order = np.lexsort((target != WORD, WORD - size, first, split_words))
        offsets = np.searchsorted(split_words[order], np.arange(words + 1))
        return cls(offsets, columns[order].astype(np.uint32), details[order].astype(np.uint8))


def sum_leaves(moves: Moves, bins: Bins, user_rows: Ints, item_rows: Ints, values: Floats) -> Floats:
    """For each pair, the sum over the words of its leaf's value."""
    sums = np.zeros(len(user_rows) + _PAIRS, np.float32)
    values = np.pad(values, ((0, -len(values) % 4), (0, 0)))
    leaves = aligned_zeros(len(values), _PAIRS, np.uint8)
    _sum_leaves(moves, bins, user_rows, item_rows, _room(bins), leaves, values, sums)
    return sums[: len(user_rows)]


def find_leaves(moves: Moves, bins: Bins, user_rows: Ints, item_rows: Ints) -> Array:
    leaves = np.empty((len(moves.offsets) - 1, len(user_rows) + _PAIRS), np.uint8)
    _find_leaves(moves, bins, user_rows, item_rows, 0, len(user_rows), _room(bins), leaves)
    return leaves[:, : len(user_rows)]


def _room(bins: Bins) -> Array:
    return aligned_zeros(sum(side.shape[1] for side in bins), _PAIRS, np.uint8)  # type: ignore[no-any-return]


@kernel
def _find_leaves(
    moves: Moves, bins: Bins, user_rows: Ints, item_rows: Ints, start: int, stop: int, keys: Array, leaves: Array
) -> None:
    (users, items, pairs), (offsets, columns, details) = bins, moves
    item_keys, pair_keys = keys[users.shape[1] :], keys[users.shape[1] + items.shape[1] :]
    for first in range(start, stop, _PAIRS):
        for at in range(min(_PAIRS, stop - first)):
            row, soon = np.uint64(first + at), min(first + at + 16, len(item_rows) - 1)
            prefetch(users, user_rows[soon] * users.shape[1])
            prefetch(items, item_rows[soon] * items.shape[1])
            user, item = np.uint32(user_rows[row]), np.uint32(item_rows[row])
            for column in range(users.shape[1]):
                keys[column, at] = users[user, column]
            for column in range(items.shape[1]):
                item_keys[column, at] = items[item, column]
            for column in range(pairs.shape[1]):
                pair_keys[column, at] = pairs[row, column]
        for word in range(len(offsets) - 1):
            p0 = p1 = p2 = p3 = p4 = p5 = p6 = p7 = splat(0)
            for move in range(np.uint64(offsets[word]), np.uint64(offsets[word + 1])):
                old, new, low, more = details[move, 0], details[move, 1], details[move, 2], details[move, 3]
                at = columns[move] * _PAIRS
                p0 = move_bytes(p0, old, new, load(keys, at), low, more)
                p1 = move_bytes(p1, old, new, load(keys, at + 64), low, more)
                p2 = move_bytes(p2, old, new, load(keys, at + 128), low, more)
                p3 = move_bytes(p3, old, new, load(keys, at + 192), low, more)
                p4 = move_bytes(p4, old, new, load(keys, at + 256), low, more)
                p5 = move_bytes(p5, old, new, load(keys, at + 320), low, more)
                p6 = move_bytes(p6, old, new, load(keys, at + 384), low, more)
                p7 = move_bytes(p7, old, new, load(keys, at + 448), low, more)
            for at, places in enumerate((p0, p1, p2, p3, p4, p5, p6, p7)):
                store(leaves, word * leaves.shape[1] + first - start + 64 * at, places)


@kernel
def _sum_leaves(
    moves: Moves, bins: Bins, user_rows: Ints, item_rows: Ints, keys: Array, leaves: Array, values: Floats, sums: Floats
) -> None:
    for first in range(0, len(user_rows), _PAIRS):
        _find_leaves(moves, bins, user_rows, item_rows, first, min(first + _PAIRS, len(user_rows)), keys, leaves)
        these = sums[first : first + _PAIRS]
        for word in range(0, len(values), 4):
            v, found = values[word : word + 4], leaves[word : word + 4]
            for at in range(_PAIRS):
                these[at] += (v[0, found[0, at]] + v[1, found[1, at]]) + (v[2, found[2, at]] + v[3, found[3, at]])
