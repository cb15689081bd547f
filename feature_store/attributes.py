"""Typing the columns of a side table as categories, numbers, tags or dates."""

import re
from dataclasses import dataclass

from nightrank.config.inputs import ColumnKind
from nightrank.feature_store.casts import as_text, as_time, is_number, is_plausible
from nightrank.feature_store.database import Database, identifier
from nightrank.feature_store.delimited import column_key
from nightrank.feature_store.side_tables import LoadedTable

MAX_TAGS = 64
_NAMES_AN_ID = re.compile(r"(^|[_\W])(id|code|zip|zipcode|postcode|sku)$")
_MISSING = "('na', 'n/a', 'null', 'none', 'nan', '-', '\\n')"


@dataclass(frozen=True)
class Attribute:
    name: str
    kind: ColumnKind
    sql: str
    """Its typed value: text, a float, a list of text, or a day number."""


def type_attributes(db: Database, table: LoadedTable) -> list[Attribute]:
    """The table's usable columns, by name, so that their order in the file does not matter."""
    given = {column_key(column): kind for column, kind in table.settings.types.items()}
    structural = {table.id_column, column_key(table.settings.time or "")}
    attributes = []
    for name in sorted(table.types.keys() - structural):
        kind = given.get(name) or _kind_of(db, table, name)
        if kind != "ignore":
            attributes.append(Attribute(name, kind, typed_sql(table, name, kind)))
    return attributes


def typed_sql(table: LoadedTable, name: str, kind: ColumnKind) -> str:
    column, sql_type = identifier(name), table.types[name]
    if kind == "number":
        number = f"try_cast({column} AS FLOAT)"
        return f"CASE WHEN isfinite({number}) THEN {number} END"
    if kind == "date":
        time = as_time(column, sql_type, table.settings.time_format)
        if sql_type == "VARCHAR":
            time = f"coalesce({time}, {as_time(column, sql_type, None)})"
        return f"CASE WHEN {is_plausible(time)} THEN ({time}::DATE - DATE '1970-01-01')::FLOAT END"
    if kind == "tags":
        listed = sql_type.endswith("]")
        tags = f"{column}::VARCHAR[]" if listed else f"regexp_split_to_array({as_text(column)}, '[|,;]')"
        clean = f"""[trim(tag, ' []"''') FOR tag IN {tags} IF trim(tag, ' []"''') <> '']"""
        return f"coalesce(list_sort(list_distinct({clean}))[:{MAX_TAGS}], [])"
    return as_text(column, sql_type)


def _kind_of(db: Database, table: LoadedTable, name: str) -> ColumnKind:
    column, sql_type = identifier(name), table.types[name]
    if sql_type.endswith("]"):
        return "tags"
    if sql_type.startswith(("TIMESTAMP", "DATE")):
        return "date"
    if is_number(sql_type) and not _NAMES_AN_ID.search(name):
        return "number"
    dated = "true" if table.settings.time_format else "NOT regexp_full_match(value, '[-+.,\\d]*e?[-+]?\\d*')"
    [(rows, distinct, numbers, dates, separated)] = db.execute(f"""
        WITH cells AS (
            SELECT {as_text(column, sql_type)} AS value, count(*) AS rows FROM {table.name} GROUP BY ALL
        )
        SELECT
            coalesce(sum(rows), 0),
            count(*),
            sum(rows) FILTER (try_cast(value AS DOUBLE) IS NOT NULL AND NOT regexp_matches(value, '^0\\d')),
            sum(rows) FILTER (
                CASE WHEN {dated} OR value LIKE '____-%'
                THEN {as_time("value", "VARCHAR", table.settings.time_format)} IS NOT NULL END),
            count(*) FILTER (regexp_matches(value, '[|,;]'))
        FROM cells WHERE lower(value) NOT IN {_MISSING}
    """).fetchall()
    if rows == 0:
        return "ignore"
    if (dates or 0) >= 0.95 * rows:
        return "date"
    if (numbers or 0) >= 0.98 * rows and not _NAMES_AN_ID.search(name):
        return "number"
    if separated:
        tags = f"SELECT unnest({typed_sql(table, name, 'tags')}) AS tag FROM {table.name}"
        [(tokens,)] = db.execute(f"SELECT count(DISTINCT tag) FROM ({tags})").fetchall()
        # Tags recur in many combinations; the pieces of a title or of a range such as "(0,10]" do not.
        if tokens < distinct:
            return "tags"
    return "ignore" if rows >= 50 and distinct > 0.9 * rows else "category"
