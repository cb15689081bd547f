"""The periods that examples come from: a day of impressions, or a horizon of a log with no label."""

import itertools
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse

from nightrank.arrays import Array, Flags, Ints
from nightrank.components.encoding import Examples
from nightrank.components.recall.calendar import FitCalendar
from nightrank.components.recall.channel import Pairs
from nightrank.components.recall.recall import Recall
from nightrank.days import day_start
from nightrank.feature_store.history import History
from nightrank.feature_store.snapshot import Snapshot

_RANDOM_NEGATIVES = 150


@dataclass(frozen=True)
class Window:
    """Features are from before `start`, and labels from `start` up to `stop`. Windows never overlap."""

    start: int
    stop: int
    size: int
    """Its impressions, or its active users."""
    period: tuple[int, int] = (0, 0)
    """The times of its impressions, in microseconds."""


def windows_of(history: History, before: Window | None = None) -> list[Window]:
    """Those with any event, newest first. With `before`, the impressions that settle before it begins."""
    config = history.config
    if config.labelled:
        log = history.impressions
        end = before.period[0] - log.wait if before else 2**62
        periods = {
            day: (day_start(day, config.timezone), min(day_start(day + 1, config.timezone), end))
            for day in log.days[::-1].tolist()
        }
        return [Window(day, day + 1, log.count(*each), each) for day, each in periods.items() if log.count(*each)]
    days = np.unique(history.by_item.days)
    first, stop = int(days[0]), int(days[-1]) + 1
    # A short log gets a shorter horizon, which leaves it something to train, stop and test on.
    length = max(1, min(config.ranking.horizon_days, (stop - first) // 5))
    starts = [
        start for start in range(stop - length, first, -length) if ((days >= start) & (days < start + length)).any()
    ]
    return [
        Window(start, start + length, len(history.takes.between(start, start + length, len(history.items) + 1)[0]))
        for start in starts[: config.training.max_windows]
    ]


def cut_by_time(history: History, shares: tuple[float, float]) -> list[list[Window]]:
    """Three runs of windows, each newest first, for a log too short to be split at the ends of days."""
    log = history.impressions
    cuts = [0, *log.times[(np.array(shares) * len(log.times)).astype(int)].tolist(), 2**62]
    runs = []
    for start, stop in itertools.pairwise(cuts):
        periods = [(w, (max(w.period[0], start), min(w.period[1], stop - log.wait))) for w in windows_of(history)]
        runs.append([replace(w, size=log.count(*each), period=each) for w, each in periods if log.count(*each)])
    return runs


def truth_of(recall: Recall, window: Window, user_share: float = 1.0) -> tuple[Ints, scipy.sparse.csr_array]:
    """The users who took something in the window that a list could have held, and what they took."""
    history = recall.snapshot.history
    users, taken = history.takes.between(window.start, window.stop, len(history.items) + 1)
    sampled = _sampled(history, window, users, user_share)
    users, taken = users[sampled], taken[sampled].sign()
    taken = (taken - taken.multiply(recall.rules.excluded(users).sign())).tocsr()
    taken.eliminate_zeros()
    active = np.diff(taken.indptr) > 0
    return users[active], taken[active]


def examples_of(calendar: FitCalendar, user_share: float, negative_share: float, window: Window) -> Examples:
    history = calendar.history
    recall = Recall(Snapshot(history, window.start), calendar)
    rng = np.random.default_rng([history.config.seed, window.start % 2**32])
    if history.config.labelled:
        shown = history.impressions.between(*window.period)
        kept = _sampled(history, window, shown.users, user_share) & keep_negatives(shown.labels, negative_share, rng)
        return recall.examples(shown.users[kept], shown.items[kept], shown.labels[kept], shown.contexts[kept])

    users, taken = truth_of(recall, window, user_share)
    pairs = _recalled(recall, users) if history.config.ranking.mode == "recall" else _drawn(recall, users, taken, rng)
    rows, columns = taken.nonzero()
    keys = pairs.user_rows.astype(np.int64) * taken.shape[1] + pairs.items
    labels = np.isin(keys, rows.astype(np.int64) * taken.shape[1] + columns).astype(np.uint8)
    kept = keep_negatives(labels, negative_share, rng)
    return recall.examples(users[pairs.user_rows[kept]], pairs.items[kept], labels[kept])


def fit_channels(calendar: FitCalendar, day: int) -> None:
    """Have the calendar make the fits that this day uses."""
    for source in Recall(Snapshot(calendar.history, day), calendar).sources:
        source.fit()


def keep_negatives(labels: Array, share: float, rng: np.random.Generator) -> Flags:
    return (labels == 1) | (rng.random(len(labels)) < share)  # type: ignore[no-any-return]


def _sampled(history: History, window: Window, users: Ints, share: float) -> Flags:
    """Whole users, and other ones in each window."""
    rng = np.random.default_rng([history.config.seed, window.start % 2**32, 1])
    return rng.random(len(history.users))[users] < share


def _recalled(recall: Recall, users: Ints) -> Pairs:
    return recall.candidates(users, recall.rules.allowed(users)).pairs


def _drawn(recall: Recall, users: Ints, taken: scipy.sparse.csr_array, rng: np.random.Generator) -> Pairs:
    """A model that will rank the whole catalogue must learn from all of it: positives and random items."""
    eligible = np.flatnonzero(recall.snapshot.eligible)
    draws = _RANDOM_NEGATIVES * len(users) if len(eligible) else 0
    cells = np.arange(draws) // _RANDOM_NEGATIVES, rng.choice(eligible, draws)
    chosen = (scipy.sparse.csr_array((np.ones(draws), cells), taken.shape) + taken).sign()
    chosen = (chosen - chosen.multiply(recall.rules.excluded(users).sign())).tocsr()
    chosen.eliminate_zeros()
    pairs = Pairs(users, chosen.indptr.astype(np.int64), chosen.indices.astype(np.int32))
    return pairs.keep(recall.snapshot.eligible[pairs.items])
