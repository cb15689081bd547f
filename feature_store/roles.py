"""Telling what the columns of a sample are for. What neither a name nor the values settle is asked for."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from nightrank.errors import ConfigError, did_you_mean, printable
from nightrank.feature_store.delimited import column_key
from nightrank.feature_store.samples import Column, Sample

_NOUNS = {
    "user": "user|u|customer|cust|visitor|member|account|client|buyer|shopper|viewer|reader|listener|subscriber|person",
    "item": "item|i|product|prod|sku|asin|isbn|stock|article|video|movie|film|song|track|book|content|post|listing|ad",
}
_ID = "_?(id|code|no|number|key|uuid)"
_TIMED = re.compile(r"(^|_)(ts|dt|at|day|when|epoch|created)(_|$)|time|date")
_LABELS = re.compile(r"(is_|has_|was_)?(label|target|y|click|clicked|clk)")
_KINDS = re.compile(r"(event|action|behaviou?r|interaction|activity)(_?(type|name|kind))?|type|kind")
_ACTIONS = re.compile(r"view|click|cart|purchase|buy|order|transaction|impression|like|play|^pv$")
_FEW = 16
_COVERS = 0.9


@dataclass(frozen=True)
class Label:
    setting: str | list[str] | None
    column: Column | None = None
    kind: Column | None = None


def named(sample: Sample, given: str, flag: str) -> Column:
    """By its name or, failing that, its place from 1."""
    by_key = {str(at + 1): each for at, each in enumerate(sample.columns)} | {c.key: c for c in sample.columns}
    if column_key(given) not in by_key:
        nearest = did_you_mean(given, [each.name for each in sample.columns])
        raise ConfigError(f'{flag}: there is no column "{given}".{nearest} {sample.listing}')
    return by_key[column_key(given)]


def id_column(sample: Sample, role: str, taken: Collection[Column | None], table: Sample | None) -> Column | None:
    """The one that is named like the role; else the one whose values are the ids of the role's table."""
    free = [each for each in sample.columns if each not in taken]
    found = _named_like(free, role)
    if len(found) != 1 and table:
        keys = [each for each in table.columns if each.distinct >= _COVERS * table.rows]
        possible = found or [each for each in free if each.distinct > min(_FEW, table.rows / 2)]
        found = [each for each in possible if any(sample.share_in(each, table, key) >= _COVERS for key in keys)]
    return found[0] if len(found) == 1 else None


def last_free_column(sample: Sample, taken: Collection[Column | None]) -> Column | None:
    """In a file with no names: the only column left that has values enough to be an id."""
    left = [each for each in sample.columns if each not in taken and each.distinct > _FEW]
    return left[0] if sample.headless and len(left) == 1 and left[0].distinct < sample.rows else None


def table_id(table: Sample, role: str, events: Sample, column: Column) -> Column | None:
    for found in (
        [each for each in table.columns if each.key == column.key and not table.headless],
        [each for each in table.columns if each.words == "id"] + _named_like(table.columns, role),
    ):
        if len(found) == 1:
            return found[0]
    found = [each for each in table.columns if events.share_in(column, table, each) >= 0.5]
    return found[0] if len(found) == 1 else None


def time_column(sample: Sample, taken: Collection[Column | None]) -> Column | None:
    """Of several, the finest, provided that the others only repeat it to within a day or so."""
    found = [
        each
        for each in sample.columns
        if each.dated and each not in taken and (sample.headless or not each.numeric or _TIMED.search(each.words))
    ]
    # With no readable one, a lone column named like a time leads to the question of its format.
    if (
        not found
        and len(timed := [each for each in sample.columns if each not in taken and _TIMED.search(each.words)]) == 1
    ):
        return timed[0]
    finest = max(found, key=lambda each: each.distinct, default=None)
    for other in (each for each in found if finest and each is not finest):
        assert finest is not None
        gap = f"abs(epoch({sample.time(finest)}) - epoch({sample.time(other)}))"
        is_a_date = sample.measure(f"bool_and(({sample.time(other)})::TIMESTAMP::TIME = TIME '00:00')")
        if (sample.measure(f"quantile_cont({gap}, 0.99)") or 0) > (2 * 86400 if is_a_date else 1):
            return None
    return finest


def label_of(sample: Sample, given: str | None, taken: Collection[Column]) -> Label:
    """Raises the question to ask, if the log could hold negatives and no name says where."""
    free = [each for each in sample.columns if each not in taken]
    kind, kinds = _kind_column(sample, free)
    if given:
        listed = [each.strip() for each in given.split(",")]
        if column_key(given) not in (each.key for each in free) and set(listed) <= set(kinds):
            return Label(listed, kind=kind)
        if not re.fullmatch(r"[\w-]+", given) and column_key(given) not in (each.key for each in free):
            return Label(given)
        column = named(sample, given, "--label")
        if not column.binary:
            raise ConfigError(
                f'--label: "{column.name}" is not 0/1, -1/1, true/false or yes/no. '
                f"Give an expression, such as --label '{column.name} > 0'."
            )
        return Label(column.name, column)
    flags = [each for each in free if each.binary]
    if len(labels := [each for each in flags if _LABELS.fullmatch(each.words)]) == 1:
        return Label(labels[0].name, labels[0])
    otherwise = "or give --no-label if every row is a positive."
    if kind:
        choices = printable(", ".join(kinds))
        raise ConfigError(f'Name the kinds of "{kind.name}" to predict with --label ({choices}), {otherwise}')
    if candidates := labels or flags or [each for each in free if _LABELS.fullmatch(each.words)]:
        choices = printable(", ".join(each.name for each in candidates))
        raise ConfigError(f"Name the label with --label (it could be {choices}), {otherwise}")
    return Label(None)


def _named_like(columns: list[Column], role: str) -> list[Column]:
    """user_id goes before customer_id, and both before a bare word such as customer."""
    for pattern in (f"{role}{_ID}", f"({_NOUNS[role]}){_ID}", role, _NOUNS[role]):
        if found := [each for each in columns if re.fullmatch(pattern, each.words) and len(each.words) > 1]:
            return found
    return []


def _kind_column(sample: Sample, columns: list[Column]) -> tuple[Column | None, list[str]]:
    for column in (each for each in columns if 1 < each.distinct <= _FEW and not each.numeric):
        values = sample.measure(f"list(DISTINCT {column.text} ORDER BY {column.text}) FILTER ({column.text} NOT NULL)")
        actions = sum(bool(_ACTIONS.search(value.lower())) for value in values)
        if actions >= (1 if _KINDS.fullmatch(column.words) else 2 if sample.headless else _FEW):
            return column, values
    return None, []
