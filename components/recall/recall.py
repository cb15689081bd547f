"""One day's channels together: candidates for users, and features for any pairs."""

from dataclasses import dataclass

import numpy as np

from nightrank.arrays import Array, Floats, Ints, Offsets, allocating_kernel, distinct_codes
from nightrank.components.encoding import Examples
from nightrank.components.kernels.top_n import Allowed
from nightrank.components.recall.affinity import Affinity
from nightrank.components.recall.calendar import FitCalendar
from nightrank.components.recall.channel import Channel, PairFeatures, Pairs
from nightrank.components.recall.covisitation import Covisitation
from nightrank.components.recall.fm_recall import FmRecall, NewItems
from nightrank.components.recall.lookalikes import Lookalikes
from nightrank.components.recall.own_history import OwnHistory
from nightrank.components.recall.pair_history import PairHistory
from nightrank.components.recall.rules import Rules
from nightrank.components.recall.stage_affinity import StageAffinity
from nightrank.components.recall.trending import Trending
from nightrank.config import Config
from nightrank.errors import ConfigError, did_you_mean
from nightrank.feature_store.frame import Frame
from nightrank.feature_store.snapshot import Snapshot

TRENDING = "trending"
PRERANK = "prerank"
"""A factorised model's pass over the whole catalogue. It is trained beside the candidates."""

CHANNELS: dict[str, type[Channel]] = {
    "history": OwnHistory,
    TRENDING: Trending,
    "covisitation": Covisitation,
    "fm": FmRecall,
    "new_items": NewItems,
}
PAIR_FEATURES: list[type[PairFeatures]] = [PairHistory, Affinity, StageAffinity, Lookalikes]


def wanted_channels(config: Config) -> set[str]:
    known = [*CHANNELS, PRERANK]
    for name in config.recall.channels or ():
        if name not in known:
            raise ConfigError(
                f'recall.channels: there is no "{name}". There are: {", ".join(known)}.{did_you_mean(name, known)}'
            )
    if config.ranking.mode == "catalogue":
        return {TRENDING}
    wanted = {TRENDING, *(known if config.recall.channels is None else config.recall.channels)}
    return wanted if config.labelled else wanted - {PRERANK}


@dataclass(frozen=True)
class Candidates:
    pairs: Pairs
    sources: Array
    """For each pair, the number of the channel that placed it highest."""


class Recall:
    def __init__(self, snapshot: Snapshot, calendar: FitCalendar) -> None:
        history = snapshot.history
        self.snapshot, self.calendar, self.rules = snapshot, calendar, Rules(snapshot)
        self.channels = {
            name: channel(snapshot, calendar)
            for name, channel in CHANNELS.items()
            if name in wanted_channels(history.config) and channel.suits(history)
        }
        self._others = [source(snapshot, calendar) for source in PAIR_FEATURES]

    @property
    def sources(self) -> list[PairFeatures]:
        """Of pair features. Catalogue mode has none."""
        if self.snapshot.history.config.ranking.mode == "catalogue":
            return []
        return [*self._others, *self.channels.values()]

    def proposals(self, name: str, users: Ints, allowed: Allowed) -> Ints:
        """Trending obeys the cap on groups, so its items alone make a full list. The others leave a choice."""
        config = self.snapshot.history.config
        length = min(max(config.recall.per_channel, config.ranking.top_n), len(allowed.eligible))
        rules = allowed if name == TRENDING else allowed._replace(cap=3 * allowed.cap)
        return self.channels[name].propose(users, rules, length).items

    def candidates(self, users: Ints, allowed: Allowed) -> Candidates:
        return self.merge(users, [self.proposals(name, users, allowed) for name in self.channels], by_rank=True)

    def merge(self, users: Ints, proposals: list[Ints], by_rank: bool) -> Candidates:
        """Each item once: taking the channels in turns `by_rank`, or else one after another."""
        ranks = np.concatenate([np.arange(items.shape[1]) for items in proposals])
        sources = np.repeat(np.arange(len(proposals), dtype=np.int8), [items.shape[1] for items in proposals])
        order = np.argsort(ranks, kind="stable") if by_rank else np.arange(len(ranks))
        offsets, items, columns = _first_mentions(np.hstack(proposals), order, len(self.snapshot.eligible))
        return Candidates(Pairs(users, offsets, items), sources[columns])

    def pair_features(self, pairs: Pairs) -> Frame:
        features: dict[str, Floats] = {}
        for source in self.sources:
            features |= source.features(pairs)
        return Frame.of(len(pairs.items), features)

    def examples(self, users: Ints, items: Ints, labels: Array, contexts: Ints | None = None) -> Examples:
        """Feature rows for any pairs, in their order. Without `contexts`, those that ranking assumes."""
        situations = users[:, None] if contexts is None else np.column_stack([users, contexts])
        order = np.lexsort(situations.T[::-1])
        starts = np.diff(situations[order], axis=0, prepend=-1).any(axis=1)
        distinct = situations[order[starts]]
        user_frame = self.snapshot.users(distinct[:, 0].copy(), None if contexts is None else distinct[:, 1:])
        offsets = np.flatnonzero(np.diff(users[order], prepend=-1, append=-1))
        pair_frame = self.pair_features(Pairs(users[order[offsets[:-1]]], offsets, items[order]))
        back = np.empty(len(order), np.int64)
        back[order] = np.arange(len(order))
        item_codes, item_rows = distinct_codes(items)
        pointers = (np.cumsum(starts, dtype=np.int32) - 1)[back], item_rows
        return Examples(
            user_frame, self.snapshot.items.take(item_codes), pair_frame.take(back), *pointers, labels, users
        )


@allocating_kernel
def _first_mentions(proposed: Ints, order: Offsets, catalogue: int) -> tuple[Offsets, Ints, Ints]:
    offsets = np.zeros(len(proposed) + 1, np.int64)
    items, columns = np.empty(proposed.size, np.int32), np.empty(proposed.size, np.int32)
    last_user, count = np.full(catalogue, -1, np.int32), 0
    for user in range(len(proposed)):
        for column in order:
            item = proposed[user, column]
            if item >= 0 and last_user[item] != user:
                last_user[item], items[count], columns[count] = user, item, column
                count += 1
        offsets[user + 1] = count
    return offsets, items[:count], columns[:count]
