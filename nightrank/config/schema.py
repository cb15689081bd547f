"""Every setting, with its default and its meaning."""

from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import available_timezones

from pydantic import BeforeValidator, ConfigDict, Field, WithJsonSchema, field_validator, model_validator

from nightrank.config.inputs import Blocked, Events, Feature, Items, Outcomes, Source, Users
from nightrank.config.limits import MAX_TOP_N
from nightrank.config.operations import Experiment, Retention, Schedule
from nightrank.config.section import Name, Names, Place, Section, Share
from nightrank.environment import available_cores
from nightrank.errors import did_you_mean
from nightrank.files import Location, locate

DEFAULT_MODELS = ("lr", "fm", "gbdt", "gbdt_lr", "mlr", "lorentz_fm", "blend")
POSITIVE = "positive"
"""Among the kinds of event, the label's own positives."""


class Ranking(Section):
    top_n: Annotated[int, Field(ge=1, le=MAX_TOP_N)] = 50
    exclude_seen: bool | list[str] = True
    """Leave out items on which the user already has a positive event, or an event of one of these kinds."""
    horizon_days: Annotated[int, Field(ge=1, le=365)] = 1
    """How far ahead the lists should be good for."""
    mode: Literal["recall", "catalogue"] = "recall"
    """Rank recalled candidates with pair features, or the whole catalogue exactly without them."""
    context: dict[str, Annotated[str, WithJsonSchema({"type": ["string", "number"]})]] = {}
    """Context values to rank for. Default: the user's usual value, else the most common."""
    inactive_days: Annotated[int, Field(ge=1)] | None = None
    """Leave out items whose last event is older than this."""
    blocked: Annotated[
        Blocked | None,
        BeforeValidator(
            lambda value: {"path": value} if isinstance(value, str) else value,
            json_schema_input_type=Blocked | str | None,
        ),
    ] = None
    """A file of user-item pairs never to list."""
    max_per: Annotated[dict[str, Annotated[int, Field(ge=1)]], Field(max_length=1)] = {}
    """One item attribute, and how many items of a list may share a value of it."""


class Recall(Section):
    channels: Names | None = None
    """Default: every channel that suits the log. Trending always runs, because it fills the lists."""
    per_channel: Annotated[int, Field(ge=1, le=MAX_TOP_N)] = 60
    """Candidates that each channel proposes to a user; never fewer than `top_n`."""
    refit_days: Annotated[int, Field(ge=1)] | None = None
    """The calendar on which learned channels are refitted. Default: 7 over the days in a training window."""
    index: Literal["auto", "exact", "approximate"] = "auto"
    vectors: Place | None = None
    """A folder in which to publish the recall model's user and item vectors."""


class Training(Section):
    max_rows: Annotated[int, Field(ge=1000)] = 2_000_000
    """Older days are left out once this many rows are kept."""
    max_windows: Annotated[int, Field(ge=3)] = 40
    """At most this many days of impressions, or this many horizons of a log with no label."""
    keep_negatives: Annotated[float, Field(gt=0, le=1)] | Literal["auto"] = "auto"
    """The share of negative training rows to keep."""
    min_count: Annotated[int, Field(ge=1)] = 2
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
    rates_changed_on: date | None = None
    """The first day of a real, lasting change in the label rate. Earlier days are no reference for later ones."""
    min_coverage_ratio: Share = 0.2
    """Lists that hold fewer distinct items than this share of the previous night's are not published."""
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
        if isinstance(value, dict) and "name" not in value:
            return {"name": str(value.get("type")).replace(":", "."), **value}
        return value


class Config(Section):
    root: Path
    """The folder that paths are relative to: the config file's own."""
    name: Name
    """The MLflow experiment and registered model. Default: the folder's name."""
    timezone: str = "UTC"
    """Where a day ends."""
    events: Events
    outcomes: Outcomes | None = None
    sources: list[Source] = []
    features: list[Feature] = []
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
    schedule: Schedule = Schedule()
    promotion: Literal["auto", "manual"] = "auto"
    """With manual, a model other than the champion's waits for `nightrank promote`."""
    notify: Names = []
    """Prefect notification blocks to tell of a failed night, such as slack-webhook/on-call."""
    retention: Retention = Retention()
    experiment: Experiment | None = None
    executor: Literal["threads", "dask"] = "threads"
    dask_address: Place | None = None
    """The scheduler of a cluster whose workers see the workspace at the same path."""
    workspace: str = ".nightrank"
    output: Place = "rankings"
    seed: Annotated[int, Field(ge=0, lt=2**31)] = 0
    threads: Annotated[int, Field(ge=1, le=1024, default_factory=available_cores)]
    memory_limit: Annotated[str, Field(pattern=r"^\d+(\.\d+)? ?[KMGT]i?B$")] | None = None
    """What a night should stay within, such as 8GB. DuckDB spills to the workspace beyond half of it."""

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
        for column in self.ranking.context.keys() - set(self.context_columns):
            nearest = did_you_mean(column, self.context_columns)
            raise ValueError(f'ranking.context: "{column}" is not listed in events.context.{nearest}')
        for column in set(events.context) & {str(events.label), events.user, events.item, events.time}:
            raise ValueError(f'events.context: "{column}" is already the user, item, time or label.')
        if self.outcomes and events.label:
            raise ValueError("outcomes: it takes the place of events.label. Remove one of them.")
        if events.position and not self.labelled:
            raise ValueError("events.position: it needs impressions: set events.label or outcomes too.")
        names_kinds = isinstance(events.label, list) or isinstance(self.ranking.exclude_seen, list)
        if names_kinds and not (events.kind or self.sources):
            key = "events.label" if isinstance(events.label, list) else "ranking.exclude_seen"
            raise ValueError(f"{key}: it lists kinds, so events.kind or sources is needed.")
        for key, names in (("sources", [s.kind for s in self.sources]), ("features", [f.name for f in self.features])):
            for name in {name for name in names if names.count(name) > 1}:
                raise ValueError(f'{key}: each needs a name of its own, and "{name}" is used twice.')
        if (self.executor == "dask") != (self.dask_address is not None):
            key = "dask_address" if self.dask_address else "executor"
            raise ValueError(f"{key}: `executor: dask` and dask_address go together.")
        arms = ["trending", *(model.name for model in self.models)]
        if self.experiment and self.experiment.arm not in arms:
            raise ValueError(
                f"experiment.arm: it must be one of {', '.join(arms)}.{did_you_mean(self.experiment.arm, arms)}"
            )
        if self.ranking.max_per and self.items.path is None:
            raise ValueError("ranking.max_per: it names an item attribute, so items.path is needed too.")
        tables = {"events": events.path, "users": self.users, "items": self.items.path}
        for key, entries in (("validation.expectations", self.validation.expectations), ("features", self.features)):
            for table in (each.table for each in entries if tables[each.table] is None):
                raise ValueError(f'{key}: there is no "{table}" table.')
        return self

    @property
    def labelled(self) -> bool:
        """Whether the log holds true negatives."""
        return isinstance(self.events.label, str) or self.outcomes is not None

    @property
    def context_columns(self) -> list[str]:
        """What is known of an impression beforehand: the context, the position, and features made of them."""
        derived = [each.name for each in self.features if each.table == "events" and each.by is None]
        return [*self.events.context, *filter(None, [self.events.position]), *derived]

    @property
    def workspace_path(self) -> Path:
        return self.root / Path(self.workspace).expanduser()

    @property
    def output_path(self) -> Location:
        return locate(self.root, self.output)
