"""What a recall channel is."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nightrank.arrays import Flags, Floats, Ints, Offsets, offsets_of, owners_of
from nightrank.components.kernels.sparse_product import Sparse
from nightrank.components.kernels.top_n import Allowed, Lists
from nightrank.components.recall.calendar import FitCalendar
from nightrank.feature_store.history import History
from nightrank.feature_store.snapshot import Snapshot


@dataclass(frozen=True)
class Pairs:
    """A run of items for each of some users."""

    users: Ints
    offsets: Offsets
    items: Ints

    @cached_property
    def user_rows(self) -> Ints:
        return owners_of(self.offsets)

    @property
    def positions(self) -> Offsets:
        """Each item's place in its user's run, from 1."""
        return np.arange(1, len(self.items) + 1) - self.offsets[self.user_rows]

    def of_users(self, users: slice) -> "Pairs":
        offsets = self.offsets[users.start : users.stop + 1]
        return Pairs(self.users[users], offsets - offsets[0], self.items[offsets[0] : offsets[-1]])

    def keep(self, wanted: Flags) -> "Pairs":
        counts = np.bincount(self.user_rows[wanted], minlength=len(self.users))
        return Pairs(self.users, offsets_of(counts), self.items[wanted])


class PairFeatures:
    """A source of features of a user and an item, as things stood when the snapshot's day began."""

    def __init__(self, snapshot: Snapshot, calendar: FitCalendar) -> None:
        self.snapshot = snapshot
        self.calendar = calendar

    def fit(self) -> object:
        """What it has learned, from the calendar. Most learn nothing."""
        return None

    def features(self, pairs: Pairs) -> dict[str, Floats]:
        """By name, a number for each pair."""
        return {}


class Channel(PairFeatures, ABC):
    """One way to find candidates. Its features are its scores of any pairs, proposed or not."""

    @classmethod
    def suits(cls, history: History) -> bool:
        return True

    @abstractmethod
    def propose(self, users: Ints, allowed: Allowed, length: int) -> Lists: ...


def recent_takes(snapshot: Snapshot, users: Ints, limit: int, half_life: float) -> Sparse:
    """Each user's last signals, weighted by how long before their very last one they came."""
    takes = snapshot.history.activity.signals
    rows, offsets = takes.recent(users, snapshot.day, limit)
    days = takes.days[rows]
    ages = days[offsets[1:][owners_of(offsets)] - 1] - days
    return Sparse(offsets, takes.items[rows], np.exp2(np.maximum(-ages / half_life, -30), dtype=np.float32))


def normalised(matrix: Sparse, power: float = 1.0) -> Sparse:
    """Each row over a power of its sum."""
    owners = owners_of(matrix.offsets)
    sums = np.bincount(owners, matrix.values)
    return matrix._replace(values=(matrix.values / sums[owners] ** power).astype(np.float32))
