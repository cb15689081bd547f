"""Looking up a few items' titles and one user's events, for people to read."""

import re
from collections.abc import Iterable
from datetime import datetime

from nightrank.config.schema import POSITIVE
from nightrank.feature_store.casts import as_text
from nightrank.feature_store.database import Database, identifier
from nightrank.feature_store.side_tables import ID, TIME, LoadedTable

_TITLES = (r"title|name", r"(.+[_ ]|item|product)(title|name)", r"description|label|headline|caption")
"""Columns' names, the likeliest first."""
_OF_OTHERS = re.compile("brand|categ|author|artist|seller|shop|store|vendor|file|user")


def titles_of(db: Database, items: LoadedTable | None, ids: Iterable[str]) -> dict[str, str]:
    names = [name for name in items.types if name != items.id_column and not _OF_OTHERS.search(name)] if items else []
    column = next((name for pattern in _TITLES for name in names if re.fullmatch(pattern, name)), None)
    if items is None or column is None:
        return {}
    title = as_text(identifier(column), items.types[column])
    query = f"""
        SELECT {ID}, left({title}, 200) FROM {items.name}
        WHERE list_contains(?::VARCHAR[], {ID}) AND {title} NOT NULL ORDER BY {TIME}
    """
    return dict(db.execute(query, [list(set(ids))]).fetchall())


def events_of(db: Database, user: str, limit: int) -> tuple[int, list[tuple[datetime, str, str]]]:
    """The number of a user's events, and the time, item and kind of the latest that show an interest."""
    [(count,)] = db.execute("SELECT count(*) FROM heeded WHERE user = ?", [user]).fetchall()
    latest = """
        WITH theirs AS (
            SELECT time, item, kind, taken NOT NULL AS positive FROM events WHERE user = $user
            UNION ALL
            SELECT time, item, kind, NULL FROM signals WHERE user = $user
        )
        SELECT time::TIMESTAMP, item, coalesce(kind, $positive) FROM theirs
        GROUP BY time, item, kind HAVING coalesce(bool_or(positive), true)
        ORDER BY time DESC, item, kind LIMIT $limit
    """
    return count, db.execute(latest, {"user": user, "positive": POSITIVE, "limit": limit}).fetchall()


def in_catalogue(db: Database, items: LoadedTable | None, item: str) -> bool:
    """Once a night's history is loaded: whether the items table then had it."""
    query = f"SELECT 1 FROM {items.name}_versions_now WHERE {ID} = ?" if items else None
    return bool(query and db.execute(query, [item]).fetchall())
