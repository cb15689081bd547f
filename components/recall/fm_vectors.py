"""The recall FM: fitted at a cutoff, and giving vectors for any later day without retraining."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from nightrank.arrays import Array, Floats, Ints, blocks, offsets_of, owners_of
from nightrank.components.encoding import SideEncoder
from nightrank.components.kernels.sparse_product import Sparse
from nightrank.components.models.updates import WEIGHT, vector_table
from nightrank.components.recall.bpr import DIM, RECENT_ITEMS, TARGETS, Draws, Takes, train_pass
from nightrank.components.recall.calendar import FitCalendar
from nightrank.feature_store.entities import Entities
from nightrank.feature_store.frame import Frame
from nightrank.feature_store.snapshot import Snapshot

_HALF_LIFE = 32
_DRAWS_A_TAKE = 6
_MAX_DRAWS = 1_500_000
_RATE = 0.1
_L2 = 0.01


@dataclass(frozen=True)
class _SideSlots:
    """A side's slots: one for each id known at the cutoff, then those of its attributes."""

    entities: Entities
    known: int
    encoder: SideEncoder

    @classmethod
    def fit(cls, entities: Entities, cutoff: int) -> "_SideSlots":
        codes = np.arange(entities.seen_before(cutoff), dtype=np.int32)
        sample = codes[:: len(codes) // 20_000 + 1]
        return cls(
            entities,
            len(codes),
            SideEncoder.fit(_attributes(entities, codes, cutoff), codes, sample, knots=6, min_count=3),
        )

    @property
    def size(self) -> int:
        return self.known + sum(self.encoder.sizes)

    def matrix(self, codes: Array, day: int) -> scipy.sparse.csr_array:
        named = codes < self.known
        ids = np.ones(named.sum(), np.float32), codes[named], offsets_of(named)
        attributes = _attributes(self.entities, codes, day)
        sparse = self.encoder.encode(attributes, 0, self.size - self.known, bias=False).sparse
        # Together the attributes weigh as much as the id.
        sparse *= np.float32(max(len(self.encoder.sizes), 1) ** -0.5)
        return scipy.sparse.hstack([scipy.sparse.csr_array(ids, (len(codes), self.known)), sparse], format="csr")


@dataclass(frozen=True)
class RecallModel:
    users: _SideSlots
    items: _SideSlots
    vectors: Floats
    """Of the users' slots, then the items' slots, then each item as a recent one."""
    weights: Floats

    @classmethod
    def fit(cls, snapshot: Snapshot, calendar: FitCalendar) -> "RecallModel":
        history, cutoff = snapshot.history, snapshot.day
        users, items = _SideSlots.fit(history.users, cutoff), _SideSlots.fit(history.items, cutoff)
        user_rows, item_rows = (Sparse.of(side.matrix(np.arange(side.known), cutoff)) for side in (users, items))
        item_rows = item_rows._replace(columns=item_rows.columns + np.int32(users.size))
        rows, offsets = history.activity.signals.recent(np.arange(users.known), cutoff)
        takes, ages = Takes(offsets, history.activity.signals.items[rows]), cutoff - history.activity.signals.days[rows]
        first_recent = users.size + items.size

        def train() -> Sequence[Array]:
            return _train(user_rows, item_rows, takes, ages, first_recent, history.config.seed)

        inputs: list[Any] = [*user_rows, *item_rows, *takes, ages, np.array([first_recent])]
        return cls(users, items, *calendar.cached("fm", cutoff, inputs, train))

    def user_vectors(self, snapshot: Snapshot, codes: Ints) -> Floats:
        takes = snapshot.history.activity.signals
        rows, offsets = takes.recent(codes, snapshot.day, RECENT_ITEMS)
        items, known = takes.items[rows], self.items.known
        shares = ((items < known) / np.sqrt(np.diff(offsets)[owners_of(offsets)])).astype(np.float32)
        vectors: Floats = self.users.matrix(codes, snapshot.day) @ self.vectors[: self.users.size]
        if known:
            recent = scipy.sparse.csr_array((shares, items.clip(max=known - 1), offsets), (len(codes), known))
            vectors += recent @ self.vectors[-known:]
        return vectors

    def item_parts(self, snapshot: Snapshot) -> Floats:
        """For every item code, its own terms and then its vector. A new item has only its attributes."""
        own = slice(self.users.size, self.users.size + self.items.size)
        matrix = self.items.matrix(np.arange(len(snapshot.eligible)), snapshot.day)
        vectors = matrix @ self.vectors[own]
        pairwise = (vectors**2).sum(axis=1) - matrix.power(2) @ (self.vectors[own] ** 2).sum(axis=1)
        return np.column_stack([matrix @ self.weights[own] + pairwise / 2, vectors]).astype(np.float32)


def _attributes(entities: Entities, codes: Array, day: int) -> Frame:
    columns = entities.columns(codes, day)
    del columns[f"{entities.side}_id"]
    return Frame.of(len(codes), columns)


def _train(users: Sparse, items: Sparse, takes: Takes, ages: Array, first_recent: int, seed: int) -> Sequence[Array]:
    rng = np.random.default_rng(seed)
    known = len(items.offsets) - 1
    table = vector_table(first_recent + known, DIM, 0.03, rng)
    if len(ages):
        # Recent takes are drawn more often, and those of very busy users less.
        owners = owners_of(takes.offsets)
        chances = np.exp2(-(ages - ages.min()) / _HALF_LIFE)
        count = int(min(_MAX_DRAWS, _DRAWS_A_TAKE * chances.sum()))
        chances /= np.diff(takes.offsets)[owners] ** 0.25
        reach = np.cumsum(chances)
        places = rng.permutation(np.searchsorted(reach, (np.arange(count) + 0.5) * (reach[-1] / count)))
        for block in blocks(count, 100_000):
            size = len(places[block])
            negatives, anonymous = (
                rng.integers(top, size=shape, dtype=np.int32) for top, shape in ((known, (size, TARGETS)), (2, size))
            )
            draws = Draws(owners[places[block]], places[block], negatives, anonymous)
            train_pass(table, users, items, takes, first_recent, draws, np.float32(_RATE), np.float32(_L2))
    return table[:, :DIM].copy(), table[:, DIM + WEIGHT].copy()
