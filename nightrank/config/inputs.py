"""The settings that say where the data is and how to read it."""

import codecs
import re
from datetime import date, datetime, timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from nightrank.config.limits import MAX_COLUMNS
from nightrank.config.section import Count, Name, Names, Place, Section

ColumnKind = Literal["category", "number", "tags", "date", "ignore"]

EXCEL = "excel"
"""The `time_format` of a spreadsheet's serial numbers: days since 1899-12-30."""

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


def _duration(value: Any) -> Any:
    if isinstance(value, timedelta):
        return value
    if not (found := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhd])", str(value))):
        raise ValueError("give a number and a unit, such as 30m, 1h or 3d")
    return timedelta(**{_UNITS[found[2]]: float(found[1])})


def _moment(value: Any) -> Any:
    return date.fromisoformat(value) if isinstance(value, str) and len(value) == len("2024-03-01") else value


def _encoding(name: str) -> str:
    try:
        codecs.lookup(name)
    except LookupError:
        raise ValueError(f'"{name}" is not an encoding that Python knows, such as cp1250 or shift_jis.') from None
    return name


class FileFormat(Section):
    columns: Annotated[list[str], Field(max_length=MAX_COLUMNS)] | None = None
    """Column names, for a file with no header."""
    delimiter: Annotated[str, Field(min_length=1, max_length=4)] | None = None
    encoding: Annotated[str, AfterValidator(_encoding)] | None = None
    time_format: str | None = None
    """A strptime format, or excel for a spreadsheet's serial numbers."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, where the numbers themselves do not show it."""


class Period(Section):
    """Dates include both ends; a time in `to` is the first one not ignored."""

    start: Annotated[datetime | date, BeforeValidator(_moment), Field(alias="from")]
    to: Annotated[datetime | date, BeforeValidator(_moment)]


class Ignore(Section):
    periods: list[Period] = []
    users: Names = []


class Events(FileFormat):
    path: Place
    """A file, a folder or a glob."""
    user: str
    item: str
    time: str
    label: str | Annotated[list[str], Field(min_length=1)] | None = None
    """A column, an SQL expression, or a list of the kinds that are positives. Omit it when every row is one."""
    kind: str | None = None
    """A column that tells kinds of event apart, such as view, cart and purchase."""
    position: str | None = None
    """A column with the place at which the item was shown. It is trained on, and held constant at ranking."""
    ignore: Ignore = Ignore()
    """Periods and users to leave out, as if they had never been logged."""
    where: str | None = None
    """An SQL filter on the rows."""
    context: Names = []
    """Columns known before the impression. No other event column is ever a feature."""
    id: str | None = None
    """A key column: rows that share its value count once."""


class SideTable(FileFormat):
    path: Place | None = None
    id: str | None = None
    """Default: the name of the events' column."""
    time: str | None = None
    """When each row became true. With it, an id may have a row for each change."""
    types: Annotated[
        dict[str, ColumnKind],
        BeforeValidator(
            lambda value: {} if value is None else value, json_schema_input_type=dict[str, ColumnKind] | None
        ),
    ] = {}
    """Overrides the kind that is read from a column's values."""


class Users(SideTable):
    path: Place


class Items(SideTable):
    where: str | None = None
    """An SQL filter: only these items are listed. Without `path` it sees the id alone."""
    available_from: str | None = None
    """A column holding the first day on which the item may be listed."""
    available_until: str | None = None
    """A column holding the last day on which the item may be listed."""

    @model_validator(mode="after")
    def _columns_need_a_file(self) -> Self:
        needless = self.model_fields_set - {"path", "id", "where"}
        if self.path is None and needless:
            raise ValueError(f"{min(needless)} describes a file, so path is needed too")
        return self


class Blocked(FileFormat):
    path: Place
    user: str | None = None
    """Default: the name of the events' column."""
    item: str | None = None


class Outcomes(FileFormat):
    """Clicks or orders that are logged apart from the impressions. They take the place of `events.label`."""

    path: Place
    key: Annotated[Names, Field(min_length=1)]
    """Columns found in both files."""
    time: str
    within: Annotated[timedelta, BeforeValidator(_duration, json_schema_input_type=str)]
    """How long after an impression an outcome still counts."""


class Source(FileFormat):
    """Another kind of event, in files of its own. Columns default to the names that `events` uses."""

    kind: Name
    path: Place
    user: str | None = None
    item: str | None = None
    time: str | None = None
    where: str | None = None


class Feature(Section):
    """A user's own feature: `sql` over a row of `table`, or with `by`, aggregated over earlier events."""

    name: Annotated[str, Field(pattern=r"^[a-z_][a-z0-9_]*$")]
    sql: str
    table: Literal["events", "users", "items"] = "events"
    by: Literal["user", "item", "pair"] | None = None
    aggregate: Literal["sum", "mean", "count", "min", "max"] = "sum"
    days: Count = 30

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if self.by is None and self.model_fields_set & {"aggregate", "days"}:
            raise ValueError("an aggregate needs `by`: user, item or pair")
        if self.by and self.table != "events":
            raise ValueError("only events can be aggregated")
        return self
