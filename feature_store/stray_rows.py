"""The rows of a spreadsheet that are no data: units under the header, and totals at the foot."""

import logging
import re

from nightrank.errors import printable
from nightrank.feature_store.casts import as_number, as_text
from nightrank.feature_store.database import Database, identifier

_TOTAL = re.compile(r"(grand |sub ?)?(totals?|sum|summe|gesamt|totale|totaal|suma|somme)( ?:.*)?", re.IGNORECASE)
_UNIT = re.compile(r"(?!(n/?a|nan|null|none)$)[(\[]?([^\W\d]|[%$€£¥°/ ]){1,12}[)\]]?", re.IGNORECASE)

log = logging.getLogger(__name__)


def drop_stray_rows(db: Database, table: str, columns: list[str], decimal_comma: bool, name: str) -> None:
    [(rows,)] = db.execute(f"SELECT count(*) FROM {table}").fetchall()
    if rows < 3:
        return
    texts = [as_text(identifier(column)) for column in columns]
    for what, at, others, is_stray in (
        ("totals", rows - 1, f"(FROM {table} LIMIT {rows - 1})", _holds_totals),
        ("units", 0, f"(FROM {table} OFFSET 1)", _holds_units),
    ):
        [row] = db.execute(f"SELECT {', '.join(texts)} FROM (FROM {table} LIMIT 1 OFFSET {at})").fetchall()
        if is_stray(db, others, dict(zip(texts, row, strict=True)), decimal_comma):
            db.execute(f"CREATE OR REPLACE TEMP TABLE {table} AS FROM {others}")
            log.info("%s: a row of %s is left out.", printable(name), what)


def _holds_totals(db: Database, others: str, row: dict[str, str | None], decimal_comma: bool) -> bool:
    """The word is not enough, since an item may be called Total.

    The row must also add up a column, or hold only numbers and leave empty a column that all others fill.
    """
    word, *rest = [value for value in row.values() if value] or [""]
    if not _TOTAL.fullmatch(word):
        return False
    only_numbers = all(re.search(r"\d", value) for value in rest)
    for text, value in row.items():
        number, total = (_number(sql, decimal_comma) for sql in (text, "$value::VARCHAR"))
        adds_up = f"{total} <> 0 AND count({number}) > 1 AND abs(sum({number}) / {total} - 1) < 0.001"
        query = f"SELECT {adds_up}, $value IS NULL AND count({text}) = count(*) FROM {others}"
        [(is_sum, is_gap)] = db.execute(query, {"value": value}).fetchall()
        if is_sum or (is_gap and only_numbers):
            return True
    return False


def _holds_units(db: Database, others: str, row: dict[str, str | None], decimal_comma: bool) -> bool:
    """It has nothing in the first column, and a short word above a column of numbers."""
    units = {text: value for text, value in row.items() if value not in (None, "-")}
    if next(iter(row)) in units or not all(_UNIT.fullmatch(str(value)) for value in units.values()):
        return False
    numeric = (f"SELECT count({_number(text, decimal_comma)}) = count(*) FROM {others}" for text in units)
    return any(db.execute(query).fetchall() == [(True,)] for query in numeric)


def _number(sql: str, decimal_comma: bool) -> str:
    return f"try_cast({as_number(sql, decimal_comma)} AS DOUBLE)"
