"""What the user has taken before, often and lately."""

from functools import cached_property

import numpy as np

from nightrank.arrays import Ints
from nightrank.components.kernels.sparse_product import Sparse, offer_product
from nightrank.components.kernels.top_n import Allowed, Lists, empty_lists
from nightrank.components.recall.channel import Channel, recent_takes
from nightrank.feature_store.history import History


class OwnHistory(Channel):
    """Its scores need no feature here: the pair's history is one at every half-life."""

    @classmethod
    def suits(cls, history: History) -> bool:
        return history.activity.repeats

    @cached_property
    def _same_item(self) -> Sparse:
        """Of the many items that a user has taken once, those that still sell come first."""
        taken = self.snapshot.item_counts.sums["taken"][:, 1]
        return Sparse.identity(len(taken))._replace(values=(taken + np.float32(0.1)) ** np.float32(0.2))

    def propose(self, users: Ints, allowed: Allowed, length: int) -> Lists:
        lists = empty_lists(len(users), length)
        offer_product(lists, allowed, recent_takes(self.snapshot, users, 5000, half_life=128), self._same_item)
        return lists
