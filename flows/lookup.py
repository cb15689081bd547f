"""One user's published list and recent events. It takes no lock, so it answers while a night runs."""

import tempfile
from datetime import date

import duckdb

from nightrank.components.ranking.output import Night, Output
from nightrank.config import Config
from nightrank.days import day_number
from nightrank.feature_store.database import Database, connect
from nightrank.feature_store.event_store import EventStore, Manifest
from nightrank.feature_store.event_views import create_views
from nightrank.feature_store.forgotten import Forgotten
from nightrank.feature_store.lookups import events_of, titles_of
from nightrank.feature_store.side_tables import LoadedTable, load_side_tables
from nightrank.feature_store.streams import streams_of
from nightrank.feature_store.workspace import open_workspace
from nightrank.results import PastEvent, ShownItem, UserList


def show_user(config: Config, user: str, date: date | None, events: int) -> UserList:
    output = Output(config.output_path)
    night = output.published(date)
    shown, day = list_of(config, output, night, user), day_number(night.date)
    # A night clears the workspace's scratch folder as it starts.
    with tempfile.TemporaryDirectory() as scratch:
        aside = config.model_copy(update={"workspace": scratch})
        with connect(aside) as db:
            try:
                shown.events, latest = _stored_events(db, config, day, user, events)
            except duckdb.IOException:  # A night replaced a stored file just then.
                with open_workspace(config):
                    shown.events, latest = _stored_events(db, config, day, user, events)
            ids = [*(each.item_id for each in shown.items), *(each.item_id for each in latest)]
            titles = titles_of(db, _items_table(db, aside, day), ids)
    shown.history = [each.model_copy(update={"title": titles.get(each.item_id)}) for each in latest]
    shown.items = [each.model_copy(update={"title": titles.get(each.item_id)}) for each in shown.items]
    return shown


def list_of(config: Config, output: Output, night: Night, user: str) -> UserList:
    """Without titles or history."""
    rows = [] if Forgotten.load(config).holds(user) else output.lists_of(night.date, [user]).to_pylist()
    ref = night.ref_of(rows[0]["model_version"]) if rows else night.model
    return UserList(
        date=night.date,
        user_id=user,
        known=bool(rows),
        model=ref.name if ref else None,
        model_version=ref.version if ref else None,
        arm=rows[0].get("arm") if rows else None,
        events=0,
        history=[],
        items=[ShownItem(**row) for row in rows] or [each.shown() for each in night.unknown_visitors],
    )


def _stored_events(db: Database, config: Config, day: int, user: str, limit: int) -> tuple[int, list[PastEvent]]:
    """From what the last ingest stored. No source file is opened."""
    roots = [(stream, config.workspace_path / "events" / stream.name) for stream in streams_of(config)]
    stores = [EventStore(stream, root, Manifest.load(root).latest, []) for stream, root in roots]
    if Forgotten.load(config).holds(user) or min(stores[0].days, default=day) >= day:
        return 0, []
    create_views(db, config, stores, day)
    count, latest = events_of(db, user, limit)
    return count, [PastEvent(time=time, item_id=item, kind=kind) for time, item, kind in latest]


def _items_table(db: Database, config: Config, day: int) -> LoadedTable | None:
    alone = {"users": None, "ranking": config.ranking.model_copy(update={"blocked": None})}
    return load_side_tables(db, config.model_copy(update=alone), day).items
