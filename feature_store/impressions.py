"""The newest logged impressions, in a Parquet file that threads and Dask workers read a period from."""

import uuid
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

from nightrank.arrays import Array, Ints
from nightrank.config import Config
from nightrank.feature_store.database import Database, literal


@dataclass(frozen=True)
class Impressions:
    """In a fixed order, whatever their order in the source files."""

    users: Ints
    items: Ints
    labels: Array
    contexts: Ints
    """A column of codes for each context."""


@dataclass(frozen=True)
class ImpressionLog:
    path: Path
    days: Array
    times: Array
    """Of each row, ascending, in microseconds."""
    wait: int
    """How long after an impression its label settles."""

    @classmethod
    def write(cls, db: Database, config: Config, contexts: int) -> "ImpressionLog":
        """With the rows whose labels are settled and trusted, on as many days as training may use."""
        path = config.workspace_path / "scratch" / f"{uuid.uuid4().hex}.parquet"
        columns = ", ".join(["time", "user", "item", "label", *(f"context{at}" for at in range(contexts))])
        usable = f"FROM log WHERE trusted AND label NOT NULL AND {config.labelled}"
        newest = f"SELECT DISTINCT day {usable} ORDER BY day DESC LIMIT {config.training.max_windows}"
        query = f"SELECT {columns}, day {usable} AND day IN ({newest}) ORDER BY ALL"
        db.execute(f"COPY ({query}) TO {literal(path)} (FORMAT parquet)")
        [(wait,)] = db.execute("SELECT max(settles - time) FROM log").fetchall()
        rows = pq.read_table(path, columns=["day", "time"], partitioning=None)
        return cls(path, np.unique(rows["day"].to_numpy()), rows["time"].to_numpy(), wait)

    def count(self, start: int, stop: int) -> int:
        return max(0, int(np.searchsorted(self.times, stop) - np.searchsorted(self.times, start)))

    def between(self, start: int, stop: int) -> Impressions:
        table = pq.read_table(self.path, filters=[("time", ">=", start), ("time", "<", stop)], partitioning=None)
        rows = np.column_stack([column.to_numpy() for column in table.columns[1:-1]])
        return Impressions(rows[:, 0].copy(), rows[:, 1].copy(), rows[:, 2].astype(np.uint8), rows[:, 3:])
