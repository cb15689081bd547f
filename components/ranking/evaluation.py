"""Judging whole lists: the held-out model's beside each channel's, and earlier published ones."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import date

import numpy as np

from nightrank.components.kernels.top_n import Lists, empty_lists
from nightrank.components.metrics.bootstrap import mean_resampled
from nightrank.components.metrics.lists import CUTOFF, Hits, ListQuality
from nightrank.components.model import Model
from nightrank.components.ranking.output import Output
from nightrank.components.ranking.rankers import model_ranker, recall_on
from nightrank.components.recall.calendar import FitCalendar
from nightrank.components.windows import Window, truth_of
from nightrank.days import day_date, day_number
from nightrank.feature_store.history import History

MODEL = "model"
_USERS = 3000


@dataclass(frozen=True)
class ListReport:
    quality: dict[str, ListQuality] = field(default_factory=dict)
    """For MODEL and for each channel."""
    recalled: dict[str, float] = field(default_factory=dict)
    """The share of what users took that each channel, and "all" together, proposed."""
    better_channel: str | None = None
    """The best channel, if its lists clearly beat the model's."""


def evaluate_lists(
    calendar: FitCalendar, windows: list[Window], model: Model | None, prerank: Model | None
) -> ListReport:
    """On a sample of the users who took something in the test windows, against all that they took."""
    history, config = calendar.history, calendar.history.config
    length = min(CUTOFF, config.ranking.top_n)
    parts: dict[str, list[Hits]] = defaultdict(list)
    whose = []
    for window in windows:
        recall = recall_on(calendar, window.start, prerank)
        users, taken = truth_of(recall, window)
        step = 1 + len(users) * len(windows) // _USERS
        users, taken = users[::step], taken[::step]
        if not len(users):
            continue
        allowed = recall.rules.allowed(users)
        lists = {name: recall.proposals(name, users, allowed) for name in recall.channels}
        lists["all"] = np.hstack(list(lists.values()))
        if model:
            lists[MODEL] = model_ranker(model, recall).rank(users, allowed, length).items
        for name, items in lists.items():
            parts[name].append(Hits.of(_distinct(items) if name == "all" else items, taken))
        whose.append(users)
    hits = {name: Hits.concat(each) for name, each in parts.items()}
    recalled = {name: each.recall() for name, each in hits.items() if name != MODEL}
    quality = {name: each.quality(len(history.items), length) for name, each in hits.items() if name != "all"}
    if MODEL not in hits:
        return ListReport(quality, recalled)
    best = max(quality.keys() - {MODEL}, key=lambda name: (quality[name].ndcg, name))
    lead = mean_resampled(hits[best].ndcg(length) - hits[MODEL].ndcg(length), np.concatenate(whose), config.seed)
    return ListReport(quality, recalled, best if np.quantile(lead, 1 - config.selection.confidence) > 0 else None)


def evaluate_published(history: History, output: Output) -> tuple[date, ListQuality] | None:
    """The latest published night whose horizon has passed, against what its users then took."""
    horizon = history.config.ranking.horizon_days
    night = output.latest(before=day_date(history.day - horizon + 1))
    if night is None:
        return None
    start = day_number(night.date)
    users, taken = truth_of(recall_on(FitCalendar(history), start), Window(start, start + horizon, 0))
    items = published_lists(history, output, night.date, CUTOFF).items[users]
    served = (items >= 0).any(axis=1)
    return (night.date, Hits.of(items[served], taken[served]).quality(len(history.items))) if served.any() else None


def published_lists(history: History, output: Output, night: date, depth: int) -> Lists:
    """By tonight's codes. Items that are no longer known leave empty places."""
    rows = output.rows(night, depth)
    users, items = (side.codes_of(rows[f"{side.side}_id"].cast("string")) for side in (history.users, history.items))
    known = (users < len(history.users)) & (items < len(history.items))
    lists, places = empty_lists(len(history.users) + 1, depth), (users[known], rows["rank"].to_numpy()[known] - 1)
    lists.items[places], lists.scores[places] = items[known], rows["score"].to_numpy()[known]
    return lists


def _distinct(items: np.ndarray) -> np.ndarray:
    items = np.sort(items, axis=1)
    return np.where(np.diff(items, axis=1, prepend=-1) > 0, items, -1)
