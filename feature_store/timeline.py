"""Each user's past, as compressed rows."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse

from nightrank.arrays import Array, Floats, Ints, Offsets, first_at_least, ranges
from nightrank.feature_store.database import Database


@dataclass(frozen=True)
class Timeline:
    """Each user's rows, oldest first: one for each item on each day."""

    offsets: Offsets
    items: Ints
    days: Ints
    shown: Floats
    taken: Floats
    expected: Floats
    """The positives that an average user and item would have had in the same contexts on that day."""

    @classmethod
    def read(cls, db: Database, relation: str, users: int) -> "Timeline":
        """`relation` has `expected` in millionths. The code after the last of the `users` has no rows."""
        found = db.execute(f"""
            SELECT user, item, day, shown::FLOAT, taken::FLOAT, (expected / 1e6)::FLOAT
            FROM {relation} ORDER BY user, day, time, item
        """).fetchnumpy()
        owners, *columns = map(np.asarray, found.values())
        return cls(np.searchsorted(owners, np.arange(users + 2)), *columns)

    def spans(self, users: Array, day: int) -> tuple[Offsets, Offsets]:
        """Where these users' rows from before `day` start and stop."""
        starts = self.offsets[users]
        return starts, first_at_least(self.days, starts, self.offsets[users + 1], np.full(len(users), day))

    def recent(self, users: Array, day: int, limit: int | None = None) -> tuple[Offsets, Offsets]:
        """The numbers of each user's last rows from before `day`, end to end, and where each user's begin."""
        starts, stops = self.spans(users, day)
        return ranges(starts if limit is None else np.maximum(starts, stops - limit), stops)

    def between(self, first_day: int, stop_day: int, items: int) -> tuple[Ints, scipy.sparse.csr_array]:
        """The users with rows in these days, and a matrix of their items."""
        rows = np.flatnonzero((self.days >= first_day) & (self.days < stop_day))
        users, owners = np.unique(np.searchsorted(self.offsets, rows, "right") - 1, return_inverse=True)
        matrix = scipy.sparse.csr_array((self.taken[rows], (owners, self.items[rows])), (len(users), items))
        return users.astype(np.int32), matrix

    def positives(self) -> "Timeline":
        rows = np.flatnonzero(self.taken)
        if len(rows) == len(self.taken):
            return self
        columns: tuple[Array, ...] = (self.items, self.days, self.shown, self.taken, self.expected)
        return Timeline(np.searchsorted(rows, self.offsets), *(column[rows] for column in columns))
