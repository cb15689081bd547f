"""The items whose vectors lie nearest the user's, among all items or among the new ones alone."""

from functools import cached_property

import numpy as np

from nightrank.arrays import Floats, Ints, allocating_kernel
from nightrank.components.kernels.top_n import Allowed, Lists
from nightrank.components.kernels.vector import LANES, load, total
from nightrank.components.recall.channel import Channel, Pairs
from nightrank.components.recall.fm_vectors import RecallModel
from nightrank.components.recall.vector_search import ExactSearch, VectorSearch, build_search
from nightrank.feature_store.history import History

_MAX_NEW_ITEMS = 5000


class FmRecall(Channel):
    def propose(self, users: Ints, allowed: Allowed, length: int) -> Lists:
        return self.search.top(self.user_vectors(users), allowed, length)

    def features(self, pairs: Pairs) -> dict[str, Floats]:
        match = _products(self.user_vectors(pairs.users), self.item_parts, pairs.user_rows, pairs.items)
        return {"fm_match": match, "fm_score": match + self.item_parts[pairs.items, 0]}

    def user_vectors(self, users: Ints) -> Floats:
        return self.fit().user_vectors(self.snapshot, users)

    @cached_property
    def item_parts(self) -> Floats:
        return self.fit().item_parts(self.snapshot)

    @cached_property
    def search(self) -> VectorSearch:
        history = self.snapshot.history
        users, config = len(history.users), history.config
        codes = np.flatnonzero(self.snapshot.eligible).astype(np.int32)
        # Earlier days recall for a sample of users only, too few to pay for an index.
        queries = users if self.snapshot.day == history.day else 0
        return build_search(self.item_parts, codes, self._sample, queries, config.recall.index, config.seed)

    @cached_property
    def _sample(self) -> Floats:
        users = len(self.snapshot.history.users)
        return self.user_vectors(np.arange(0, users, users // 256 + 1, dtype=np.int32))

    def fit(self) -> RecallModel:
        return self.calendar.fit_for("fm", self.snapshot.day, lambda then: RecallModel.fit(then, self.calendar))


class NewItems(FmRecall):
    """Items with no event before the model's cutoff, which it knows by their attributes alone."""

    @classmethod
    def suits(cls, history: History) -> bool:
        return bool(history.items.attributes)

    def propose(self, users: Ints, allowed: Allowed, length: int) -> Lists:
        return super().propose(users, allowed, -(-length // 4))

    def features(self, pairs: Pairs) -> dict[str, Floats]:
        return {}

    @cached_property
    def search(self) -> VectorSearch:
        codes = np.flatnonzero(self.snapshot.eligible).astype(np.int32)
        codes = codes[codes >= self.fit().items.known]
        best = codes[np.argsort(-self.item_parts[codes, 0], kind="stable")][:_MAX_NEW_ITEMS]
        return ExactSearch(self.item_parts, best, self._sample)


@allocating_kernel
def _products(users: Floats, item_parts: Floats, user_rows: Ints, items: Ints) -> Floats:
    products, dim = np.zeros(len(items), np.float32), users.shape[1]
    for pair in range(len(items)):
        user, item = user_rows[pair] * dim, items[pair] * (dim + 1) + 1
        for lane in range(0, dim, LANES):
            products[pair] += total(load(users, user + lane) * load(item_parts, item + lane))
    return products
