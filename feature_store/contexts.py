"""The columns that describe an impression's circumstances, coded as integers."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nightrank.arrays import Array, Floats
from nightrank.config import Config
from nightrank.feature_store.counters import Counter
from nightrank.feature_store.database import Database
from nightrank.feature_store.delimited import column_key
from nightrank.feature_store.streams import stored_name

MAX_GROUPS = 64
"""A column with more values than this is a feature, but has no rates of its own."""


@dataclass(frozen=True)
class ContextValues:
    name: str
    values: pa.Array
    """As text. The code after the last stands for a value that is missing or new."""
    numbers: Floats | None
    """By code, for the position and for a numeric column with many values."""
    is_position: bool

    @property
    def has_rates(self) -> bool:
        """Whether each user has rates by it."""
        return len(self.values) <= MAX_GROUPS and not self.is_position

    def keys(self, users: Array, codes: Array | int) -> Array:
        return users.astype(np.int64) * (len(self.values) + 1) + codes


@dataclass(frozen=True)
class Context(ContextValues):
    overall: Counter
    by_user: Counter


def code_contexts(db: Database, config: Config) -> list[ContextValues]:
    """Also creates a table `values<n>(value, code)` for each."""
    coded = []
    for at, name in enumerate(sorted(set(map(column_key, config.context_columns)))):
        db.execute(f"""
            CREATE OR REPLACE TABLE values{at} AS
            SELECT value, (row_number() OVER (ORDER BY try_cast(value AS FLOAT), value) - 1)::INTEGER AS code
            FROM (SELECT DISTINCT {stored_name(name)} AS value FROM events WHERE value IS NOT NULL)
        """)
        found = db.sql(
            f"SELECT value, try_cast(value AS FLOAT) AS number FROM values{at} ORDER BY code"
        ).to_arrow_table()
        numbers = np.append(found["number"].to_numpy(), np.float32("nan"))
        is_position = name == column_key(config.events.position or "")
        numeric = np.isfinite(numbers).sum() >= 0.98 * len(found) and not name.endswith("id")
        wanted = numeric and (is_position or len(found) > MAX_GROUPS)
        coded.append(ContextValues(name, found["value"].combine_chunks(), numbers if wanted else None, is_position))
    return coded


def count_context(db: Database, at: int, context: ContextValues) -> Context:
    rates = {"shown": "count(*)", "taken": "sum(label)", "expected": "sum(expected) / 1e6"}
    settled = "(SELECT * REPLACE (settled_day AS day) FROM log WHERE trusted AND label NOT NULL)"
    overall = Counter.aggregate(db, settled, f"context{at}", rates)
    by_user = Counter.aggregate(db, settled, f"user::BIGINT * {len(context.values) + 1} + context{at}", rates)
    return Context(**vars(context), overall=overall, by_user=by_user)
