"""Every setting, with its default and its meaning."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import available_timezones

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from nightrank.environment import available_cores
from nightrank.errors import did_you_mean

ColumnKind = Literal["category", "number", "tags", "date", "ignore"]
Name = Annotated[str, Field(pattern=r"^\w[\w .-]*$", max_length=200)]
Share = Annotated[float, Field(ge=0, le=1)]
Names = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]

DEFAULT_MODELS = ("lr", "fm", "gbdt", "gbdt_lr", "mlr", "lorentz_fm", "blend")


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, coerce_numbers_to_str=True)


class FileFormat(Section):
    columns: list[str] | None = None
    """Column names, for a file with no header."""
    delimiter: Annotated[str, Field(min_length=1, max_length=4)] | None = None
    encoding: str | None = None
    time_format: str | None = None
    """A strptime format, for times that are neither ISO text nor epoch numbers."""


class Events(FileFormat):
    path: str
    """A file, a folder or a glob."""
    user: str
    item: str
    time: str
    label: str | None = None
    """A column or an SQL expression. Omit it when every row is a positive."""
    where: str | None = None
    """An SQL filter on the rows."""
    context: Names = []
    """Columns known before the impression. No other event column is ever a feature."""
    id: str | None = None
    """A key column: rows that share its value count once."""


class SideTable(FileFormat):
    path: str | None = None
    id: str | None = None
    """Default: the name of the events' column."""
    time: str | None = None
    """When each row became true. With it, an id may have a row for each change."""
    types: dict[str, ColumnKind] = {}
    """Overrides the kind that is read from a column's values."""


class Users(SideTable):
    path: str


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
    path: str
    user: str | None = None
    """Default: the name of the events' column."""
    item: str | None = None


class Ranking(Section):
    top_n: Annotated[int, Field(ge=1, le=10_000)] = 50
    exclude_seen: bool = True
    """Leave out items on which the user already has a positive event."""
    horizon_days: Annotated[int, Field(ge=1, le=365)] = 1
    """How far ahead the lists should be good for."""
    mode: Literal["recall", "catalogue"] = "recall"
    """Rank recalled candidates with pair features, or the whole catalogue exactly without them."""
    context: dict[str, str] = {}
    """Context values to rank for. Default: the user's usual value, else the most common."""
    inactive_days: Annotated[int, Field(ge=1)] | None = None
    """Leave out items whose last event is older than this."""
    blocked: Annotated[
        Blocked | None, BeforeValidator(lambda value: {"path": value} if isinstance(value, str) else value)
    ] = None
    """A file of user-item pairs never to list."""
    max_per: Annotated[dict[str, Annotated[int, Field(ge=1)]], Field(max_length=1)] = {}
    """One item attribute, and how many items of a list may share a value of it."""


class Recall(Section):
    channels: Names | None = None
    """Default: every channel that suits the log. Trending always runs, because it fills the lists."""
    per_channel: Annotated[int, Field(ge=1, le=10_000)] = 60
    """Candidates that each channel proposes to a user; never fewer than `top_n`."""
    refit_days: Annotated[int, Field(ge=1)] | None = None
    """The calendar on which learned channels are refitted. Default: 7 over the days in a training window."""
    index: Literal["auto", "exact", "approximate"] = "auto"
    vectors: str | None = None
    """A folder in which to publish the recall model's user and item vectors."""


class Training(Section):
    max_rows: Annotated[int, Field(ge=1000)] = 2_000_000
    """Older days are left out once this many rows are kept."""
    max_windows: Annotated[int, Field(ge=3)] = 40
    """At most this many days of impressions, or this many horizons of a log with no label."""
    keep_negatives: Annotated[float, Field(gt=0, le=1)] | Literal["auto"] = "auto"
    """The share of negative training rows to keep."""
    min_count: Annotated[int, Field(ge=1)] = 5
    """Values in fewer training rows than this share one slot with unseen values."""
    refit: bool = True
    """Refit the winner with the newest days."""


class Selection(Section):
    metric: Literal["ne", "auc"] = "ne"
    max_ne: float = 1.0
    min_auc: Share = 0.52
    calibration: tuple[float, float] = (0.9, 1.1)
    margin: Annotated[float, Field(ge=0)] = 0.0005
    """What another model must clearly gain over the predecessor's, in units of the metric."""
    confidence: Annotated[float, Field(ge=0.5, lt=1)] = 0.95


class Expectation(Section):
    """A Great Expectations check: its snake_case `type`, with its arguments beside it."""

    model_config = ConfigDict(extra="allow")

    type: str
    table: Literal["events", "users", "items"] = "events"
    on_failure: Literal["stop", "warn"] = "stop"

    @property
    def arguments(self) -> dict[str, Any]:
        return dict(self.model_extra or {})

    @property
    def columns(self) -> list[str]:
        named = [self.arguments[key] for key in ("column", "column_A", "column_B") if key in self.arguments]
        return [str(name) for name in (*named, *self.arguments.get("column_list", []))]


class Validation(Section):
    max_unreadable: Share = 0.01
    """The share of a file's rows that may be set aside."""
    collapse_ratio: Share = 0.4
    """A day whose label rate is clearly below this share of the recent rate has collapsed."""
    expectations: list[Expectation] = []


class ModelSpec(Section):
    """A candidate: its `type`, with that model's settings beside it."""

    model_config = ConfigDict(extra="allow")

    type: str
    name: Name

    @model_validator(mode="before")
    @classmethod
    def _name_defaults_to_type(cls, value: Any) -> Any:
        value = {"type": value} if isinstance(value, str) else value
        return {"name": value.get("type"), **value} if isinstance(value, dict) else value


class Config(Section):
    root: Path
    """The folder that paths are relative to: the config file's own."""
    name: Name
    """The MLflow experiment and registered model. Default: the folder's name."""
    timezone: str = "UTC"
    """Where a day ends."""
    events: Events
    users: Users | None = None
    items: Items = Items()
    models: Annotated[list[ModelSpec], Field(min_length=1)] = [
        ModelSpec(type=name, name=name) for name in DEFAULT_MODELS
    ]
    ranking: Ranking = Ranking()
    recall: Recall = Recall()
    training: Training = Training()
    selection: Selection = Selection()
    validation: Validation = Validation()
    workspace: str = ".nightrank"
    output: str = "rankings"
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    threads: Annotated[int, Field(ge=1, le=1024, default_factory=available_cores)]
    memory_limit: Annotated[str, Field(pattern=r"^\d+(\.\d+)? ?[KMGT]i?B$")] | None = None
    """What DuckDB may hold before it spills to the workspace, such as 4GB."""

    @field_validator("timezone")
    @classmethod
    def _zone_exists(cls, zone: str) -> str:
        known = available_timezones() - {"localtime"}
        if zone not in known:
            raise ValueError(f'"{zone}" is not an IANA time zone.{did_you_mean(zone, known)}')
        return zone

    @field_validator("models")
    @classmethod
    def _names_differ(cls, models: list[ModelSpec]) -> list[ModelSpec]:
        names = [model.name for model in models]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f'two models are named "{name}". Give one a name of its own.')
        return models

    @model_validator(mode="after")
    def _sections_agree(self) -> Self:
        events = self.events
        for column in self.ranking.context.keys() - set(events.context):
            raise ValueError(f'ranking.context: "{column}" is not listed in events.context.')
        for column in set(events.context) & {events.label, events.user, events.item, events.time}:
            raise ValueError(f'events.context: "{column}" is already the user, item, time or label.')
        if self.ranking.max_per and self.items.path is None:
            raise ValueError("ranking.max_per names an item attribute, so items.path is needed too.")
        tables = {"events": events.path, "users": self.users, "items": self.items.path}
        for expectation in self.validation.expectations:
            if tables[expectation.table] is None:
                raise ValueError(f"validation.expectations: there is no {expectation.table} table to check.")
        return self

    @property
    def labelled(self) -> bool:
        """Whether the log holds true negatives."""
        return self.events.label is not None

    @property
    def workspace_path(self) -> Path:
        return self.root / Path(self.workspace).expanduser()

    @property
    def output_path(self) -> Path:
        return self.root / Path(self.output).expanduser()
