"""A first look at files for which there is no config yet."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from nightrank.config import Config
from nightrank.config.inputs import FileFormat
from nightrank.errors import DataError, printable
from nightrank.feature_store.casts import as_label, as_number, as_text, as_time, is_plausible
from nightrank.feature_store.database import Database, column_types, identifier, literal
from nightrank.feature_store.sources import find_files, first_record, open_source
from nightrank.feature_store.spellings import YEAR_LAST, date_order, year_first
from nightrank.feature_store.stray_rows import drop_stray_rows

_ROWS = 1_000_000
_FILES = 60
_GLANCE = 2000
_MOST = 0.95
_A_VALUE = re.compile(r"[-+]?\d[-\d.,:/ TZ+]*")
_A_NAME = re.compile(r"(?i)(.*[\W_])?(id|user|item|time|date)([\W_].*)?|.*[a-z](?-i:I[dD])")


@dataclass(frozen=True)
class Column:
    name: str
    """As the file spells it."""
    key: str
    sql_type: str
    example: str
    distinct: int
    binary: bool
    numeric: bool
    dated: bool
    """Whether its values could be times. So could ids of ten digits."""
    wordy: bool

    @cached_property
    def words(self) -> str:
        """CustomerID is customer_id."""
        return "_".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", self.name))).casefold()

    @property
    def text(self) -> str:
        return as_text(identifier(self.key), self.sql_type)


@dataclass(frozen=True)
class Sample:
    """The DuckDB table `table`: up to a million rows, from the last files in order of name."""

    db: Database
    table: str
    path: str
    form: FileFormat
    columns: list[Column]
    rows: int
    decimal_comma: bool
    headless: bool

    @property
    def listing(self) -> str:
        shown = (f"{each.name} ({each.example[:24]})" for each in self.columns[:40])
        return printable(f"{self.path} has: {', '.join(shown)}.")

    def number(self, column: Column) -> str:
        return f"try_cast({as_number(column.text, self.decimal_comma)} AS DOUBLE)"

    def time(self, column: Column) -> str:
        """As a night would read it."""
        sql = identifier(column.key)
        if not self.form.time_format and re.match(YEAR_LAST, column.example):
            sql = year_first(sql, date_order(self.db, f"(SELECT {sql} FROM {self.table})", printable(self.path)))
        return as_time(sql, column.sql_type, self.form.time_format)

    def measure(self, aggregate: str) -> Any:
        return self.db.execute(f"SELECT {aggregate} FROM {self.table}").fetchall()[0][0]

    def share_in(self, column: Column, other: "Sample", ids: Column) -> float:
        """How many of a column's different values are among the `ids` of another table."""
        values = f"(SELECT DISTINCT {column.text} AS value FROM {self.table}) WHERE value NOT NULL"
        found = f"coalesce(value IN (SELECT {ids.text} FROM {other.table}), false)"
        return float(self.db.execute(f"SELECT coalesce(avg({found}::INTEGER), 0) FROM {values}").fetchall()[0][0])


def read_sample(db: Database, config: Config, table: str, path: str, form: FileFormat) -> Sample:
    """Where the first line holds values and no names, the columns are called column1, column2 and so on."""
    spellings: dict[str, str] = {}
    parts: list[str] = []
    rows, decimal_comma, headless = 0, False, False
    for file in find_files(config, path, table)[::-1][:_FILES]:
        if not parts and not form.columns:
            first = first_record(config, file, form)
            if headless := any(map(_A_VALUE.fullmatch, first)) and not any(map(_A_NAME.fullmatch, first)):
                form = form.model_copy(update={"columns": numbered(len(first))})
        with open_source(db, config, file, form, {}) as source:
            if source is None:
                continue
            parts.append(f"{table}{len(parts)}")
            if table == "events":
                db.execute(f"CREATE OR REPLACE TEMP TABLE {parts[-1]} AS FROM {source.relation} LIMIT {_ROWS}")
                drop_stray_rows(db, parts[-1], list(source.types), source.decimal_comma, source.name)
            else:
                source.load_whole(db, parts[-1])
        spellings, decimal_comma = source.spellings | spellings, decimal_comma or source.decimal_comma
        rows += db.execute(f"SELECT count(*) FROM {parts[-1]}").fetchall()[0][0]
        if rows >= _ROWS:
            break
    if not rows:
        raise DataError(f"{path} has no rows.")
    db.execute(f"CREATE OR REPLACE VIEW {table} AS FROM {' UNION ALL BY NAME FROM '.join(parts)}")
    columns = [
        _describe(db, table, spellings[key].strip(), key, sql_type, form, decimal_comma)
        for key, sql_type in column_types(db, table).items()
    ]
    return Sample(db, table, path, form, columns, rows, decimal_comma, headless)


def numbered(count: int) -> list[str]:
    return [f"column{at + 1}" for at in range(count)]


def _describe(
    db: Database, table: str, name: str, key: str, sql_type: str, form: FileFormat, decimal_comma: bool
) -> Column:
    time = as_time("written", sql_type, form.time_format)
    year_last = f"regexp_matches(value, {literal(YEAR_LAST)})"
    [(example, distinct, labels, binary, numeric, dated, words)] = db.execute(f"""
        WITH grouped (written, rows) AS (SELECT {identifier(key)}, count(*) FROM {table} GROUP BY ALL),
        counted AS (SELECT *, {as_text("written", sql_type)} AS value FROM grouped WHERE value NOT NULL),
        common AS (FROM counted ORDER BY rows DESC, md5(value) LIMIT {_GLANCE})
        SELECT
            arg_max(value, (rows, value)),
            (SELECT count(*) FROM counted),
            count(DISTINCT {as_label("value")}) FILTER ({as_label("value")} IN ('0', '1', '-1')),
            sum(rows) FILTER ({as_label("value")} IN ('0', '1', '-1')) / sum(rows),
            sum(rows) FILTER (try_cast({as_number("value", decimal_comma)} AS DOUBLE) NOT NULL) / sum(rows),
            sum(rows) FILTER ({is_plausible(time)} OR {year_last}) / sum(rows),
            avg(len(string_split(value, ' ')))
        FROM common
    """).fetchall()
    is_binary = labels == 2 and binary >= 0.999
    wordy = distinct > 50 and words >= 3
    return Column(
        name, key, sql_type, example or "", distinct, is_binary, (numeric or 0) >= _MOST, (dated or 0) >= 0.8, wordy
    )
