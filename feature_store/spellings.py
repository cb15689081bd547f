"""Spellings that only a whole column settles: the order of day and month, the decimal mark, and units.

Each is read when the values leave one way to read it. Otherwise the error names the setting that does.
"""

import logging
import re
from collections.abc import Collection
from typing import Literal

from nightrank.config.inputs import SideTable
from nightrank.errors import DataError, printable
from nightrank.feature_store.casts import as_number, as_text, as_time
from nightrank.feature_store.database import Database, identifier, literal
from nightrank.feature_store.delimited import column_key

DateOrder = Literal["day first", "month first"]

YEAR_LAST = r"^(\d\d?)[-/](\d\d?)[-/](\d{4})\b,?"
_QUANTITY = r"([-−]?)([$€£¥₹]|[A-Z]{3} |) ?([-−]?\d[\d.,\x{a0}]*?)[ \x{a0}]?([%$€£¥₹°]?[\pL/²³]{0,12})"  # noqa: RUF001
_MAY_BE_A_QUANTITY = r"\W*([A-Z]{3} \W*)?\d"
_POINT_ONLY = r"[-+]?([\d,]*\.(\d{1,2}|\d{4,})|(0|\d{4,}|\d+(,\d{3})+)\.\d+|\d+(,\d{3}){2,})"
_POINT_EITHER = r"[-+]?[1-9]\d{0,2}\.\d{3}"
_COMMA_NUMBER = r"[-+]?(\d+|[1-9]\d{0,2}([. \x{a0}]\d{3})+)(,\d+)?"
_COMMA_NO_GROUP = r"[-+]?([\d. \x{a0}]+,(\d{1,2}|\d{4,})|(0|\d{4,}|\d+[. \x{a0}][\d. \x{a0}]+),\d+)"
_COMMA_NO_LIST = r"^-|,0\d|\d[. \x{a0}]\d"
_LIST_ONLY = r"\d+(,\d+){2,}"
_MOST = 0.95
_GLANCE = 200

log = logging.getLogger(__name__)


class UnsettledOrderError(DataError):
    """Another file of the same log may still settle it."""


def date_order(db: Database, values: str, place: str, known: DateOrder | None = None) -> DateOrder:
    """Of the dates such as 31/01/2024 in `values`, a relation with one text column."""
    [(example, day_first, month_first)] = db.execute(f"""
        WITH dates AS (
            SELECT DISTINCT regexp_extract(trim(value), {literal(YEAR_LAST)}) AS value FROM {values} AS given (value)
        ),
        parsed AS (
            SELECT
                value,
                try_cast({year_first("value", "day first")} AS DATE) NOT NULL AS day_first,
                try_cast({year_first("value", "month first")} AS DATE) NOT NULL AS month_first
            FROM dates WHERE value <> ''
        )
        SELECT
            min(value),
            min(value) FILTER (day_first AND NOT month_first),
            min(value) FILTER (month_first AND NOT day_first)
        FROM parsed
    """).fetchall()
    remedy = "Set `time_format`, such as %d/%m/%Y or %m/%d/%Y %H:%M."
    if day_first and month_first:
        raise DataError(f'{place}: "{day_first}" has the day first, and "{month_first}" the month. {remedy}')
    order: DateOrder | None = "day first" if day_first else "month first" if month_first else known
    if order is None:
        raise UnsettledOrderError(f'{place}: no date, such as "{example}", tells the day from the month. {remedy}')
    return order


def year_first(column: str, order: DateOrder) -> str:
    arranged = r"\3-\2-\1" if order == "day first" else r"\3-\1-\2"
    return f"regexp_replace(trim({column}), {literal(YEAR_LAST)}, {literal(arranged)})"


def require_clear_points(db: Database, relation: str, column: str, place: str) -> None:
    """Where commas may be decimal marks, 1.234 is a fraction only if another value shows that points are."""
    either, only = (f"regexp_full_match(trim({column}), {literal(each)})" for each in (_POINT_EITHER, _POINT_ONLY))
    [(unclear, clear)] = db.execute(
        f"SELECT min({column}) FILTER ({either}), bool_or({only}) FROM {relation}"
    ).fetchall()
    if unclear and not clear:
        raise DataError(f'{place}: "{unclear}" may be a fraction or above a thousand. Set `decimal` to "." or ",".')


def plain_spellings(
    db: Database, table: str, settings: SideTable, semicolons: bool, types: dict[str, str], verbatim: Collection[str]
) -> dict[str, str]:
    """SQL for those columns of `types` whose dates or numbers must be rewritten before each can be read alone.

    The `verbatim` columns are left alone, because an expression compares them with text.
    """
    kinds = {column_key(column): kind for column, kind in settings.types.items()}
    used = {column: kind for column, kind in types.items() if kinds.get(column) != "ignore"}
    plain, numerals = {}, {}
    for column in (column for column in used if used[column] == "VARCHAR" and column not in verbatim):
        kind, sql = kinds.get(column), as_text(identifier(column))
        glance = [
            value
            for (value,) in db.execute(f"SELECT {sql} FROM {table} WHERE {sql} NOT NULL LIMIT {_GLANCE}").fetchall()
        ]
        if kind in (None, "date") and not settings.time_format and any(re.match(YEAR_LAST, each) for each in glance):
            if kind or _share(db, table, sql, f"{YEAR_LAST}.*") >= _MOST:
                plain[column] = year_first(sql, date_order(db, f"(SELECT {sql} FROM {table})", _place(column)))
        elif kind == "date":
            _require_a_date(db, table, column, settings.time_format)
        elif kind in (None, "number") and sum(map(_has_digit, glance)) > len(glance) / 2:
            marked = any(re.search(r"[^-+\d.,]", each) for each in glance if re.match(_MAY_BE_A_QUANTITY, each))
            if marked and (bare := _without_unit(db, table, sql)):
                plain[column] = sql = bare
            if semicolons or settings.decimal or any("," in each for each in glance):
                numerals[column] = sql
    declared = {column for column in numerals if kinds.get(column)}
    return plain | _with_decimal_points(db, table, numerals, declared, settings.decimal, semicolons)


def _require_a_date(db: Database, table: str, column: str, time_format: str | None) -> None:
    sql = identifier(column)
    times = ", ".join(as_time(sql, "VARCHAR", each) for each in (time_format, None))
    [(example, read)] = db.execute(f"SELECT min({as_text(sql)}), count(coalesce({times})) FROM {table}").fetchall()
    if example and not read:
        raise DataError(
            f'{_place(column)}: "{example[:60]}" is not a date. Set `time_format`, such as %d/%m/%y or excel.'
        )


def _without_unit(db: Database, table: str, sql: str) -> str | None:
    """If the quantities share one unit or currency. 5 kg beside 500 g is left as it is, and so is 3D."""
    pattern = literal(f"^{_QUANTITY}$")
    units = db.execute(f"""
        WITH cells (cell) AS (SELECT {sql} FROM {table})
        SELECT regexp_replace(cell, {pattern}, '\\2\\4') AS unit, bool_or(regexp_matches(cell, '\\d[A-Z]$'))
        FROM cells WHERE regexp_matches(cell, {pattern}) AND unit <> '' GROUP BY unit LIMIT 2
    """).fetchall()
    if len(units) != 1 or units[0][1] or _share(db, table, sql, _QUANTITY) < _MOST:
        return None
    return f"regexp_replace({sql}, {pattern}, '\\1\\3')"


def _with_decimal_points(
    db: Database, table: str, numerals: dict[str, str], declared: set[str], decimal: str | None, semicolons: bool
) -> dict[str, str]:
    """For the columns whose commas are decimal marks. One column that shows it speaks for the others."""
    fitting = {
        column: sql
        for column, sql in numerals.items()
        if _share(db, table, sql, _COMMA_NUMBER) >= _MOST and not _share(db, table, sql, _LIST_ONLY)
    }
    if decimal is None:
        fractions = [column for column, sql in fitting.items() if _share(db, table, sql, _COMMA_NO_GROUP)]
        if not any(
            semicolons or column in declared or _share(db, table, fitting[column], f".*({_COMMA_NO_LIST}).*")
            for column in fractions
        ):
            for column in fractions:
                log.warning(
                    "%s has commas. If they are decimal marks, give it the type `number`; if not, `tags`.",
                    _place(column),
                )
            if semicolons and not any(_share(db, table, sql, _POINT_ONLY) for sql in numerals.values()):
                for column, sql in fitting.items():
                    require_clear_points(db, table, sql, _place(column))
            return {}
    elif decimal == ".":
        return {}
    return {
        column: f"if(regexp_full_match({sql}, {literal(_COMMA_NUMBER)}), {as_number(sql, True, certain=True)}, {sql})"
        for column, sql in fitting.items()
        if decimal or not _share(db, table, sql, _POINT_ONLY)
    }


def _share(db: Database, table: str, sql: str, pattern: str) -> float:
    """Of the values with a digit, so that N/A and the like count for nothing."""
    matches = f"regexp_full_match({sql}, {literal(pattern)})::INTEGER"
    [(share,)] = db.execute(f"SELECT avg({matches}) FROM {table} WHERE regexp_matches({sql}, '[1-9]')").fetchall()
    return float(share or 0)


def _has_digit(text: str) -> bool:
    return bool(re.search(r"\d", text))


def _place(column: str) -> str:
    return f'The column "{printable(column)}"'
