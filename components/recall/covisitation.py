"""Items that go with the user's recent items, because the same people took both lately."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import scipy.sparse

from nightrank.arrays import Array, Floats, Ints, offsets_of, owners_of
from nightrank.components.kernels.sparse_product import Sparse, offer_product, sample_product
from nightrank.components.kernels.top_n import Allowed, Lists, empty_lists
from nightrank.components.recall.channel import Channel, Pairs, normalised, recent_takes
from nightrank.feature_store.snapshot import Snapshot

_NEIGHBOURS = 50
_ITEMS_A_USER = 100
_HALF_LIFE = 32
_SHRINK = 2.0


class Covisitation(Channel):
    def propose(self, users: Ints, allowed: Allowed, length: int) -> Lists:
        lists = empty_lists(len(users), length)
        offer_product(lists, allowed, self._profiles(users), self.fit())
        return lists

    def features(self, pairs: Pairs) -> dict[str, Floats]:
        profiles, size = self._profiles(pairs.users), len(self.snapshot.eligible)
        scores = sample_product(profiles, self.fit(), size, self._same_item, pairs.offsets, pairs.items)
        return {"covisitation": scores}

    def _profiles(self, users: Ints) -> Sparse:
        return normalised(recent_takes(self.snapshot, users, _ITEMS_A_USER, _HALF_LIFE))

    @cached_property
    def _same_item(self) -> Sparse:
        return Sparse.identity(len(self.snapshot.eligible))

    def fit(self) -> Sparse:
        return self.calendar.fit_for("covisitation", self.snapshot.day, self._fit)

    def _fit(self, snapshot: Snapshot) -> Sparse:
        history, cutoff = snapshot.history, snapshot.day
        rows, offsets = history.activity.signals.recent(
            np.arange(history.users.seen_before(cutoff)), cutoff, _ITEMS_A_USER
        )
        items, ages = history.activity.signals.items[rows], cutoff - history.activity.signals.days[rows]
        # Takes ten half-lives before the newest count for nothing, and would be most of a long log's work.
        recent = ages < ages.min(initial=2**30) + 10 * _HALF_LIFE
        offsets, items, ages = offsets_of(recent)[offsets], items[recent], ages[recent]
        known = history.items.seen_before(cutoff)
        inputs: list[Array] = [offsets, items, ages, np.array([known])]
        counts, columns, values = self.calendar.cached(
            "covisitation", cutoff, inputs, lambda: _nearest(offsets, items, ages, known)
        )
        return Sparse(offsets_of(np.pad(counts, (0, len(self.snapshot.eligible) - known))), columns, values)


def _nearest(offsets: Array, items: Ints, ages: Array, known: int) -> Sequence[Array]:
    """Shrunk cosines between items, in which recent takes and users with few items count for more."""
    weights = np.exp2(np.maximum(-ages / (2 * _HALF_LIFE), -20)) / np.diff(offsets)[owners_of(offsets)] ** 0.25
    takes = scipy.sparse.csr_array((weights**2, items, offsets), (len(offsets) - 1, known), copy=True)
    takes.sum_duplicates()
    norms = takes.sum(axis=0) + _SHRINK * (weights**2).sum() / max(len(weights), 1)
    takes.data = np.sqrt(takes.data / norms[takes.indices])
    itself = Sparse.identity(known)
    others = Allowed(np.ones(known, bool), itself.offsets, itself.columns, np.full(known, -1, np.int32), 0)
    lists = empty_lists(known, _NEIGHBOURS)
    offer_product(lists, others, Sparse.of(takes.T), Sparse.of(takes))
    found = lists.items >= 0
    return found.sum(axis=1), lists.items[found], lists.scores[found]
