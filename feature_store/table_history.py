"""The past of a side table that has no time column: each night records the rows that changed.

A night before the newest record reads the records alone, because the file is from its future.
"""

import glob
from dataclasses import replace
from datetime import date
from pathlib import Path

import pyarrow.parquet as pq

from nightrank.config import Config
from nightrank.days import day_date
from nightrank.feature_store.database import Database, identifier, literal
from nightrank.feature_store.delimited import column_key
from nightrank.feature_store.expressions import parse_expression
from nightrank.feature_store.side_tables import GONE, ID, TIME, LoadedTable
from nightrank.files import replacing

_NIGHT, _DIGEST = identifier("row:night"), identifier("row:digest")


def records_of(config: Config, table: str) -> dict[date, Path]:
    paths = sorted((config.workspace_path / "tables" / table).glob("*.parquet"))
    return {date.fromisoformat(path.stem): path for path in paths}


def record_changes(db: Database, config: Config, table: LoadedTable, day: int) -> None:
    records, night = records_of(config, table.name), day_date(day)
    if table.settings.time or night < max(records, default=night):
        return
    with replacing(config.workspace_path / "tables" / table.name / f"{night}.parquet") as draft:
        db.execute(f"COPY ({_changes(table, records, night)}) TO {literal(draft)} (FORMAT parquet)")


def first_record(config: Config, table: LoadedTable, day: int) -> str:
    """For the night's record."""
    if table.settings.time:
        return f"As of each day, by {table.name}.time."
    return f"Days before {min(records_of(config, table.name), default=day_date(day))} use the values recorded then."


def with_history(db: Database, config: Config, table: LoadedTable, day: int, as_recorded: bool) -> LoadedTable:
    """A table with a row for each version known to the night, and a view `<name>_now` of the current rows."""
    records, night, name = records_of(config, table.name), day_date(day), f"{table.name}_written"
    if table.settings.time or not records:
        db.execute(f"CREATE OR REPLACE VIEW {name} AS SELECT *, false AS {GONE} FROM {table.name}")
    else:
        from_file = night > max(records) or (night == max(records) and not as_recorded)
        used = {when: path for when, path in records.items() if when < night or (when == night and not from_file)}
        used = used or ({} if from_file else dict([min(records.items())]))
        parts = [f"FROM {_scan(used)}"] * bool(used) + [_changes(table, records, night)] * from_file
        # A column has no past before the first record that holds it, so until then its oldest value stands.
        names = {when: pq.read_schema(path).names for when, path in used.items()}
        columns = []
        for column, kind in table.types.items():
            since = min((when for when in names if column in names[when]), default=night)
            value = f"try_cast({identifier(column)} AS {kind})"
            oldest = f"arg_min_null({value}, {_NIGHT}) FILTER ({_NIGHT} >= DATE '{since}') OVER (PARTITION BY {ID})"
            if since > min(used, default=night):
                value = f"if({_NIGHT} < DATE '{since}', {oldest}, {value})"
            columns.append(f"{value} AS {identifier(column)}")
        db.execute(f"""
            CREATE OR REPLACE TABLE {name} AS
            SELECT
                {", ".join(columns)}, {ID}, {GONE},
                CASE WHEN {_NIGHT} > DATE '{min(used, default=night)}' THEN ({_NIGHT} - 1)::TIMESTAMPTZ END AS {TIME}
            FROM ((FROM {table.name} LIMIT 0) UNION ALL BY NAME ({") UNION ALL BY NAME (".join(parts)}))
        """)
    where = config.items.where if table.name == "items" else None
    compared = map(column_key, parse_expression(where, "items.where").read_as("VARCHAR", True)) if where else ()
    written = replace(table, name=name)
    table = written.respelled(db, f"{table.name}_versions", written.spellings(db, set(compared)))
    db.execute(f"""
        CREATE OR REPLACE VIEW {table.name}_now AS FROM {table.name}
        QUALIFY row_number() OVER (PARTITION BY {ID} ORDER BY {TIME} DESC NULLS LAST) = 1 AND NOT {GONE}
    """)
    return table


def _changes(table: LoadedTable, records: dict[date, Path], night: date) -> str:
    columns = ", ".join(map(identifier, sorted(table.types)))
    digest = f"md5({literal(sorted(table.types))} || row({columns})::VARCHAR)"
    current = f"SELECT {columns}, {ID}, {digest} AS {_DIGEST}, false AS {GONE} FROM {table.name} WHERE {ID} NOT NULL"
    earlier = {when: path for when, path in records.items() if when < night}
    if not earlier:
        return f"SELECT *, DATE '{night}' AS {_NIGHT} FROM ({current})"
    return f"""
        WITH current AS ({current}),
        last AS (
            SELECT {ID}, arg_max_null({_DIGEST}, {_NIGHT}) AS {_DIGEST} FROM {_scan(earlier)} GROUP BY {ID}
        )
        SELECT *, DATE '{night}' AS {_NIGHT} FROM (
            FROM current ANTI JOIN last USING ({ID}, {_DIGEST})
            UNION ALL BY NAME
            SELECT {ID}, true AS {GONE} FROM last ANTI JOIN current USING ({ID}) WHERE {_DIGEST} NOT NULL
        )
    """


def _scan(records: dict[date, Path]) -> str:
    paths = ", ".join(literal(glob.escape(str(path))) for path in records.values())
    return f"read_parquet([{paths}], union_by_name = true, hive_partitioning = false)"
