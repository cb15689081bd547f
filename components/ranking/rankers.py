"""The ways to make lists: a model over recalled candidates or the catalogue, one channel, or earlier lists."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import expit

from nightrank.arrays import Array, Floats, Ints, allocating_kernel, blocks
from nightrank.components.kernels.top_n import Allowed, Lists, empty_lists, offer_runs
from nightrank.components.model import Model
from nightrank.components.recall.calendar import FitCalendar
from nightrank.components.recall.channel import Channel, Pairs
from nightrank.components.recall.recall import PRERANK, TRENDING, Candidates, Recall
from nightrank.components.scoring.rows import Encoded, Side
from nightrank.feature_store.snapshot import Snapshot

_PAIRS_AT_A_TIME = 120_000


@dataclass(frozen=True)
class Ranked:
    users: Ints
    items: Ints
    """A row for each user, best first; -1 is an empty place."""
    scores: Floats
    sources: Array
    """Places in the ranker's `sources`."""


class Ranker(Protocol):
    sources: list[str]

    def rank(self, users: Ints, allowed: Allowed, length: int) -> Ranked: ...


def recall_on(calendar: FitCalendar, day: int, prerank: Model | None = None) -> Recall:
    recall = Recall(Snapshot(calendar.history, day), calendar)
    if prerank:
        recall.channels[PRERANK] = CatalogueRanker(prerank, recall.snapshot)
    return recall


def model_ranker(model: Model, recall: Recall) -> Ranker:
    catalogue = recall.snapshot.history.config.ranking.mode == "catalogue"
    return CatalogueRanker(model, recall.snapshot) if catalogue else CandidateRanker(model, recall)


class CatalogueRanker(Channel):
    """Exact over every eligible item. With a cheap model, it is also the pre-rank channel."""

    def __init__(self, model: Model, snapshot: Snapshot) -> None:
        self.sources = ["catalogue"]
        self._user_parts = _user_parts(model, snapshot)
        eligible = np.flatnonzero(snapshot.eligible).astype(np.int32)
        # The likeliest items first, so that few later ones have to be inserted.
        items, nobody = _item_parts(model, snapshot), np.zeros(len(eligible), np.int32)
        stranger = self._user_parts(np.array([snapshot.history.users.unknown], np.int32))
        nothing = Encoded.empty(len(eligible), model.encoder.field_starts[-1])
        logits = model.predictor.pair_logits(stranger, items, nothing, nobody, eligible)
        self._scorer = model.predictor.catalogue(items, eligible[np.argsort(-logits, kind="stable")])

    def propose(self, users: Ints, allowed: Allowed, length: int) -> Lists:
        return self._scorer.top(self._user_parts(users), allowed, length)

    def rank(self, users: Ints, allowed: Allowed, length: int) -> Ranked:
        items, logits = self.propose(users, allowed, length)
        return Ranked(users, items, expit(logits), np.zeros(items.shape, np.int8))


class CandidateRanker:
    def __init__(self, model: Model, recall: Recall) -> None:
        self.sources = list(recall.channels)
        self._model, self._recall = model, recall
        self._user_parts = _user_parts(model, recall.snapshot)
        self._item_parts = _item_parts(model, recall.snapshot)

    def rank(self, users: Ints, allowed: Allowed, length: int) -> Ranked:
        candidates = self._recall.candidates(users, allowed)
        ranked = _best(candidates, self._logits(candidates.pairs), allowed, length)
        expit(ranked.scores, out=ranked.scores)
        return ranked

    def _logits(self, pairs: Pairs) -> Floats:
        """A few users at a time, so that their pairs' features stay in the cache."""
        model, user_parts = self._model, self._user_parts(pairs.users)
        logits = np.empty(len(pairs.items), np.float32)
        for users in blocks(len(pairs.users), max(1, _PAIRS_AT_A_TIME * len(pairs.users) // (len(logits) + 1))):
            some = pairs.of_users(users)
            encoded = model.encoder.encode_side(Side.PAIR, self._recall.pair_features(some))
            logits[pairs.offsets[users.start] : pairs.offsets[users.stop]] = model.predictor.pair_logits(
                user_parts, self._item_parts, encoded, some.user_rows + np.int32(users.start), some.items
            )
        return logits


class ChannelRanker:
    """A channel's own order, filled up from trending. Its scores, 1/position, only order the items."""

    def __init__(self, name: str, recall: Recall) -> None:
        self.sources = list(dict.fromkeys([name, TRENDING]))
        self._recall = recall

    def rank(self, users: Ints, allowed: Allowed, length: int) -> Ranked:
        proposals = [self._recall.proposals(name, users, allowed) for name in self.sources]
        candidates = self._recall.merge(users, proposals, by_rank=False)
        return _best(candidates, (1 / candidates.pairs.positions).astype(np.float32), allowed, length)


class RestoredRanker:
    """An earlier night's lists under today's rules, filled up from trending. The fill scores below all else."""

    def __init__(self, earlier: Lists, recall: Recall) -> None:
        self.sources = ["restored", TRENDING]
        self._earlier, self._recall = earlier, recall

    def rank(self, users: Ints, allowed: Allowed, length: int) -> Ranked:
        items, scores = self._earlier.items[users], self._earlier.scores[users]
        candidates = self._recall.merge(users, [items, self._recall.proposals(TRENDING, users, allowed)], by_rank=False)
        pairs = candidates.pairs
        lowest = np.where(items >= 0, scores, 1).min(axis=1)
        merged = (lowest[pairs.user_rows] / (1 + pairs.positions)).astype(np.float32)
        merged[candidates.sources == 0] = scores[items >= 0]
        return _best(candidates, merged, allowed, length)


def _user_parts(model: Model, snapshot: Snapshot) -> Callable[[Ints], list[Array]]:
    return lambda users: model.predictor.parts(Side.USER, model.encoder.encode_side(Side.USER, snapshot.users(users)))


def _item_parts(model: Model, snapshot: Snapshot) -> list[Array]:
    return model.predictor.parts(Side.ITEM, model.encoder.encode_side(Side.ITEM, snapshot.items))


def _best(candidates: Candidates, scores: Floats, allowed: Allowed, length: int) -> Ranked:
    pairs = candidates.pairs
    lists = empty_lists(len(pairs.users), length)
    offer_runs(lists, allowed, pairs.offsets, pairs.items, scores)
    sources = _sources_of(lists.items, pairs.offsets, pairs.items, candidates.sources, len(allowed.eligible))
    return Ranked(pairs.users, *lists, sources)


@allocating_kernel
def _sources_of(listed: Ints, offsets: Array, items: Ints, sources: Array, catalogue: int) -> Array:
    found, by_item = np.zeros(listed.shape, np.int8), np.zeros(catalogue, np.int8)
    for user in range(len(listed)):
        for pair in range(offsets[user], offsets[user + 1]):
            by_item[items[pair]] = sources[pair]
        for place in range(listed.shape[1]):
            found[user, place] = by_item[listed[user, place]]
    return found
