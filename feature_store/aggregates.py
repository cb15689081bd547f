"""Users' own windowed aggregates, such as a user's spend over the 30 days before a day."""

from dataclasses import dataclass

import numpy as np

from nightrank.arrays import Array, Floats, Ints, Offsets, kernel
from nightrank.config.inputs import Feature
from nightrank.feature_store.coded_log import CODED, day_of
from nightrank.feature_store.counters import Counter
from nightrank.feature_store.database import Database
from nightrank.feature_store.streams import stored_name

_KEYS = {"user": "user", "item": "item", "pair": "(user::BIGINT << 32) + item"}


@dataclass(frozen=True)
class Aggregate:
    feature: Feature
    daily: Counter

    @classmethod
    def load(cls, db: Database, feature: Feature) -> "Aggregate":
        """Over the events whose value is not null. True counts as 1."""
        text = stored_name(feature.name)
        rows = f"""(
            SELECT
                user_codes.code AS user, item_codes.code AS item, {day_of("day")} AS day,
                coalesce(try_cast({text} AS DECIMAL(38, 8)), try_cast({text} AS BOOLEAN)::INTEGER) AS value
            FROM heeded {CODED} WHERE main AND {"value" if feature.aggregate != "count" else text} NOT NULL)"""
        measures = {"rows": "count(*)"} | {name: f"coalesce({name}(value), 0)" for name in ("sum", "min", "max")}
        return cls(feature, Counter.aggregate(db, rows, _KEYS[str(feature.by)], measures))

    def before(self, day: int, keys: Array) -> Floats:
        """Sums and counts of nothing are zero; the others are missing."""
        totals = np.tile(np.array([0, 0, np.nan, np.nan], np.float32), (len(keys), 1))
        _fold(*self.daily.spans(keys), self.daily.days, self.daily.values, day - self.feature.days, day, totals)
        count, total, least, most = totals.T
        mean = total / np.where(count > 0, count, np.nan)
        figures: dict[str, Floats] = {"count": count, "sum": total, "min": least, "max": most, "mean": mean}
        return figures[self.feature.aggregate]


def pair_keys(users: Array, items: Array) -> Array:
    return np.asarray((users.astype(np.int64) << 32) + items)


@kernel
def _fold(first: Offsets, last: Offsets, days: Ints, values: Floats, start: int, stop: int, totals: Floats) -> None:
    for key in range(len(first)):
        for row in range(first[key], last[key]):
            if start <= days[row] < stop:
                totals[key, 0] += values[row, 0]
                totals[key, 1] += values[row, 1]
                if not totals[key, 2] <= values[row, 2]:
                    totals[key, 2] = values[row, 2]
                if not totals[key, 3] >= values[row, 3]:
                    totals[key, 3] = values[row, 3]
