"""Trees on a whole catalogue.

For each word, a user gives a mask of the leaves that its values can reach, and so does an item. Their
AND has one bit: the leaf. Items share few masks, so each is looked up once for a block of users.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nightrank.arrays import Array, Floats, Ints, Offsets, kernel, offsets_of
from nightrank.components.kernels.top_n import BLOCK
from nightrank.components.kernels.vector import LANES, aligned_zeros, common_bits, load, lowest_bit, store

_WORDS_A_VECTOR = 8
_GROUPS_IN_CACHE = 1536


@dataclass(frozen=True)
class LeafMasks:
    first_bins: Offsets
    table: Array
    """A row for each bin of each column, and a mask for each word."""

    @classmethod
    def build(cls, words: int, split_words: Ints, columns: Ints, bins: Array, masks: Array) -> "LeafMasks":
        last_bins = np.zeros(columns.max(initial=-1) + 1, int)
        np.maximum.at(last_bins, columns, bins)
        first_bins = offsets_of(last_bins + 1)
        table = aligned_zeros(first_bins[-1], words + -words % _WORDS_A_VECTOR, np.uint64)
        table[:] = ~np.uint64(0)
        for column, last in enumerate(last_bins):
            splits = np.flatnonzero(columns == column)
            kept = np.where(np.arange(last + 1) >= bins[splits, None], masks[splits, 1:], masks[splits, :1])
            np.bitwise_and.at(table[first_bins[column] : first_bins[column + 1]].T, split_words[splits], kept)
        return cls(first_bins, table)

    def of(self, bins: Array, columns: slice) -> Array:
        masks = np.full((len(bins), self.table.shape[1]), ~np.uint64(0))
        _narrow(self.table, self.first_bins[columns], bins, masks)
        return masks


class Groups(NamedTuple):
    """For a few words, the distinct masks among a tile's items."""

    words: Ints
    masks: Array
    of_item: Array


def grouped(masks: Array, words: int) -> list[Groups]:
    """Items grouped by mask, in runs of words whose table of leaf values fits the cache."""
    distinct = [np.unique(masks[:, word], return_inverse=True) for word in range(words)]
    starts = offsets_of(np.array([len(each) for each, _ in distinct]))
    return [
        Groups(
            np.repeat(run, np.diff(starts)[run]).astype(np.int32),
            np.concatenate([distinct[word][0] for word in run]),
            np.column_stack([distinct[word][1] + starts[word] - starts[run[0]] for word in run]).astype(np.uint16),
        )
        for run in np.split(np.arange(words), np.flatnonzero(np.diff(starts[:-1] // _GROUPS_IN_CACHE)) + 1)
    ]


def add_groups(users: Array, items: list[Groups], leaves: Floats, tile: Floats) -> None:
    table = aligned_zeros(max(len(groups.masks) for groups in items), BLOCK)
    for groups in items:
        _add_groups(users, groups, leaves, table, tile)


@kernel
def _narrow(table: Array, first_bins: Offsets, bins: Array, masks: Array) -> None:
    words = table.shape[1]
    for row in range(len(masks)):
        for column in range(bins.shape[1]):
            at, to = (first_bins[column] + bins[row, column]) * words, row * words
            for word in range(0, words, _WORDS_A_VECTOR):
                store(masks, to + word, common_bits(load(masks, to + word), load(table, at + word)))


@kernel
def _add_groups(users: Array, groups: Groups, leaves: Floats, table: Floats, tile: Floats) -> None:
    """Tabulate each group's leaf value for every user, then add up each item's rows of that table."""
    words, masks, of_item = groups
    for group in range(len(masks)):
        word = np.uint32(words[group])
        for user in range(BLOCK):
            table[group, user] = leaves[word, lowest_bit(masks[group] & users[word, user])]
    for item in range(len(of_item)):
        to = item * BLOCK
        s0, s1, s2, s3 = load(tile, to), load(tile, to + 16), load(tile, to + 32), load(tile, to + 48)
        for column in range(of_item.shape[1]):
            at = of_item[item, column] * BLOCK
            s0 += load(table, at)
            s1 += load(table, at + LANES)
            s2 += load(table, at + 2 * LANES)
            s3 += load(table, at + 3 * LANES)
        store(tile, to, s0)
        store(tile, to + 16, s1)
        store(tile, to + 32, s2)
        store(tile, to + 48, s3)
