"""Scoring trees with bit masks, without walking them.

For each tree, a user gives a mask of the leaves that its values can reach, and so do an item and each
pair feature. Their AND has one bit: the leaf. A *word* holds 64 leaves. A larger tree takes several
words, and in all but one of them the AND is empty, which counts as a leaf worth nothing.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from nightrank.arrays import Array, Floats, Ints, Offsets, inlined, kernel, offsets_of
from nightrank.components.kernels.top_n import BLOCK
from nightrank.components.kernels.vector import (
    LANES,
    aligned_zeros,
    common_bits,
    count_up_to,
    load,
    lowest_bit,
    prefetch,
    scratch,
    store,
    whole_vectors,
)
from nightrank.components.scoring.rows import Encoded, Side
from nightrank.components.scoring.term import Term

WORD = 64
_WORDS_A_PASS = 32
_GROUPS_IN_CACHE = 1536


class _Lookup(NamedTuple):
    """For the columns of one side that trees split on: a row of masks for each bin of each."""

    columns: Ints
    edge_offsets: Offsets
    edges: Floats
    first_bins: Offsets
    masks: Array


class _Groups(NamedTuple):
    """For a few words, the distinct masks among a tile's items."""

    words: Ints
    masks: Array
    of_item: Array


@dataclass(frozen=True)
class Forest(Term):
    tile_items: ClassVar[int] = 32768

    widths: Ints
    """How many dense columns each side has."""
    leaves: Floats
    """A row for each word: 64 leaf values and a zero."""
    split_words: Ints
    split_columns: Ints
    split_thresholds: Floats
    split_masks: Array
    """The leaves left in a word by a value below the threshold, and by any other."""

    @property
    def parameters(self) -> int:
        return int(np.count_nonzero(self.leaves)) + len(self.split_words)

    @cached_property
    def _leaves(self) -> Floats:
        return np.pad(self.leaves, ((0, -len(self.leaves) % _WORDS_A_PASS), (0, 0)))

    @cached_property
    def _lookups(self) -> list[_Lookup]:
        bounds = offsets_of(self.widths)
        return [self._lookup(bounds[side], bounds[side + 1]) for side in Side]

    def _lookup(self, first: int, stop: int) -> _Lookup:
        columns = np.unique(self.split_columns[(self.split_columns >= first) & (self.split_columns < stop)])
        splits = [np.flatnonzero(self.split_columns == column) for column in columns]
        cuts = [np.unique(self.split_thresholds[rows]) for rows in splits]
        edge_offsets = offsets_of(np.array([whole_vectors(len(each)) for each in cuts]))
        first_bins = offsets_of(np.array([len(each) + 1 for each in cuts]))
        edges = np.full(edge_offsets[-1], np.nan, np.float32)
        masks = aligned_zeros(first_bins[-1], len(self._leaves), np.uint64)
        masks[:] = ~np.uint64(0)
        for at, (rows, each) in enumerate(zip(splits, cuts, strict=True)):
            edges[edge_offsets[at] :][: len(each)] = each
            above = np.arange(len(each) + 1)[:, None] > np.searchsorted(each, self.split_thresholds[rows])
            kept = np.where(above, self.split_masks[rows, 1], self.split_masks[rows, 0])
            np.bitwise_and.at(masks[first_bins[at] : first_bins[at + 1]].T, self.split_words[rows], kept.T)
        return _Lookup((columns - first).astype(np.int32), edge_offsets, edges, first_bins, masks)

    def _bins(self, side: Side, rows: Encoded) -> Ints:
        lookup = self._lookups[side]
        bins = np.empty((len(rows), len(lookup.columns)), np.int32)
        _find_bins(lookup, rows.dense, bins)
        return bins

    def parts(self, side: Side, rows: Encoded) -> Array:
        masks: Array = aligned_zeros(len(rows), len(self._leaves), np.uint64)
        masks[:] = ~np.uint64(0)
        _side_masks(self._lookups[side].masks, self._bins(side, rows), masks)
        return masks

    def pair_logits(self, users: Array, items: Array, pairs: Encoded, user_rows: Ints, item_rows: Ints) -> Floats:
        logits, bins = np.zeros(len(pairs), np.float32), self._bins(Side.PAIR, pairs)
        _add_pairs(self._lookups[Side.PAIR].masks, bins, users, items, user_rows, item_rows, self._leaves, logits)
        return logits

    def item_tile(self, items: Array) -> list[_Groups]:
        """Items grouped by mask, in runs of words whose table of leaf values fits the cache."""
        distinct = [np.unique(items[:, word], return_inverse=True) for word in range(len(self.leaves))]
        starts = offsets_of(np.array([len(masks) for masks, _ in distinct]))
        runs = []
        for words in np.split(np.arange(len(distinct)), np.flatnonzero(np.diff(starts[:-1] // _GROUPS_IN_CACHE)) + 1):
            of_item = [distinct[word][1] + starts[word] - starts[words[0]] for word in words]
            runs.append(
                _Groups(
                    np.repeat(words, np.diff(starts)[words]).astype(np.int32),
                    np.concatenate([distinct[word][0] for word in words]),
                    np.column_stack(of_item).astype(np.uint16),
                )
            )
        return runs

    def add_tile(self, users: Array, items: list[_Groups], weight: float, tile: Floats) -> None:
        table = aligned_zeros(max(len(groups.masks) for groups in items), BLOCK)
        leaves = self.leaves * np.float32(weight)
        for groups in items:
            _add_groups(users, groups, leaves, table, tile)


@kernel
def _find_bins(lookup: _Lookup, dense: Floats, bins: Ints) -> None:
    columns, edge_offsets, edges, first_bins, _ = lookup
    for row in range(len(bins)):
        for at in range(len(columns)):
            value = dense[row, np.uint32(columns[at])]
            bins[row, at] = first_bins[at] + count_up_to(edges, edge_offsets[at], edge_offsets[at + 1], value)


@inlined
def _narrow(table: Array, bins: Ints, row: int, word: int, masks: Array, to: int) -> None:
    """AND a pass's worth of the row's masks, from `word` on, into masks[to:]."""
    m0, m1, m2, m3 = load(masks, to), load(masks, to + 8), load(masks, to + 16), load(masks, to + 24)
    for column in range(bins.shape[1]):
        at = bins[row, column] * table.shape[1] + word
        m0, m1 = common_bits(m0, load(table, at)), common_bits(m1, load(table, at + 8))
        m2, m3 = common_bits(m2, load(table, at + 16)), common_bits(m3, load(table, at + 24))
    store(masks, to, m0)
    store(masks, to + 8, m1)
    store(masks, to + 16, m2)
    store(masks, to + 24, m3)


@kernel
def _side_masks(table: Array, bins: Ints, masks: Array) -> None:
    for word in range(0, masks.shape[1], _WORDS_A_PASS):
        for row in range(len(masks)):
            _narrow(table, bins, row, word, masks, row * masks.shape[1] + word)


@kernel
def _add_pairs(
    table: Array,
    bins: Ints,
    users: Array,
    items: Array,
    user_rows: Ints,
    item_rows: Ints,
    leaves: Floats,
    logits: Floats,
) -> None:
    """A few words for all pairs, then the next few: their share of the table stays in the cache."""
    words, masks = len(leaves), scratch(np.uint64)
    for word in range(0, words, _WORDS_A_PASS):
        values = leaves[word : word + _WORDS_A_PASS]
        for row in range(len(logits)):
            user, item = user_rows[row] * words + word, item_rows[row] * words + word
            for at in range(0, _WORDS_A_PASS, 8):
                prefetch(items, item_rows[min(row + 8, len(logits) - 1)] * words + word + at)
                store(masks, at, common_bits(load(users, user + at), load(items, item + at)))
            _narrow(table, bins, row, word, masks, 0)
            even = odd = np.float32(0)
            for at in range(0, _WORDS_A_PASS, 2):
                even += values[at, lowest_bit(masks[at])]
                odd += values[at + 1, lowest_bit(masks[at + 1])]
            logits[row] += even + odd


@kernel
def _add_groups(users: Array, groups: _Groups, leaves: Floats, table: Floats, tile: Floats) -> None:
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
