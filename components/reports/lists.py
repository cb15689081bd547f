"""The published lists beside the night before's, and a few of them to read."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nightrank.arrays import Array
from nightrank.components.metrics.curves import number_shift
from nightrank.components.metrics.lists import CUTOFF
from nightrank.components.ranking.output import Night, Output
from nightrank.feature_store.history import History
from nightrank.results import ShownItem

_RUNS, _USERS_A_RUN = 8, 250
"""Neighbouring users share a row group, so a sample in runs reads little of a large file."""
_SHOWN = 5
_SCORE_BINS = 30
_KINDS_OF_USER = {"A light user": 0.15, "A typical user": 0.5, "A heavy user": 0.9}


@dataclass(frozen=True)
class Turnover:
    """Among the sampled users who had a list on both nights."""

    users: int
    new: float
    """The share of tonight's places whose item was not in the user's last list."""
    new_at_top: float
    """The same for the first CUTOFF places of both."""


@dataclass(frozen=True)
class Scores:
    edges: Array
    tonight: Array
    """Each bin's share of the listed scores."""
    before: Array | None
    shift: float | None


@dataclass(frozen=True)
class SampleList:
    kind: str
    user: str | None
    """None for the visitors' list."""
    positives: int
    recent: list[str]
    items: list[ShownItem]


def sample_rows(history: History, output: Output, night: Night) -> pa.Table:
    """Users are in order of their first event, so the runs reach from the oldest to the newest."""
    starts = np.linspace(0, max(len(history.users) - _USERS_A_RUN, 0), _RUNS).astype(int)
    codes = np.unique(np.add.outer(starts, np.arange(min(_USERS_A_RUN, len(history.users)))))
    users = history.users.ids.take(codes[:: 1 + night.top_n // 200]).to_pylist()
    return output.lists_of(night.date, users, ["user_id", "item_id", "rank", "score", "source"])


def turnover(tonight: pa.Table, before: pa.Table) -> Turnover | None:
    earlier = before.select(["user_id", "item_id", "rank"]).rename_columns({"rank": "old_rank"})
    users = earlier.group_by("user_id").aggregate([])
    both = tonight.join(users, "user_id", join_type="left semi").join(earlier, ["user_id", "item_id"])
    if not len(both):
        return None
    old, top = both["old_rank"].fill_null(0).to_numpy(), both["rank"].to_numpy() <= CUTOFF
    return Turnover(len(both["user_id"].unique()), (old == 0).mean(), ((old == 0) | (old > CUTOFF))[top].mean())


def score_spread(tonight: pa.Table, before: pa.Table | None) -> Scores:
    samples = [rows["score"].to_numpy() for rows in (tonight, before) if rows]
    low, high = np.quantile(np.concatenate(samples), [0, 0.995])
    edges = np.histogram_bin_edges([], _SCORE_BINS, (float(low), float(high)))
    shares = [np.histogram(scores.clip(edges[0], edges[-1]), edges)[0] / len(scores) for scores in samples]
    return Scores(edges, shares[0], *((shares[1], number_shift(*samples)) if before else (None, None)))


def source_shares(rows: pa.Table) -> dict[str, float]:
    return {name: count / len(rows) for name, count in Counter(rows["source"].to_pylist()).most_common()}


def sample_lists(history: History, rows: pa.Table, night: Night) -> list[SampleList]:
    """Of users with few, some and many positives, and the visitors'. Titles are left to the caller."""
    ids = rows["user_id"].unique()
    codes = history.users.codes_of(ids)
    starts, stops = history.takes.spans(codes, history.day)
    order = np.argsort(stops - starts, kind="stable")
    order = order[(stops - starts)[order] > 0]
    picks = {order[int(place * len(order))]: kind for kind, place in _KINDS_OF_USER.items()} if len(order) else {}
    samples = []
    for at, kind in picks.items():
        recent = history.items.ids.take(history.takes.items[starts[at] : stops[at]][::-1][:_SHOWN]).to_pylist()
        listed = rows.filter(pc.equal(rows["user_id"], ids[at]))[:_SHOWN].to_pylist()
        items = [ShownItem(**row) for row in listed]
        samples.append(SampleList(kind, ids[at].as_py(), stops[at] - starts[at], recent, items))
    visitors = [each.shown() for each in night.unknown_visitors[:_SHOWN]]
    return [*samples, SampleList("Any visitor without a list", None, 0, [], visitors)]
