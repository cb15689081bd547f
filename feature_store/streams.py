"""The logs that a project ingests: its events, their outcomes, and other kinds of event."""

import hashlib
import json
from dataclasses import dataclass, field

from nightrank.config import Config
from nightrank.config.inputs import Events, FileFormat
from nightrank.errors import ConfigError
from nightrank.feature_store.database import identifier
from nightrank.feature_store.delimited import column_key
from nightrank.feature_store.expressions import Expression, parse_expression

EVENTS, OUTCOMES = "events", "outcomes"


@dataclass(frozen=True)
class Stream:
    name: str
    settings: Events
    timezone: str
    kept: dict[str, str] = field(default_factory=dict)
    """Further columns to store as text, each with the setting that names it."""
    computed: dict[str, Expression] = field(default_factory=dict)
    personal: bool = True
    """Whether `user` really is a user's id."""

    @property
    def meaning(self) -> str:
        """Changes with the settings that decide which rows are kept, and their days and labels."""
        label = self.settings.label if isinstance(self.settings.label, str) else None
        return _digest(self.timezone, label, self.settings.where)

    @property
    def reading(self) -> str:
        """Changes with any setting that would change what is stored."""
        form = self.settings.model_dump(include={"user", "item", "time", *FileFormat.model_fields})
        if self.settings.decimal is None:
            del form["decimal"]  # Stored files are known by this digest, so an unused setting must leave it alone.
        return _digest(self.meaning, form, sorted(self.kept), {name: str(e.tree) for name, e in self.computed.items()})


def stored_name(column: str) -> str:
    """Where a source column is kept, clear of the fixed columns' names."""
    return identifier(f"source:{column_key(column)}")


def streams_of(config: Config) -> list[Stream]:
    """The events come first."""
    events = config.events
    streams = [Stream(EVENTS, events, config.timezone, _kept_columns(config), computed_columns(config))]
    if outcomes := config.outcomes:
        keys = list(map(column_key, outcomes.key))
        personal = column_key(events.user) in keys
        user = column_key(events.user) if personal else keys[0]
        settings = Events(**outcomes.model_dump(exclude={"key", "within"}), user=user, item=keys[-1])
        streams.append(Stream(OUTCOMES, settings, config.timezone, dict.fromkeys(keys, "outcomes.key"), {}, personal))
    for source in config.sources:
        given = source.model_dump(exclude={"kind"}, exclude_none=True)
        settings = Events(**events.model_dump(include={"user", "item", "time"}) | given)
        streams.append(Stream(f"sources.{source.kind}", settings, config.timezone))
    return streams


def computed_columns(config: Config) -> dict[str, Expression]:
    """Users' features over an event. One that describes the impression itself may not look at its outcome."""
    events = config.events
    known = set(map(column_key, [events.user, events.time, events.position or "", *events.context]))
    computed = {}
    for feature in (each for each in config.features if each.table == "events"):
        computed[feature.name] = parse_expression(feature.sql, f"features.{feature.name}")
        for column in computed[feature.name].columns:
            if feature.by is None and column_key(column) not in known:
                raise ConfigError(
                    f'features.{feature.name}: "{column}" may not be known before the impression. '
                    "List it in events.context if it is, or aggregate it over earlier days with `by`."
                )
        if feature.name in _kept_columns(config):
            raise ConfigError(f"features.{feature.name}: the events have a column of that name.")
    return computed


def _kept_columns(config: Config) -> dict[str, str]:
    events = config.events
    columns = dict.fromkeys(events.context, "events.context")
    columns |= {column: f"events.{role}" for role in ("id", "kind", "position") if (column := getattr(events, role))}
    columns |= dict.fromkeys(config.outcomes.key if config.outcomes else (), "outcomes.key")
    for expectation in config.validation.expectations:
        if expectation.table == "events":
            columns |= dict.fromkeys(expectation.columns, "validation.expectations")
    return {column_key(column): setting for column, setting in columns.items()}


def _digest(*settings: object) -> str:
    return hashlib.sha256(json.dumps(settings).encode()).hexdigest()[:12]
