"""A sum of trees, scored without walking them. A side's part is the bin of each column that trees split on.

A *word* holds 64 leaves, left to right. A larger tree takes several words, and in all but one of them
a row ends nowhere, which counts as one more leaf.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from nightrank.arrays import Array, Floats, Ints, kernel, offsets_of
from nightrank.components.kernels.vector import LANES, count_bits, lanes_at_least, load
from nightrank.components.scoring.leaf_masks import Groups, LeafMasks, add_groups, grouped
from nightrank.components.scoring.leaf_moves import Moves, find_leaves, sum_leaves
from nightrank.components.scoring.rows import Encoded, Rows, Side
from nightrank.components.scoring.term import Term, transposed


@dataclass(frozen=True)
class _Binning:
    """A column has at most 255 thresholds, so a bin is a byte."""

    columns: Ints
    edges: Floats
    """For each column, 16 runs of 16 thresholds, then the last of each run. NaN fills the rest."""
    split_columns: Ints
    split_bins: Array
    """For each split, its place among `columns`, and the first bin that goes right."""


@dataclass(frozen=True)
class Forest(Term):
    tile_items: ClassVar[int] = 32768

    widths: Ints
    """How many dense columns each side has."""
    leaves: Floats
    """A row for each word: 64 leaf values, and the value of ending nowhere."""
    split_words: Ints
    split_columns: Ints
    split_thresholds: Floats
    split_masks: Array
    """The leaves left in a word by a value below the threshold, and by any other."""

    @property
    def parameters(self) -> int:
        return int(np.count_nonzero(self.leaves)) + len(self.split_words)

    def parts(self, side: Side, rows: Encoded) -> Array:
        own, binning = self._columns_of(side), self._binning
        bins = np.empty((len(rows), own.stop - own.start), np.uint8)
        _find_bins(rows.dense, binning.columns[own] - self.widths[:side].sum(dtype=np.int32), binning.edges[own], bins)
        return bins

    def pair_logits(self, users: Array, items: Array, pairs: Encoded, user_rows: Ints, item_rows: Ints) -> Floats:
        return sum_leaves(self._moves, (users, items, self.parts(Side.PAIR, pairs)), user_rows, item_rows, self.leaves)

    def leaves_of(self, rows: Rows) -> Array:
        """For each word, the leaf in which each row ends."""
        users, items, pairs = map(self.parts, Side, rows.sides)
        return find_leaves(self._moves, (users, items, pairs), rows.user_rows, rows.item_rows)

    def user_block(self, users: Array) -> Array:
        return transposed(self._masks.of(users, self._columns_of(Side.USER)))

    def item_tile(self, items: Array) -> list[Groups]:
        return grouped(self._masks.of(items, self._columns_of(Side.ITEM)), len(self.leaves))

    def add_tile(self, users: Array, items: list[Groups], weight: float, tile: Floats) -> None:
        add_groups(users, items, self.leaves * np.float32(weight), tile)

    @cached_property
    def _binning(self) -> _Binning:
        columns, split_columns = np.unique(self.split_columns, return_inverse=True)
        edges = np.full((len(columns), LANES * LANES + LANES), np.nan, np.float32)
        split_bins = np.empty(len(split_columns), np.uint8)
        for column, row in enumerate(edges):
            splits = np.flatnonzero(split_columns == column)
            thresholds, places = np.unique(self.split_thresholds[splits], return_inverse=True)
            row[: len(thresholds)], split_bins[splits] = thresholds, places + 1
            row[-LANES:] = row[LANES - 1 : -LANES : LANES]
        return _Binning(columns, edges, split_columns.astype(np.int32), split_bins)

    def _columns_of(self, side: Side) -> slice:
        return slice(*np.searchsorted(self._binning.columns, offsets_of(self.widths)[side : side + 2]).tolist())

    @cached_property
    def _moves(self) -> Moves:
        return Moves.of(*self._splits)

    @cached_property
    def _masks(self) -> LeafMasks:
        return LeafMasks.build(*self._splits)

    @property
    def _splits(self) -> tuple[int, Ints, Ints, Array, Array]:
        binning = self._binning
        return len(self.leaves), self.split_words, binning.split_columns, binning.split_bins, self.split_masks


@kernel
def _find_bins(dense: Floats, columns: Ints, edges: Floats, bins: Array) -> None:
    for row in range(len(bins)):
        for at in range(len(columns)):
            value, first = dense[row, np.uint32(columns[at])], at * edges.shape[1]
            passed = LANES * count_bits(lanes_at_least(value, load(edges, first + LANES * LANES)))
            bins[row, at] = passed + count_bits(lanes_at_least(value, load(edges, first + passed)))
