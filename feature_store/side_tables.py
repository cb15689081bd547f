"""Reading the users and items tables, and the blocked pairs, into DuckDB."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import duckdb

from nightrank.config import Config
from nightrank.config.inputs import FileFormat, SideTable
from nightrank.config.limits import MAX_CELL_VALUES, MAX_LINE_BYTES
from nightrank.days import day_date
from nightrank.errors import ConfigError, DataError
from nightrank.feature_store.casts import as_any_text, as_text, as_time, is_number, is_plausible
from nightrank.feature_store.database import Database, column_types, first_line, identifier, literal
from nightrank.feature_store.delimited import column_key
from nightrank.feature_store.expressions import parse_expression
from nightrank.feature_store.forgotten import is_forgotten
from nightrank.feature_store.sources import find_files, open_source
from nightrank.feature_store.spellings import YEAR_LAST, date_order, plain_spellings, year_first

ID = identifier("row:id")
TIME = identifier("row:time")
GONE = identifier("row:gone")
"""In a table's history: the id was removed at this time."""


@dataclass(frozen=True)
class LoadedTable:
    """The DuckDB table `name`: the file's columns, beside ID as text and TIME (null without one)."""

    name: str
    settings: SideTable
    id_column: str
    types: dict[str, str]
    """The file's own columns."""
    decimal_comma: bool = False

    @property
    def integer_ids(self) -> bool:
        return is_number(self.types[self.id_column])

    def check_cells(self, db: Database) -> None:
        ignored = {column_key(column) for column, kind in self.settings.types.items() if kind == "ignore"}
        for column, kind in self.types.items():
            if column in ignored or not (kind == "VARCHAR" or kind.endswith("]")):
                continue
            sql = identifier(column)
            size, values = ("0", f"len({sql})")
            if kind == "VARCHAR":
                size = f"strlen({sql})"
                values = f"if({size} < {MAX_CELL_VALUES}, 1, 1 + {size} - strlen(translate({sql}, '|,;', '')))"
            [(most, longest)] = db.execute(f"SELECT max({values}), max({size}) FROM {self.name}").fetchall()
            if (most or 0) > MAX_CELL_VALUES or (longest or 0) > MAX_LINE_BYTES:
                raise DataError(
                    f'The column "{column}" has a cell past the limit of {MAX_CELL_VALUES:,} values and '
                    f"{MAX_LINE_BYTES:,} bytes. Shorten it, or give the column the type `ignore`."
                )

    def spellings(self, db: Database, verbatim: Collection[str] = ()) -> dict[str, str]:
        structural = (self.id_column, column_key(self.settings.time or ""))
        types = {column: kind for column, kind in self.types.items() if column not in structural}
        return plain_spellings(db, self.name, self.settings, self.decimal_comma, types, verbatim)

    def respelled(self, db: Database, name: str, spellings: dict[str, str]) -> "LoadedTable":
        replaced = ", ".join(f"{sql} AS {identifier(column)}" for column, sql in spellings.items())
        db.execute(
            f"CREATE OR REPLACE VIEW {name} AS SELECT * {f'REPLACE ({replaced})' * bool(replaced)} FROM {self.name}"
        )
        return replace(self, name=name)


@dataclass(frozen=True)
class SideTables:
    users: LoadedTable | None
    items: LoadedTable | None

    @property
    def present(self) -> list[LoadedTable]:
        return [table for table in (self.users, self.items) if table]


def load_side_tables(db: Database, config: Config, before: int) -> SideTables:
    """Load the rows known before day `before`. Also creates `blocked(user, item)`."""
    items, rules = config.items, dict.fromkeys(config.ranking.max_per, "ranking.max_per")
    if items.where:
        rules |= parse_expression(items.where, "items.where").columns
    for setting in ("available_from", "available_until"):
        if column := getattr(items, setting):
            rules[column] = f"items.{setting}"
    _load_blocked(db, config)
    return SideTables(
        _load_table(db, config, "users", config.users, config.events.user, {}, before),
        _load_table(db, config, "items", items, config.events.item, rules, before),
    )


def _load_table(
    db: Database,
    config: Config,
    name: str,
    settings: SideTable | None,
    default_id: str,
    rules: dict[str, str],
    before: int,
) -> LoadedTable | None:
    if settings is None or settings.path is None:
        return None
    id_column = settings.id or default_id
    needed = {id_column: f"{name}.id", **dict.fromkeys(settings.types, f"{name}.types"), **rules}
    if settings.time:
        needed[settings.time] = f"{name}.time"
    for expectation in config.validation.expectations:
        if expectation.table == name:
            needed |= dict.fromkeys(expectation.columns, "validation.expectations")
    own = {f.name: parse_expression(f.sql, f"features.{f.name}") for f in config.features if f.table == name}
    for expression in own.values():
        needed |= expression.columns
    types, decimal_comma = _read_all(
        db,
        config,
        name,
        settings.path,
        settings,
        {c: s for c, s in needed.items() if c not in own},
        {"row:id": id_column},
    )
    if name == "users":
        db.execute(f"DELETE FROM users WHERE {is_forgotten(db, config, ID)}")
    for feature, expression in own.items():
        if feature in types:
            raise ConfigError(f"features.{feature}: the {name} table has a column of that name.")
        sql = as_any_text(f"try({expression.to_sql(db, name, types, False, decimal_comma, bool(settings.decimal))})")
        db.execute(f"CREATE OR REPLACE TABLE {name} AS SELECT *, {sql} AS {identifier(feature)} FROM {name}")
        types[feature] = "VARCHAR"

    db.execute(f"ALTER TABLE {name} ADD COLUMN {TIME} TIMESTAMPTZ")
    if settings.time:
        column = identifier(column_key(settings.time))
        kind, moment = types[column_key(settings.time)], column
        year_last = f"FROM {name} WHERE regexp_matches({as_text(column)}, {literal(YEAR_LAST)}) LIMIT 1"
        if not settings.time_format and db.execute(year_last).fetchall():
            moment = year_first(column, date_order(db, f"(SELECT {column} FROM {name})", f"{name}.time"))
        time = as_time(moment, kind, settings.time_format)
        db.execute(f"UPDATE {name} SET {TIME} = {time} WHERE {is_plausible(time)}")
        for (written,) in db.execute(f"SELECT {column} FROM {name} WHERE {TIME} IS NULL LIMIT 1").fetchall():
            raise DataError(f'{name}.time: "{written or ""}" cannot be read as a time. Set {name}.time_format.')
        db.execute(f"DELETE FROM {name} WHERE {TIME}::DATE >= ?", [day_date(before)])
    table = LoadedTable(name, settings, column_key(id_column), types, decimal_comma)
    table.check_cells(db)
    return table


def _load_blocked(db: Database, config: Config) -> None:
    blocked = config.ranking.blocked
    if blocked is None:
        db.execute("CREATE OR REPLACE TABLE blocked (user VARCHAR, item VARCHAR)")
        return
    ids = {"row:user": blocked.user or config.events.user, "row:item": blocked.item or config.events.item}
    needed = dict.fromkeys(ids.values(), "ranking.blocked")
    _read_all(db, config, "blocked", blocked.path, blocked, needed, ids)
    db.execute('CREATE OR REPLACE TABLE blocked AS SELECT "row:user" AS user, "row:item" AS item FROM blocked')


def _read_all(
    db: Database,
    config: Config,
    table: str,
    pattern: str,
    form: FileFormat,
    needed: dict[str, str],
    ids: dict[str, str],
) -> tuple[dict[str, str], bool]:
    """Read every matching file into `table`, adding each of `ids` as text. Blank rows are dropped.

    Returns the columns' types, and whether numbers have decimal commas.
    """
    decimal_comma = False
    parts: list[str] = []
    for path in find_files(config, pattern, "ranking.blocked" if table == "blocked" else f"{table}.path"):
        with open_source(db, config, path, form, needed) as source:
            if source is None:
                continue
            texts = ", ".join(
                f"{as_text(identifier(key), source.types[key])} AS {identifier(alias)}"
                for alias, key in zip(ids, map(column_key, ids.values()), strict=True)
            )
            parts.append(f"part{len(parts)}")
            source.load_whole(db, parts[-1], f"*, {texts}")
            decimal_comma |= source.decimal_comma
    if not parts:
        raise DataError(f"{table}.path: {pattern} is empty. It needs at least a header.")
    try:
        db.execute(f"CREATE OR REPLACE TABLE {table} AS FROM {' UNION ALL BY NAME FROM '.join(parts)}")
    except duckdb.Error as error:
        raise DataError(f"{table}.path: the files disagree on a column's type. {first_line(error)}") from error
    for part in parts:
        db.execute(f"DROP TABLE {part}")
    return {column: kind for column, kind in column_types(db, table).items() if column not in ids}, decimal_comma
