"""Pair features from the user's own past with the very item."""

import numpy as np

from nightrank.arrays import Array, Floats, Ints, Offsets, allocating_kernel
from nightrank.components.recall.channel import PairFeatures, Pairs
from nightrank.feature_store.aggregates import pair_keys
from nightrank.feature_store.counters import DECAY, HALF_LIVES
from nightrank.feature_store.snapshot import Snapshot
from nightrank.feature_store.timeline import Timeline

_VISIT_DECAYS = (0.6, 0.9, 1.0)
_NAMES = (
    *(f"pair_taken_{days}d" for days in HALF_LIVES),
    *(f"pair_visit_share_{decay}" for decay in _VISIT_DECAYS),
    "pair_shown_1d",
    "pair_shown_16d",
    "pair_idle_days",
    "pair_idle_visits",
    "pair_overdue",
)
_SHARES, _SHOWN, _IDLE_DAYS, _IDLE_VISITS, _OVERDUE = 4, 7, 9, 10, 11
_DAYS_TAKEN, _OLDEST = 12, 13


class PairHistory(PairFeatures):
    def features(self, pairs: Pairs) -> dict[str, Floats]:
        """A *visit* is a day on which the user had any event."""
        snapshot, history = self.snapshot, self.snapshot.history
        labelled = history.config.labelled
        if not history.activity.takes_return:
            wanted: tuple[str, ...] = ("pair_taken_16d", *_NAMES[_SHOWN : _IDLE_DAYS + 1]) if labelled else ()
        else:
            wanted = tuple(name for name in _NAMES if labelled or "shown" not in name)
        features = _from_timeline(snapshot, history.timeline, pairs, wanted)
        for kind, each in history.activity.kinds.items():
            found = _from_timeline(snapshot, each.timeline, pairs, (*_NAMES[:3], *_NAMES[_IDLE_DAYS:_OVERDUE]))
            features |= {name.replace("pair", f"pair_{kind}", 1): column for name, column in found.items()}
        for own in (each for each in history.aggregates if each.feature.by == "pair"):
            keys = pair_keys(pairs.users[pairs.user_rows], pairs.items)
            features[f"own.{own.feature.name}"] = own.before(snapshot.day, keys)
        return features


def _from_timeline(snapshot: Snapshot, timeline: Timeline, pairs: Pairs, wanted: tuple[str, ...]) -> dict[str, Floats]:
    if not wanted:
        return {}
    values = np.empty((len(wanted), len(pairs.items)), np.float32)
    places = np.array([_NAMES.index(name) for name in wanted], np.uint32)
    columns: tuple[Array, Array, Array, Array] = timeline.items, timeline.days, timeline.shown, timeline.taken
    spans = timeline.spans(pairs.users, snapshot.day)
    _features(*spans, *columns, snapshot.day, DECAY, len(snapshot.eligible), pairs.offsets, pairs.items, places, values)
    return dict(zip(wanted, values, strict=True))


@allocating_kernel
def _features(
    starts: Offsets,
    stops: Offsets,
    items: Ints,
    days: Ints,
    shown: Floats,
    taken: Floats,
    day: int,
    decay: Floats,
    catalogue: int,
    offsets: Offsets,
    wanted: Ints,
    features: Array,
    values: Floats,
) -> None:
    """Walks each user's rows from the newest. Row 0 of `sums` stands for an item with no past."""
    place = np.zeros(catalogue, np.uint32)
    sums = np.zeros((1 + (stops - starts).max() if len(starts) else 1, _OLDEST + 1), np.float32)
    sums[0, _IDLE_DAYS : _OVERDUE + 1] = np.nan
    weights, totals = np.empty(len(_VISIT_DECAYS), np.float32), np.empty(len(_VISIT_DECAYS), np.float32)
    for user in range(len(starts)):
        used = visits = 0
        weights[:], totals[:] = 1, 1
        for row in range(stops[user] - 1, starts[user] - 1, -1):
            if row + 1 < stops[user] and days[row] != days[row + 1]:
                visits += 1
                for at in range(len(weights)):
                    weights[at] = max(weights[at] * _VISIT_DECAYS[at], 1e-20)
                    totals[at] += weights[at]
            if place[items[row]] == 0:
                used += 1
                place[items[row]] = used
                sums[used] = 0
                sums[used, _IDLE_DAYS], sums[used, _IDLE_VISITS] = day - days[row], visits
            own, age = int(place[items[row]]), min(day - 1 - days[row], len(decay) - 1)
            for at in range(_SHARES):
                sums[own, at] += taken[row] * decay[age, at]
            sums[own, _SHOWN] += shown[row] * decay[age, 0]
            sums[own, _SHOWN + 1] += shown[row] * decay[age, 2]
            if taken[row]:
                for at in range(len(weights)):
                    sums[own, _SHARES + at] += weights[at]
                sums[own, _DAYS_TAKEN] += 1
                sums[own, _OLDEST] = day - days[row]
        for own in range(1, used + 1):
            for at in range(len(weights)):
                sums[own, _SHARES + at] /= totals[at]
            # Days since the last time, over the usual gap between times.
            span = sums[own, _OLDEST] - sums[own, _IDLE_DAYS]
            repeats = sums[own, _DAYS_TAKEN] - 1
            sums[own, _OVERDUE] = sums[own, _IDLE_DAYS] * repeats / span if repeats > 0 else np.nan
        for at, feature in enumerate(features):
            for pair in range(np.uint64(offsets[user]), np.uint64(offsets[user + 1])):
                values[at, pair] = sums[place[np.uint32(wanted[pair])], feature]
        for row in range(starts[user], stops[user]):
            place[items[row]] = 0
