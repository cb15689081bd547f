"""The stage of an item's life on a day: how popular and how new it is, in coarse classes.

Some users take what is new and everywhere; others dig through the back catalogue. Comparing an
item's stage today with the stages of a user's earlier positives, at the time, tells them apart.
"""

import numpy as np

from nightrank.arrays import Array, Floats, Ints, Offsets, allocating_kernel
from nightrank.feature_store.counters import DECAY, Counter

CLASSES = 16
HORIZON = 1
"""Popularity is the share of positives at this one of the counters' half-lives."""


def stages_of(shares: Array, ages: Array) -> dict[str, Ints]:
    """From an item's share of positives and the days since its first event."""
    logs = {"popularity": -np.log(shares + 1e-12), "age": 2 * np.log1p(ages.clip(0, 100))}
    return {name: values.clip(0, CLASSES - 1).astype(np.int32) for name, values in logs.items()}


def stages_then(by_item: Counter, first_days: Ints, items: Ints, days: Ints) -> dict[str, Ints]:
    """Each item's stage at the end of the day beside it, or of the last one on which a label of it settled."""
    daily = np.ascontiguousarray(by_item.values[:, by_item.measures.index("taken")])
    first = int(by_item.days.min())
    totals = np.bincount(by_item.days - first, daily).astype(np.float32)
    every_day = np.arange(len(totals), dtype=np.int32)
    running = _running_sums(by_item.offsets, by_item.days, daily, DECAY[1, HORIZON])
    running /= (
        _running_sums(np.array([0, len(totals)]), every_day, totals, DECAY[1, HORIZON])[by_item.days - first] + 1e-20
    )
    rows = _rows_of(*by_item.spans(np.arange(len(first_days))), by_item.days, items, days)
    return stages_of(np.where(rows >= 0, running[rows], 0), days - first_days[items])


@allocating_kernel
def _running_sums(offsets: Offsets, days: Ints, values: Floats, decay: float) -> Floats:
    sums = values.copy()
    for key in range(len(offsets) - 1):
        for row in range(offsets[key] + 1, offsets[key + 1]):
            sums[row] += sums[row - 1] * decay ** (days[row] - days[row - 1])
    return sums


@allocating_kernel
def _rows_of(first: Offsets, last: Offsets, days: Ints, items: Ints, wanted: Ints) -> Offsets:
    """-1 where the item has no row yet."""
    rows = first[items]
    for at in range(len(items)):
        earlier = np.searchsorted(days[rows[at] : last[items[at]]], wanted[at], "right")
        rows[at] = rows[at] + earlier - 1 if earlier else -1
    return rows
