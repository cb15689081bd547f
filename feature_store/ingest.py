"""Turning one source file into day-partitioned Parquet, with every row accounted for."""

from dataclasses import asdict
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from nightrank.config import Config
from nightrank.feature_store.casts import SERIAL_DAYS, as_any_text, as_label, as_text, as_time, is_number, is_plausible
from nightrank.feature_store.database import Database, identifier, literal
from nightrank.feature_store.delimited import column_key
from nightrank.feature_store.expressions import Expression, column_or_expression, parse_expression
from nightrank.feature_store.forgotten import is_forgotten
from nightrank.feature_store.sources import SourceFile, open_source
from nightrank.feature_store.spellings import YEAR_LAST, DateOrder, date_order, year_first
from nightrank.feature_store.streams import Stream, stored_name
from nightrank.files import Location

_DATE_LIKE = r"^(\d{1,4}[-/. ]\w{1,9}[-/. ]|[A-Za-z]{3,9},? \d{1,2},? )\w{2,}"


class Tally(BaseModel):
    """What became of a file's rows of one day."""

    day: int | None
    """None for the rows whose time is unknown."""
    kept: int = 0
    filtered: int = 0
    no_user: int = 0
    unreadable: int = 0
    time_sum: int = 0
    """With `kept`, a quick hint that two files may hold the same rows."""


class Receipt(BaseModel):
    tallies: list[Tally] = []
    span: tuple[int, int] = (0, 0)
    """The first and last time, in microseconds."""
    first_fault: str | None = None
    integer_users: bool = True
    integer_items: bool = True
    date_order: DateOrder | None = None
    """Of a file whose dates are all like 31/01/2024."""
    order_borrowed: bool = False
    """Whether other files had to settle that."""


def ingest_file(
    db: Database, config: Config, stream: Stream, path: Location, folder: Path, known_order: DateOrder | None = None
) -> Receipt:
    """Write the kept rows to `folder/day=…/`, and the unreadable ones to `folder/set_aside.parquet`.

    `known_order` serves only if the file's own dates do not tell the day from the month.
    """
    events = stream.settings
    label = column_or_expression(events.label, "events.label") if isinstance(events.label, str) else None
    where = parse_expression(events.where, f"{stream.name}.where") if events.where else None
    needed = {getattr(events, role): f"{stream.name}.{role}" for role in ("user", "item", "time")} | stream.kept
    for expression in filter(None, [label, where, *stream.computed.values()]):
        needed |= expression.columns

    with open_source(db, config, path, events, needed) as source:
        if source is None:
            return Receipt()
        forgotten = is_forgotten(db, config, "user") if stream.personal else "false"
        _parse(db, stream, source, label, where, forgotten, None)
        if order := _date_order(db, stream, source, known_order):
            _parse(db, stream, source, label, where, forgotten, order)
        faults = db.execute("SELECT rowid, fault FROM parsed WHERE fate = 'unreadable'").fetchall()
        set_aside = source.set_aside(db, dict(faults))

    write_days(db, "SELECT * EXCLUDE (fate, fault) FROM parsed WHERE fate = 'kept'", folder)
    tallies = tally_days(db, "parsed")
    [(first, last)] = db.execute("SELECT epoch_us(min(time)), epoch_us(max(time)) FROM parsed").fetchall()
    db.execute("DROP TABLE parsed")
    if set_aside:
        tallies.append(Tally(day=None, unreadable=len(set_aside) - len(faults)))
        rows = [{"file": source.name, **asdict(row)} for row in set_aside]
        pq.write_table(pa.Table.from_pylist(rows), folder / "set_aside.parquet")
    return Receipt(
        tallies=tallies,
        span=(first or 0, last or 0),
        first_fault=f"line {set_aside[0].line}: {set_aside[0].reason}" if set_aside else None,
        integer_users=is_number(source.types[column_key(events.user)]),
        integer_items=is_number(source.types[column_key(events.item)]),
        date_order=order,
        order_borrowed=bool(order and known_order),
    )


def _date_order(db: Database, stream: Stream, source: SourceFile, known: DateOrder | None) -> DateOrder | None:
    """Only where no time could be read. Dates in two forms are the mark of a spreadsheet that swapped some."""
    if stream.settings.time_format or db.execute("FROM parsed WHERE time NOT NULL LIMIT 1").fetchall():
        return None
    written = as_text(identifier(column_key(stream.settings.time)))
    dates = f"(SELECT {written} FROM {source.relation} WHERE regexp_matches({written}, {literal(YEAR_LAST)}))"
    if not db.execute(f"FROM {dates} LIMIT 1").fetchall():
        return None
    return date_order(db, dates, f"{stream.name}.time: {source.name}", known)


def _parse(
    db: Database,
    stream: Stream,
    source: SourceFile,
    label: Expression | None,
    where: Expression | None,
    forgotten: str,
    order: DateOrder | None,
) -> None:
    """Fill the table `parsed`: a row for each of the file's, in order, with its fate."""
    events = stream.settings

    def column(name: str) -> tuple[str, str]:
        return identifier(column_key(name)), source.types[column_key(name)]

    time, time_type = column(events.time)
    label_sql = source.sql_of(db, label) if label else "1"
    where_sql = source.sql_of(db, where, condition=True) if where else "true"
    stored = "".join(f", {as_text(*column(name))} AS {stored_name(name)}" for name in stream.kept)
    for name, expression in stream.computed.items():
        sql = source.sql_of(db, expression)
        stored += f", {as_any_text(f'try({sql})')} AS {stored_name(name)}"
    db.execute(f"""
        CREATE OR REPLACE TEMP TABLE parsed AS
        WITH typed AS (
            SELECT
                {as_text(*column(events.user))} AS user,
                {as_text(*column(events.item))} AS item,
                {as_time(year_first(time, order) if order else time, time_type, events.time_format)} AS moment,
                {as_text(*column(events.time))} AS written_time,
                try({label_sql}) AS written_label,
                try(coalesce({where_sql}, false)) AS wanted
                {stored}
            FROM {source.relation}
        ),
        dated AS (
            SELECT
                * EXCLUDE (moment, written_label),
                CASE WHEN {is_plausible("moment")} THEN moment END AS time,
                {as_label("written_label")} AS label
            FROM typed
        ),
        judged AS (
            SELECT
                *,
                CASE
                    WHEN wanted IS NULL THEN '`where` cannot read a value (decimal commas need `decimal`)'
                    WHEN written_time IS NULL THEN 'the time is empty'
                    WHEN time IS NULL AND try_cast(replace(written_time, ',', '.') AS DOUBLE) {SERIAL_DAYS}
                        THEN 'the time cannot be read; for spreadsheet serial numbers, set `time_format: excel`'
                    -- Fields that have slipped could put a user's id here, so only date-like text is quoted.
                    WHEN time IS NULL AND NOT regexp_matches(written_time, {literal(_DATE_LIKE)})
                        THEN 'the time cannot be read'
                    WHEN time IS NULL THEN 'the time "' || left(written_time, 60)
                        || '" cannot be read; `time_format` names its form'
                    WHEN item IS NULL THEN 'the item is empty'
                    WHEN label IS NULL THEN 'the label is empty or cannot be computed'
                END AS fault
            FROM dated
        )
        SELECT
            * EXCLUDE (written_time, wanted),
            time::DATE AS day,
            CASE
                WHEN NOT wanted OR {forgotten} THEN 'filtered'
                WHEN user IS NULL THEN 'no_user'
                WHEN fault IS NOT NULL THEN 'unreadable'
                ELSE 'kept'
            END AS fate
        FROM judged
    """)


def write_days(db: Database, query: str, folder: Path) -> None:
    options = "FORMAT parquet, PARTITION_BY (day), WRITE_PARTITION_COLUMNS, OVERWRITE_OR_IGNORE"
    db.execute(f"COPY ({query}) TO {literal(folder)} ({options})")


def tally_days(db: Database, relation: str) -> list[Tally]:
    rows = db.execute(f"""
        SELECT
            day - DATE '1970-01-01',
            count(*) FILTER (fate = 'kept'),
            count(*) FILTER (fate = 'filtered'),
            count(*) FILTER (fate = 'no_user'),
            count(*) FILTER (fate = 'unreadable'),
            coalesce(sum(epoch_us(time)) FILTER (fate = 'kept'), 0)
        FROM {relation} GROUP BY day ORDER BY day
    """).fetchall()
    return [Tally(**dict(zip(Tally.model_fields, row, strict=True))) for row in rows]
