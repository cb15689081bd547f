"""A pair feature: how users with these attributes took to items with those.

Trees find such a cross only by luck, since neither half of it says anything alone. It also speaks for
a user who has no history.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse

from nightrank.arrays import Array, Floats, Ints, compressed_rows
from nightrank.components.kernels.sparse_product import Sparse, sample_product
from nightrank.components.recall.channel import PairFeatures, Pairs
from nightrank.components.recall.classes import Classes, classes_of
from nightrank.feature_store.entities import Entities
from nightrank.feature_store.snapshot import Snapshot

_ROWS = 500_000
_ROWS_A_USER = 20
_MAX_CLASSES = 64
_MAX_ATTRIBUTES = 32
_SIGMAS = 5
"""There may be hundreds of blocks, and one user's rows are not independent."""
_LEAST_LIFT = 0.05


@dataclass(frozen=True)
class _Lifts:
    user_attributes: list[str]
    item_attributes: list[str]
    table: Sparse
    """A row for each class of user, and a column for each class of item."""


class Lookalikes(PairFeatures):
    def features(self, pairs: Pairs) -> dict[str, Floats]:
        if (lifts := self.fit()) is None:
            return {"lookalikes": np.zeros(len(pairs.items), np.float32)} if self._has_tables else {}
        users = _chosen(self.snapshot.history.users, pairs.users, self.snapshot.day, lifts.user_attributes).rows
        items, width = self._items
        return {"lookalikes": sample_product(users, lifts.table, width, items, pairs.offsets, pairs.items)}

    def fit(self) -> _Lifts | None:
        return self.calendar.fit_for("lookalikes", self.snapshot.day, _fit) if self._has_tables else None

    @property
    def _has_tables(self) -> bool:
        return bool(self.snapshot.history.users.attributes and self.snapshot.history.items.attributes)

    @cached_property
    def _items(self) -> tuple[Sparse, int]:
        lifts = self.fit()
        assert lifts
        items = self.snapshot.history.items
        classes = _chosen(items, np.arange(items.unknown + 1), self.snapshot.day, lifts.item_attributes)
        return classes.rows, classes.matrix.shape[1]


def _chosen(entities: Entities, codes: Array, day: int, names: list[str]) -> Classes:
    matrices = classes_of(entities, codes, day)
    return Classes.of({name: matrices[name] for name in names})


def _fit(snapshot: Snapshot) -> _Lifts | None:
    """From the last rows of a sample of users."""
    history, day = snapshot.history, snapshot.day
    timeline = history.timeline if history.config.labelled else history.activity.signals
    users, items = (np.arange(side.seen_before(day)) for side in (history.users, history.items))
    starts, stops = timeline.spans(users, day)
    users = users[:: 1 + np.minimum(stops - starts, _ROWS_A_USER).sum() // _ROWS]
    rows, offsets = timeline.recent(users, day, _ROWS_A_USER)
    matrices = [_of_few_classes(*each, day) for each in ((history.users, users), (history.items, items))]
    if not (len(rows) and all(matrices)):
        return None
    who, what = map(Classes.of, matrices)
    taken, expected = (
        who.matrix.T @ (compressed_rows(measure[rows], timeline.items[rows], offsets, len(items)) @ what.matrix)
        for measure in (timeline.taken, timeline.expected)
    )
    used = np.ix_(np.flatnonzero(taken.sum(axis=1)), np.flatnonzero(taken.sum(axis=0)))
    taken, expected = (each[used].toarray().astype(np.float64) for each in (taken, expected))
    # A log with no label does not say what was on offer, so everything was, to everyone.
    offered = expected if history.config.labelled else np.ones_like(taken)
    lifts = _interactions(taken, offered, who.attribute_of[used[0][:, 0]], what.attribute_of[used[1][0]])
    cells = lifts.nonzero()
    places = used[0][cells[0], 0], used[1][0, cells[1]]
    table = scipy.sparse.coo_array((lifts[cells], places), (who.matrix.shape[1], what.matrix.shape[1]))
    return _Lifts(list(matrices[0]), list(matrices[1]), Sparse.of(table)) if table.nnz else None


def _of_few_classes(entities: Entities, codes: Array, day: int) -> dict[str, scipy.sparse.csr_array]:
    matrices = classes_of(entities, codes, day).items()
    few = [(name, each) for name, each in matrices if 1 < np.count_nonzero(np.bincount(each.indices)) <= _MAX_CLASSES]
    return dict(few[:_MAX_ATTRIBUTES])


def _interactions(taken: Array, offered: Array, row_attributes: Ints, column_attributes: Ints) -> Array:
    """For each cell, the log of its positives over those that its row and its column would explain.

    Each two attributes make a block. It is shrunk by how far its χ² exceeds chance, and is zero if that is
    unclear or slight.
    """
    rows, columns = (
        compressed_rows(np.ones(len(each)), each, np.arange(len(each) + 1), _MAX_ATTRIBUTES)
        for each in (row_attributes, column_attributes)
    )

    def across(cells: Array) -> Array:
        return np.asarray(cells @ columns @ columns.T)

    def down(cells: Array) -> Array:
        return np.asarray(rows @ (rows.T @ cells))

    expected = offered + 1e-9
    for total in (across, down) * 4:
        expected *= (total(taken) + 1e-9) / total(expected)
    excess = down(across(((taken - expected) ** 2 - expected) / (expected + 1)))
    variance, cells = excess / down(across(expected)), down(across(expected / (expected + 1)))
    variance *= (excess > _SIGMAS * np.sqrt(2 * cells)) & (variance > _LEAST_LIFT**2)
    return np.asarray(np.log1p(variance * taken) - np.log1p(variance * expected))
