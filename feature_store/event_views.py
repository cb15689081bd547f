"""From the stored streams to the two relations that the rest of a night reads.

`events` has the impressions, or the positives of a log with no label. A row's `label` is null while
its outcome window is open, `settles` is when that window closes, and `taken` is when a positive
became known. `signals` has every event of a named kind.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

from nightrank.config import Config
from nightrank.days import day_date
from nightrank.errors import DataError
from nightrank.feature_store.database import Database, literal
from nightrank.feature_store.event_store import EventStore
from nightrank.feature_store.streams import OUTCOMES, stored_name


@dataclass(frozen=True)
class RowCounts:
    """Every row read, by what became of it."""

    read: int
    kept: int
    filtered: int
    no_user: int
    unreadable: int
    duplicate: int
    ignored: int
    orphan: int
    """Outcomes with no impression in the window before them."""


def create_views(db: Database, config: Config, stores: list[EventStore], before: int) -> RowCounts:
    """With all that the night of day `before` may see."""
    events, ignored = config.events, _ignored(config)
    logs = [store for store in stores if store.stream.name != OUTCOMES]
    kinds = [stored_name(events.kind) if events.kind else "NULL::VARCHAR", *(literal(s.kind) for s in config.sources)]
    selects = [
        f"SELECT *, {kind} AS kind, {store is logs[0]} AS main FROM {store.rows(db, before)} {_once(store)}"
        for store, kind in zip(logs, kinds, strict=True)
    ]
    db.execute(f"CREATE OR REPLACE VIEW logged AS ({') UNION ALL BY NAME ('.join(selects)})")
    db.execute(f"CREATE OR REPLACE VIEW heeded AS FROM logged WHERE NOT ({ignored})")
    db.execute("CREATE OR REPLACE VIEW signals AS SELECT user, item, time, day, kind FROM heeded WHERE kind NOT NULL")
    [(kept, skipped)] = db.execute(f"SELECT count(*), count(*) FILTER ({ignored}) FROM logged").fetchall()
    kept, orphans = kept - skipped, 0

    if config.outcomes:
        outcomes = next(store for store in stores if store.stream.name == OUTCOMES)
        counted, orphans = _join_outcomes(db, config, outcomes.rows(db, before), before)
        kept += counted
    else:
        chosen = f"kind IN ({', '.join(map(literal, events.label))})" if isinstance(events.label, list) else "main"
        db.execute(f"""
            CREATE OR REPLACE VIEW events AS
            SELECT *, time AS settles, CASE WHEN label = '1' THEN time END AS taken FROM heeded WHERE {chosen}
        """)
    if not db.execute("SELECT 1 FROM events WHERE label NOT NULL LIMIT 1").fetchall():
        unsettled = "Check events.label, events.ignore and outcomes.within."
        raise DataError(
            f"events: there are none before {day_date(before)}. {unsettled if kept or skipped else logs[0].why_empty()}"
        )

    tallies = [tally for store in stores for _, tally in store.tallies(before)]
    stored, *left_out = (
        sum(getattr(t, fate) for t in tallies) for fate in ("kept", "filtered", "no_user", "unreadable")
    )
    filtered, no_user, unreadable = left_out
    duplicate = stored - kept - skipped - orphans
    return RowCounts(stored + sum(left_out), kept, filtered, no_user, unreadable, duplicate, skipped, orphans)


def _once(store: EventStore) -> str:
    if store.stream.settings.id is None:
        return ""
    key, others = stored_name(store.stream.settings.id), ", ".join(map(stored_name, store.stream.kept))
    order = f"time, user, item, label DESC, {others}"
    return f"QUALIFY {key} IS NULL OR 1 = row_number() OVER (PARTITION BY {key} ORDER BY {order})"


def _ignored(config: Config) -> str:
    ignore = config.events.ignore
    conditions = [f"user IN ({', '.join(map(literal, ignore.users))})"] if ignore.users else ["false"]
    for period in ignore.periods:
        end = period.to if isinstance(period.to, datetime) else period.to + timedelta(days=1)
        conditions.append(f"(time >= TIMESTAMPTZ {literal(period.start)} AND time < TIMESTAMPTZ {literal(end)})")
    return " OR ".join(conditions)


def _join_outcomes(db: Database, config: Config, outcomes: str, before: int) -> tuple[int, int]:
    """An outcome belongs to the last impression with its key before it. Returns (outcomes counted, orphans)."""
    assert config.outcomes is not None
    keys = ", ".join(dict.fromkeys(map(stored_name, config.outcomes.key)))
    window = f"to_microseconds({config.outcomes.within // timedelta(microseconds=1)})"
    same_key = " AND ".join(f"outcome.{key} = shown.{key}" for key in map(stored_name, config.outcomes.key))
    db.execute(f"""
        CREATE OR REPLACE TABLE matched AS
        SELECT
            {", ".join(f"outcome.{key}" for key in dict.fromkeys(map(stored_name, config.outcomes.key)))},
            CASE WHEN outcome.time <= shown.time + {window} THEN shown.time END AS time,
            min(outcome.time) AS taken,
            count(*) AS outcomes
        FROM {outcomes} AS outcome
        ASOF LEFT JOIN (SELECT DISTINCT {keys}, time FROM heeded WHERE main) AS shown
            ON {same_key} AND outcome.time >= shown.time
        GROUP BY ALL
    """)
    db.execute(f"""
        CREATE OR REPLACE TABLE events AS
        SELECT
            heeded.* EXCLUDE (label),
            heeded.time + {window} AS settles,
            taken,
            CASE WHEN settles < TIMESTAMPTZ {literal(day_date(before))} THEN if(taken IS NULL, '0', '1') END AS label
        FROM heeded LEFT JOIN matched USING ({keys}, time)
        WHERE main
    """)
    [counts] = db.execute(
        "SELECT count(time), coalesce(sum(outcomes) FILTER (time IS NULL), 0) FROM matched"
    ).fetchall()
    return counts[0], counts[1]
