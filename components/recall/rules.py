"""What may be listed for whom on a day."""

from functools import cached_property

import numpy as np
import scipy.sparse

from nightrank.arrays import Ints
from nightrank.components.kernels.top_n import Allowed
from nightrank.feature_store.snapshot import Snapshot


class Rules:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot

    @cached_property
    def _groups(self) -> Ints:
        return self._snapshot.history.catalogue.groups(self._snapshot.day)

    def excluded(self, users: Ints) -> scipy.sparse.csr_array:
        """The items that these users have blocked and, if the config says so, already taken."""
        history = self._snapshot.history
        excluded = history.blocked[users]
        if seen := history.activity.seen:
            rows, offsets = seen.recent(users, self._snapshot.day)
            excluded += scipy.sparse.csr_array((seen.taken[rows], seen.items[rows], offsets), excluded.shape)
        excluded.sum_duplicates()
        return excluded

    def allowed(self, users: Ints) -> Allowed:
        excluded = self.excluded(users)
        cap = max(self._snapshot.history.config.ranking.max_per.values(), default=0)
        offsets, items = excluded.indptr.astype(np.int64), excluded.indices.astype(np.int32)
        return Allowed(self._snapshot.eligible, offsets, items, self._groups, cap)
