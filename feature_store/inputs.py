"""One night's inputs, ingested and open in DuckDB."""

from dataclasses import dataclass
from datetime import date

from nightrank.config import Config
from nightrank.days import day_number, today
from nightrank.errors import ConfigError, DataError
from nightrank.feature_store.database import Database
from nightrank.feature_store.event_store import EventStore, ingest
from nightrank.feature_store.event_views import RowCounts, create_views
from nightrank.feature_store.side_tables import SideTables, load_side_tables
from nightrank.feature_store.streams import streams_of
from nightrank.feature_store.table_history import record_changes


@dataclass(frozen=True)
class Inputs:
    db: Database
    config: Config
    day: int
    stores: list[EventStore]
    """The events' store comes first."""
    counts: RowCounts
    tables: SideTables

    def accept(self) -> None:
        """They passed validation, so they become history: kept even when their files go or change."""
        for store in self.stores:
            store.accept()
        for table in self.tables.present:
            record_changes(self.db, self.config, table, self.day)


def open_inputs(db: Database, config: Config, night: date | None) -> Inputs:
    """The default night is the day after the newest event, at most today."""
    stores = [ingest(db, config, stream) for stream in streams_of(config)]
    if not stores[0].days:
        raise DataError(f"events: no row is left to use. {stores[0].why_empty()}")
    after_newest, now = max(stores[0].days) + 1, day_number(today(config.timezone))
    day = day_number(night) if night else min(after_newest, now)
    if day > max(after_newest, now + 1):
        raise ConfigError(f"{night} is in the future. It would stay the newest night, so it is not run.")
    return Inputs(db, config, day, stores, create_views(db, config, stores, day), load_side_tables(db, config, day))
