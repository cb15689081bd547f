"""Daily aggregates by a key, read as decayed sums over the days before any given day."""

from dataclasses import dataclass

import numpy as np

from nightrank.arrays import Array, Floats, Ints, Offsets, kernel
from nightrank.feature_store.database import Database, identifier

HALF_LIVES = (1, 4, 16, 128)
"""In days."""

DECAY = np.exp2(-np.arange(4096)[:, None] / HALF_LIVES).astype(np.float32)
"""The weight of a day's events at each half-life, by how many days lie between it and the last."""
DECAY[DECAY < 1e-20] = 0


@dataclass(frozen=True)
class Counts:
    sums: dict[str, Floats]
    """For each measure, a row for each key and a column for each half-life."""
    idle_days: Floats
    """Since the key's last event; NaN if it has none."""


@dataclass(frozen=True)
class Counter:
    keys: Array
    offsets: Offsets
    days: Ints
    measures: tuple[str, ...]
    values: Floats

    @classmethod
    def aggregate(cls, db: Database, relation: str, key: str, measures: dict[str, str]) -> "Counter":
        """`measures` are SQL aggregates, which must sum integers: float sums vary with the thread count."""
        sums = ", ".join(f"({sql})::FLOAT AS {identifier(name)}" for name, sql in measures.items())
        daily = db.execute(f"""
            SELECT ({key})::BIGINT AS key, day, {sums} FROM {relation} GROUP BY ALL ORDER BY key, day
        """).fetchnumpy()
        starts = np.flatnonzero(np.diff(daily["key"], prepend=-1))
        values = np.column_stack([daily[name] for name in measures])
        offsets = np.append(starts, len(values))
        return cls(np.asarray(daily["key"])[starts], offsets, np.asarray(daily["day"]), tuple(measures), values)

    def spans(self, keys: Array) -> tuple[Offsets, Offsets]:
        """Where each key's days start and stop."""
        return self.offsets[np.searchsorted(self.keys, keys)], self.offsets[np.searchsorted(self.keys, keys, "right")]

    def before(self, day: int, keys: Array) -> Counts:
        sums = np.zeros((len(keys), len(self.measures), len(HALF_LIVES)), np.float32)
        idle = np.full(len(keys), np.nan, np.float32)
        _decayed_sums(*self.spans(keys), self.days, self.values, day, DECAY, sums, idle)
        return Counts(dict(zip(self.measures, sums.transpose(1, 0, 2), strict=True)), idle)


@kernel
def _decayed_sums(
    first: Offsets,
    last: Offsets,
    days: Ints,
    values: Floats,
    day: int,
    decay: Floats,
    sums: Floats,
    idle: Floats,
) -> None:
    for key in range(len(first)):
        for row in range(first[key], last[key]):
            if days[row] >= day:
                break
            idle[key] = day - days[row]
            age = min(day - 1 - days[row], len(decay) - 1)
            for measure in range(values.shape[1]):
                for horizon in range(len(HALF_LIVES)):
                    sums[key, measure, horizon] += values[row, measure] * decay[age, horizon]
