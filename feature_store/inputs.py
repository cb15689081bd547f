"""One night's inputs, ingested and open in DuckDB."""

from dataclasses import dataclass
from datetime import date, datetime
from zoneinfo import ZoneInfo

from nightrank.config import Config
from nightrank.days import day_number
from nightrank.feature_store.database import Database
from nightrank.feature_store.event_store import EventStore, RowCounts, ingest
from nightrank.feature_store.side_tables import SideTables, load_side_tables


@dataclass(frozen=True)
class Inputs:
    db: Database
    config: Config
    day: int
    store: EventStore
    counts: RowCounts
    tables: SideTables


def open_inputs(db: Database, config: Config, night: date | None) -> Inputs:
    """The default night is the day after the newest event, at most today."""
    store = ingest(db, config)
    today = day_number(datetime.now(ZoneInfo(config.timezone)).date())
    day = day_number(night) if night else min(store.newest_day + 1, today)
    return Inputs(db, config, day, store, store.expose(db, day), load_side_tables(db, config, day))
