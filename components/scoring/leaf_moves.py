"""Trees on given pairs, 512 pairs at a time.

Every pair starts at a word's first leaf. The splits are taken from the top down, and each moves the
pairs that stand at its first leaf and go right to the first leaf of its right half. That is a few
instructions on 64 bytes, with no branch and no table.
"""

from typing import NamedTuple

import numpy as np

from nightrank.arrays import Array, Floats, Ints, Offsets, kernel
from nightrank.components.kernels.vector import (
    LANES,
    aligned_zeros,
    load,
    look_up,
    move_bytes,
    prefetch,
    splat,
    splat_bits,
    store,
)

WORD = 64
_ASIDE = WORD + 1
_PAIRS = 512
Bins = tuple[Array, Array, Array]
"""Of the users, the items and the pairs."""


class Moves(NamedTuple):
    offsets: Offsets
    """Where each word's moves start."""
    columns: Array
    details: Array
    """A row for each move: from which leaf, to which leaf, and the first bin that moves, in each byte of 32 bits."""

    @classmethod
    def of(cls, words: int, split_words: Ints, columns: Ints, bins: Array, masks: Array) -> "Moves":
        right, left = ~masks.T
        both = left | right
        first, size = np.bitwise_count((both - np.uint64(1)) & ~both), np.bitwise_count(both)
        # Where a split's left half lies in an earlier word, the pairs that go left leave this one. That takes three
        # moves: those that go right step aside, the others leave, and the first come back.
        leaving, always = left == 0, np.zeros_like(bins)
        target = np.where(leaving, _ASIDE, first + np.bitwise_count(left))
        moves = np.broadcast_arrays(first, target, bins, first, WORD, always, _ASIDE, first, always)
        order = np.lexsort((~leaving & (target != WORD), WORD - size, first, split_words))
        splits, steps = np.nonzero(leaving[order, None] | (np.arange(3) == 0))
        details = np.column_stack(moves).reshape(-1, 3, 3)[order[splits], steps].astype(np.uint32) * np.uint32(
            0x01010101
        )
        offsets = np.searchsorted(split_words[order[splits]], np.arange(words + 1))
        return cls(offsets, columns[order[splits]].astype(np.uint32), details)


def sum_leaves(moves: Moves, bins: Bins, user_rows: Ints, item_rows: Ints, values: Floats) -> Floats:
    """For each pair, the sum over the words of its leaf's value."""
    sums = np.zeros(len(user_rows) + _PAIRS, np.float32)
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
                old, new, least = (
                    splat_bits(details[move, 0]),
                    splat_bits(details[move, 1]),
                    splat_bits(details[move, 2]),
                )
                at = columns[move] * _PAIRS
                p0 = move_bytes(p0, old, new, load(keys, at), least)
                p1 = move_bytes(p1, old, new, load(keys, at + 64), least)
                p2 = move_bytes(p2, old, new, load(keys, at + 128), least)
                p3 = move_bytes(p3, old, new, load(keys, at + 192), least)
                p4 = move_bytes(p4, old, new, load(keys, at + 256), least)
                p5 = move_bytes(p5, old, new, load(keys, at + 320), least)
                p6 = move_bytes(p6, old, new, load(keys, at + 384), least)
                p7 = move_bytes(p7, old, new, load(keys, at + 448), least)
            for at, places in enumerate((p0, p1, p2, p3, p4, p5, p6, p7)):
                store(leaves, word * leaves.shape[1] + first - start + 64 * at, places)


@kernel
def _sum_leaves(
    moves: Moves, bins: Bins, user_rows: Ints, item_rows: Ints, keys: Array, leaves: Array, values: Floats, sums: Floats
) -> None:
    for first in range(0, len(user_rows), _PAIRS):
        _find_leaves(moves, bins, user_rows, item_rows, first, min(first + _PAIRS, len(user_rows)), keys, leaves)
        for at in range(0, _PAIRS, 4 * LANES):
            s0 = s1 = s2 = s3 = splat(0)
            for word in range(len(values)):
                row, found = word * (WORD + 1), word * _PAIRS + at
                s0 += look_up(values, row, leaves, found)
                s1 += look_up(values, row, leaves, found + LANES)
                s2 += look_up(values, row, leaves, found + 2 * LANES)
                s3 += look_up(values, row, leaves, found + 3 * LANES)
            for quarter, summed in enumerate((s0, s1, s2, s3)):
                store(sums, first + at + quarter * LANES, summed)
