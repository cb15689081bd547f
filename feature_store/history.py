"""Everything that one night may know, coded as integers and aggregated by day."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import scipy.sparse

from nightrank.arrays import Array, Floats, Ints, Offsets, kernel, ranges
from nightrank.config import Config
from nightrank.feature_store.catalogue import Catalogue, rule_columns
from nightrank.feature_store.counters import Counter
from nightrank.feature_store.database import Database
from nightrank.feature_store.delimited import column_key
from nightrank.feature_store.entities import Entities, load_entities
from nightrank.feature_store.ingest import stored_name
from nightrank.feature_store.inputs import Inputs
from nightrank.feature_store.stages import stages_then

LATE_HALF_LIFE_HOURS = 12
"""Within each day, an item's `late` positives lose half their weight in this time."""

MAX_CONTEXT_GROUPS = 64
"""A context column with more values than this is a feature, but has no rates of its own."""


@dataclass(frozen=True)
class Timeline:
    """Each user's rows, oldest first: one for each item on each day."""

    offsets: Offsets
    items: Ints
    days: Ints
    shown: Floats
    taken: Floats
    expected: Floats
    """The positives that an average user and item would have had in the same contexts on that day."""

    def spans(self, users: Array, day: int) -> tuple[Offsets, Offsets]:
        """Where these users' rows from before `day` start and stop."""
        starts, stops = self.offsets[users], self.offsets[users + 1]
        _cut_at_day(starts, stops, self.days, day)
        return starts, stops

    def recent(self, users: Array, day: int, limit: int | None = None) -> tuple[Offsets, Offsets]:
        """The numbers of each user's last rows from before `day`, end to end, and where each user's begin."""
        starts, stops = self.spans(users, day)
        return ranges(starts if limit is None else np.maximum(starts, stops - limit), stops)

    def between(self, first_day: int, stop_day: int, items: int) -> tuple[Ints, scipy.sparse.csr_array]:
        """The users with rows in these days, and a matrix of their items."""
        rows = np.flatnonzero((self.days >= first_day) & (self.days < stop_day))
        users, owners = np.unique(np.searchsorted(self.offsets, rows, "right") - 1, return_inverse=True)
        matrix = scipy.sparse.csr_array((self.taken[rows], (owners, self.items[rows])), (len(users), items))
        return users.astype(np.int32), matrix

    def positives(self) -> "Timeline":
        rows = np.flatnonzero(self.taken)
        if len(rows) == len(self.taken):
            return self
        columns: tuple[Array, ...] = (self.items, self.days, self.shown, self.taken, self.expected)
        return Timeline(np.searchsorted(rows, self.offsets), *(column[rows] for column in columns))


@dataclass(frozen=True)
class Context:
    name: str
    values: pa.Array
    """As text. The code after the last stands for a value that is missing or new."""
    numbers: Floats | None
    """By code, for a column that is numeric and has many values."""
    overall: Counter
    by_user: Counter

    def keys(self, users: Array, codes: Array | int) -> Array:
        return users.astype(np.int64) * (len(self.values) + 1) + codes


@dataclass(frozen=True)
class Impressions:
    """Logged rows in a fixed order, whatever their order in the files."""

    users: Ints
    items: Ints
    labels: Array
    contexts: Ints
    """A column of codes for each context."""


@dataclass(frozen=True)
class History:
    config: Config
    day: int
    """The night's date: every event is from before it."""
    users: Entities
    items: Entities
    catalogue: Catalogue
    contexts: list[Context]
    timeline: Timeline
    takes: Timeline
    """The timeline's positive rows."""
    take_stages: dict[str, Ints]
    """For each of them, its item's stage at the time."""
    by_user: Counter
    by_item: Counter
    blocked: scipy.sparse.csr_array
    daily_rows: dict[int, tuple[int, int]]
    """For each day that may be trained on, its rows and its positives."""
    fingerprint: str
    db: Database

    def impressions(self, day: int) -> Impressions:
        contexts = [f"context{at}" for at in range(len(self.contexts))]
        columns = ", ".join(["user", "item", "label", *contexts])
        with self.db.cursor() as cursor:
            query = f"SELECT {columns} FROM log WHERE day = ? ORDER BY time, {columns}"
            rows = np.column_stack(list(cursor.execute(query, [day]).fetchnumpy().values()))
        return Impressions(rows[:, 0].copy(), rows[:, 1].copy(), rows[:, 2].astype(np.uint8), rows[:, 3:])


def load_history(inputs: Inputs, collapsed: Collection[int]) -> History:
    """Of the `collapsed` days, only who took what is kept."""
    db, config, day, store, tables = inputs.db, inputs.config, inputs.day, inputs.store, inputs.tables
    receipts = [file.receipt for file, tally in store.tallies(day) if tally.kept]
    users = load_entities(db, "user", tables.users, all(r.integer_users for r in receipts), {})
    rules = rule_columns(db, config, tables.items)
    items = load_entities(db, "item", tables.items, all(r.integer_items for r in receipts), rules)
    values = _code_events(db, config, collapsed)
    _aggregate_pairs(db, config)

    timeline = _read_timeline(db, users)
    takes = timeline.positives()
    rates = {"shown": "sum(shown)", "taken": "sum(taken)", "expected": "sum(expected) / 1e6"}
    habits = {"taken": "sum(taken)", "repeats": "sum(repeat)"}
    measures = rates if config.labelled else habits
    by_user = Counter.aggregate(db, "pairs", "user", {**measures, "visits": "1"})
    by_item = Counter.aggregate(db, "pairs", "item", {**measures, "late": "sum(taken * lateness) / 1e6"})
    db.execute("DROP TABLE pairs")
    daily = db.execute("SELECT day, count(*), sum(label) FROM log WHERE trusted GROUP BY day ORDER BY day")
    daily_rows = {day: (rows, positives) for day, rows, positives in daily.fetchall()}
    return History(
        config=config,
        day=day,
        users=users,
        items=items,
        catalogue=Catalogue.load(db, config, items),
        contexts=[_context(db, *named) for named in enumerate(values.items())],
        timeline=timeline,
        takes=takes,
        take_stages=stages_then(by_item, items.first_day, takes.items, takes.days),
        by_user=by_user,
        by_item=by_item,
        blocked=_read_blocked(db, users, items),
        daily_rows=daily_rows,
        fingerprint=_fingerprint(timeline, users, items),
        db=db,
    )


def _code_events(db: Database, config: Config, collapsed: Collection[int]) -> dict[str, pa.Array]:
    """Create the table `log`: the events as integers, each with its expected label in millionths."""
    values, selected, joined, grouped = {}, "", "", ["day"]
    for at, name in enumerate(sorted(set(map(column_key, config.events.context)))):
        db.execute(f"""
            CREATE OR REPLACE TABLE values{at} AS
            SELECT value, (row_number() OVER (ORDER BY value) - 1)::INTEGER AS code
            FROM (SELECT DISTINCT {stored_name(name)} AS value FROM events WHERE value IS NOT NULL)
        """)
        found = db.sql(f"SELECT value FROM values{at} ORDER BY code").to_arrow_table()
        values[name] = found["value"].combine_chunks()
        selected += f", coalesce(values{at}.code, {len(found)}) AS context{at}"
        joined += f" LEFT JOIN values{at} ON values{at}.value = {stored_name(name)}"
        grouped += [f"context{at}"] if len(found) <= MAX_CONTEXT_GROUPS else []
    group = ", ".join(grouped)
    db.execute(
        f"""
        CREATE OR REPLACE TABLE log AS
        WITH coded AS MATERIALIZED (
            SELECT
                user_codes.code AS user,
                item_codes.code AS item,
                (day - DATE '1970-01-01')::INTEGER AS day,
                epoch_us(time) AS time,
                (label = '1')::TINYINT AS label
                {selected}
            FROM events
            JOIN user_codes ON user_codes.id = events.user
            JOIN item_codes ON item_codes.id = events.item
            {joined}
        ),
        rates AS (
            SELECT
                {group},
                sum(sum(label)) OVER (PARTITION BY day) / sum(count(*)) OVER (PARTITION BY day) AS day_rate,
                (1e6 * (sum(label) + 20 * day_rate) / (count(*) + 20))::INTEGER AS expected
            FROM coded GROUP BY {group}
        )
        SELECT coded.*, expected, NOT list_contains(?::INTEGER[], day) AS trusted
        FROM coded JOIN rates USING ({group})
        """,
        [list(collapsed)],
    )
    return values


def _aggregate_pairs(db: Database, config: Config) -> None:
    """Create the table `pairs`. Without labels, several rows for one pair on one day are one positive."""
    counts = (
        "count(*) AS shown, sum(label) AS taken, sum(CASE WHEN trusted THEN expected ELSE 1000000 END) AS expected"
        if config.labelled
        else """1 AS shown, 1 AS taken, 1000000 AS expected,
            (day > min(day) OVER (PARTITION BY user, item))::INTEGER AS repeat"""
    )
    db.execute(f"""
        CREATE OR REPLACE TABLE pairs AS
        WITH day_ends AS (
            SELECT day, epoch_us((DATE '1970-01-02' + day)::TIMESTAMPTZ) AS day_end FROM (SELECT DISTINCT day FROM log)
        )
        SELECT
            user, item, day, max(time) AS time, {counts},
            (1e6 * pow(0.5, (day_end - max(time)) / {LATE_HALF_LIFE_HOURS * 3600e6}))::INTEGER AS lateness
        FROM log JOIN day_ends USING (day) WHERE trusted OR label = 1
        GROUP BY user, item, day, day_end
    """)


def _read_timeline(db: Database, users: Entities) -> Timeline:
    owners, *columns = (
        np.asarray(column)
        for column in db.execute("""
            SELECT user, item, day, shown::FLOAT, taken::FLOAT, (expected / 1e6)::FLOAT
            FROM pairs ORDER BY user, time, item
        """)
        .fetchnumpy()
        .values()
    )
    return Timeline(np.searchsorted(owners, np.arange(users.unknown + 2)), *columns)


def _context(db: Database, at: int, named: tuple[str, pa.Array]) -> Context:
    name, values = named
    numbers = None
    if len(values) > MAX_CONTEXT_GROUPS:
        cast = db.sql(f"SELECT try_cast(value AS FLOAT) AS number FROM values{at} ORDER BY code")
        numbers = np.append(cast.to_arrow_table()["number"].to_numpy(), np.float32("nan"))
        if name.endswith("id") or np.isfinite(numbers).mean() < 0.98:
            numbers = None
    rates = {"shown": "count(*)", "taken": "sum(label)", "expected": "sum(expected) / 1e6"}
    trusted = "(FROM log WHERE trusted)"
    overall = Counter.aggregate(db, trusted, f"context{at}", rates)
    by_user = Counter.aggregate(db, trusted, f"user::BIGINT * {len(values) + 1} + context{at}", rates)
    return Context(name, values, numbers, overall, by_user)


def _read_blocked(db: Database, users: Entities, items: Entities) -> scipy.sparse.csr_array:
    rows, columns = (
        db.execute("""
            SELECT DISTINCT user_codes.code AS user, item_codes.code AS item
            FROM blocked
            JOIN user_codes ON user_codes.id = blocked.user
            JOIN item_codes ON item_codes.id = blocked.item
        """)
        .fetchnumpy()
        .values()
    )
    shape = (users.unknown + 1, items.unknown + 1)
    return scipy.sparse.csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape)


def _fingerprint(timeline: Timeline, users: Entities, items: Entities) -> str:
    digest = hashlib.sha256()
    for column in vars(timeline).values():
        digest.update(column.tobytes())
    for entities in (users, items):
        for column in (entities.ids, *entities.versions.values()):
            digest.update(pa.record_batch([column], ["column"]).serialize())
    return digest.hexdigest()[:16]


@kernel
def _cut_at_day(starts: Offsets, stops: Offsets, days: Ints, day: int) -> None:
    for at in range(len(starts)):
        while stops[at] > starts[at] and days[stops[at] - 1] >= day:
            stops[at] -= 1
