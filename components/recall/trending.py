"""What everyone is taking now. It walks the whole catalogue if it must, so it fills any list."""

from functools import cached_property

import numpy as np

from nightrank.arrays import Floats, Ints
from nightrank.components.kernels.top_n import Allowed, Lists, empty_lists, offer_ranking
from nightrank.components.recall.channel import Channel

_WEIGHTS = np.array([1, 1 / 8, 1 / 64, 1 / 1024], np.float32)


class Trending(Channel):
    @cached_property
    def _ranking(self) -> tuple[Ints, Floats]:
        """Positives summed over the half-lives, so that a small log is not ruled by one day's noise."""
        scores = (self.snapshot.item_counts.sums["taken"] * _WEIGHTS).sum(axis=1)
        ranking = np.argsort(-scores, kind="stable").astype(np.int32)
        return ranking[self.snapshot.eligible[ranking]], scores

    def propose(self, users: Ints, allowed: Allowed, length: int) -> Lists:
        lists = empty_lists(len(users), length)
        offer_ranking(lists, allowed, *self._ranking)
        return lists
