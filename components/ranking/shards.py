"""Ranking a run of users into checked rows. A lineup travels to other processes, which set it up again."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from nightrank.arrays import Ints
from nightrank.components.kernels.top_n import Lists
from nightrank.components.model import Model
from nightrank.components.ranking.arms import CHAMPION_ARM, in_other_arm
from nightrank.components.ranking.list_checks import check_lists
from nightrank.components.ranking.rankers import ChannelRanker, Ranker, RestoredRanker, model_ranker, recall_on
from nightrank.components.recall.calendar import FitCalendar
from nightrank.components.recall.recall import Recall


@dataclass(frozen=True)
class Arm:
    by: Model | str | Lists
    """A model, the name of a channel, or earlier lists."""
    version: int | None = None


@dataclass(frozen=True)
class Lineup:
    calendar: FitCalendar
    champion: Arm
    prerank: Model | None = None
    other: Arm | None = None
    """For the experiment's share of users."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Lineup, tuple(getattr(self, field.name) for field in fields(self))

    @cached_property
    def recall(self) -> Recall:
        return recall_on(self.calendar, self.calendar.history.day, self.prerank)

    @cached_property
    def rankers(self) -> list[tuple[Ranker, int | None]]:
        return [(self._ranker(arm.by), arm.version) for arm in (self.champion, self.other) if arm]

    def _ranker(self, by: Model | str | Lists) -> Ranker:
        if isinstance(by, Model):
            return model_ranker(by, self.recall)
        return ChannelRanker(by, self.recall) if isinstance(by, str) else RestoredRanker(by, self.recall)


@dataclass(frozen=True)
class Shard:
    rows: pa.Table
    short_lists: int
    items: Ints
    """The distinct ones."""


def rank_shard(lineup: Lineup, block: slice) -> Shard:
    history = lineup.calendar.history
    experiment, top_n = history.config.experiment, history.config.ranking.top_n
    everyone = np.arange(block.start, block.stop, dtype=np.int32)
    arms = np.zeros(len(everyone), int)
    if experiment and lineup.other and block.start < history.users.unknown:
        arms[:] = in_other_arm(history.users.ids[block], experiment)

    tables, short, listed = [], 0, np.zeros(len(history.items) + 1, bool)
    for arm in np.unique(arms):
        users, (ranker, version) = everyone[arms == arm], lineup.rankers[arm]
        allowed = lineup.recall.rules.allowed(users)
        ranked = ranker.rank(users, allowed, min(top_n, len(listed)))
        check_lists(ranked, allowed)
        filled = ranked.items >= 0
        rows, places = np.nonzero(filled)
        columns = {
            "user_id": history.users.ids_as_given.take(
                pa.array(users[rows], mask=users[rows] == history.users.unknown)
            ),
            "item_id": history.items.ids_as_given.take(ranked.items[filled]),
            "rank": (places + 1).astype(np.int32),
            "score": ranked.scores[filled],
            "source": pa.array(ranker.sources).take(ranked.sources[filled]),
            "model_version": pa.repeat(pa.scalar(version, pa.int32()), len(rows)),
        }
        if experiment:
            columns["arm"] = pa.repeat(experiment.arm if arm else CHAMPION_ARM, len(rows))
        tables.append(pa.table(columns))
        short += int((filled.sum(axis=1) < top_n).sum())
        listed[ranked.items[filled]] = True
    return Shard(pa.concat_tables(tables), short, np.flatnonzero(listed).astype(np.int32))
