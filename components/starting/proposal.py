"""`nightrank init`: the settings that a user's files suggest, each with its reason."""

import os
import re
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

from nightrank.components.starting.draft import Draft, Setting
from nightrank.config.inputs import ColumnKind, FileFormat, SideTable
from nightrank.config.loading import default_config, parse_settings
from nightrank.errors import ConfigError, DataError
from nightrank.feature_store import roles
from nightrank.feature_store.attributes import type_attributes
from nightrank.feature_store.casts import as_label, is_plausible
from nightrank.feature_store.database import column_types, connect, identifier, literal
from nightrank.feature_store.expressions import column_or_expression, parse_expression
from nightrank.feature_store.samples import Column, Sample, numbered, read_sample
from nightrank.feature_store.side_tables import LoadedTable

_CONTEXT = re.compile(
    r"(device|platform|os|browser|app|site|page|tab|screen|surface|placement|channel|referrer|country|region|locale"
    r"|language)(_?(type|name|id|code))?"
)
_POSITION = re.compile(r"position|pos|slot")
_OUTCOME = re.compile(
    r"(^|_)(click|like|follow|comment|share|forward|hate|view|play|watch|dwell|stay|cart|purchase|buy|bought|convert"
    r"|conversion|revenue|rating|stars|skip|complete|quantity|qty|amount|paid|spend)(s|d|ed)?(_|$)"
)
_RUNNING_TOTAL = re.compile(
    r"(^|_)(clicks|views|plays|likes|impressions|purchases|orders|sales|sold|revenue|ctr|cvr|conversions?|popularity"
    r"|(click|view|play|like|show|purchase|order|rating|review)_(count|cnt|num|rate)|(avg|average|mean)_rating)(_|$)"
)
_QUANTITY = re.compile(r"quantity|qty|units")
_MAX_CONTEXT_VALUES = 300
_REPEATS = 0.1
"""Above this share of positives that repeat an earlier day's, users want items again."""
_TELLS_LABEL = 0.3
"""A column that correlates with the label more strongly than this was probably logged after it."""
_RARE_VISITS_DAYS = 3

OUTCOMES, FREE_TEXT, UNCERTAIN = "look like outcomes", "free text", "not surely known beforehand"


@dataclass(frozen=True)
class TableHints:
    path: str
    id: str | None = None
    columns: list[str] | None = None


@dataclass(frozen=True)
class Hints:
    """What the command line says."""

    events: str
    tables: dict[str, TableHints] = field(default_factory=dict)
    """Under "user" and "item"."""
    user: str | None = None
    item: str | None = None
    time: str | None = None
    label: str | None = None
    no_label: bool = False
    columns: list[str] | None = None
    timezone: str | None = None
    time_format: str | None = None
    encoding: str | None = None


@dataclass(frozen=True)
class _Log:
    sample: Sample
    user: Column
    item: Column
    time: Column
    label: roles.Label


def propose(hints: Hints, folder: Path) -> Draft:
    """For a config in `folder`. The hints' paths are relative to the working directory."""
    with tempfile.TemporaryDirectory() as scratch:
        config = default_config(workspace=scratch, timezone=hints.timezone or "UTC")
        with connect(config) as db:

            def sample(table: str, path: str, **given: object) -> Sample:
                form = parse_settings(FileFormat, {"encoding": hints.encoding, **given})
                return read_sample(db, config, table, path, form)

            events = sample("events", hints.events, columns=hints.columns, time_format=hints.time_format)
            tables = {role: sample(f"{role}s", each.path, columns=each.columns) for role, each in hints.tables.items()}
            log = _settle_roles(events, tables, hints)
            draft = Draft()
            zone = "where a day ends" if hints.timezone else "where a day ends; set your own, such as Europe/Berlin"
            draft.settings["timezone"] = Setting(config.timezone, zone)
            condition = _propose_events(draft, log, folder)
            for role, table in tables.items():
                column = log.user if role == "user" else log.item
                if not table.form.columns and _header_is_a_row(table, events, column):
                    table = replace(
                        sample(table.table, table.path, columns=numbered(len(table.columns))), headless=True
                    )
                _propose_table(draft, role, table, hints.tables[role].id, log, column, folder)
            _propose_ranking(draft, log, condition)
    return draft


def _settle_roles(events: Sample, tables: dict[str, Sample], hints: Hints) -> _Log:
    given = {"user": hints.user, "item": hints.item, "time": hints.time}
    found: dict[str, Column | None] = {
        role: roles.named(events, name, f"--{role}") for role, name in given.items() if name
    }
    for role in ("item", "user"):
        found[role] = found.get(role) or roles.id_column(events, role, list(found.values()), tables.get(role))
    found["time"] = found.get("time") or roles.time_column(events, list(found.values()))
    if found["time"] and (found["user"] or found["item"]):
        for role in ("user", "item"):
            found[role] = found[role] or roles.last_free_column(events, list(found.values()))
    user, item, time = found["user"], found["item"], found["time"]
    if not (user and item and time):
        missing = [role for role in given if not found[role]]
        flags = " ".join(f"--{role} COLUMN" for role in missing)
        naming = " It has no header: give those by number, or name all with --columns." * events.headless
        raise ConfigError(f"Cannot tell the {' or the '.join(missing)}. Give {flags}. {events.listing}{naming}")
    if len({user, item, time}) < len(given):
        raise ConfigError("--user, --item and --time must name three different columns.")
    try:
        readable = events.measure(f"avg(coalesce({is_plausible(events.time(time))}, false)::INTEGER)")
    except DataError as error:
        raise ConfigError(str(error).replace("Set `time_format`", "Give --time-format")) from None
    if readable < 0.5:
        raise ConfigError(
            f'"{time.name}" holds times such as "{time.example[:40]}", whose form is unclear. '
            "Give --time-format, such as '%d/%m/%y %H:%M', or excel for a spreadsheet's serial numbers."
        )
    label = roles.Label(None) if hints.no_label else roles.label_of(events, hints.label, [user, item, time])
    return _Log(events, user, item, time, label)


def _propose_events(draft: Draft, log: _Log, folder: Path) -> str:
    """Returns SQL for whether a row of the sample is a positive."""
    sample, label = log.sample, log.label
    fixed = {"user": log.user, "item": log.item, "time": log.time}
    names = {column: role for role, column in fixed.items()} if sample.headless else {}
    section = draft.section("events")
    section |= _file_settings(sample, names, folder)
    section |= {role: Setting(names.get(column, column.name)) for role, column in fixed.items()}
    used = {each.key for each in (*fixed.values(), label.column, label.kind) if each}

    positive = "true"
    if isinstance(label.setting, str):
        expression = column_or_expression(label.setting, "--label") if not label.column else None
        for name in expression.columns if expression else ():
            used.add(roles.named(sample, name, "--label").key)
        written = label.column.text if label.column else _sql(sample, label.setting, condition=False)
        positive = f"coalesce({as_label(f'try({written})')} = '1', false)"
        rate = sample.measure(f"avg(({positive})::INTEGER)")
        section["label"] = Setting(_as_label_setting(label), f"{rate:.1%} of rows are positive")
    elif label.kind and label.setting:
        positive = f"{label.kind.text} IN ({', '.join(map(literal, label.setting))})"
        section["kind"] = Setting(label.kind.name, "every kind of event has its own counters")
        section["label"] = Setting(label.setting, "the kinds to predict")
    else:
        section["label"] = Setting(
            None, "every row counts as a positive; or give a column, or an expression: stars >= 4"
        )

    others = [each for each in sample.columns if each.key not in used]
    for column in (each for each in others if each.numeric and _QUANTITY.fullmatch(each.words)):
        if 0 < (returns := sample.measure(f"avg(({sample.number(column)} < 0)::INTEGER)")) < 0.5:
            where = f"{_in_sql(column.name)} > 0"
            section["where"] = Setting(where, f"{returns:.1%} of rows are negative, as returns are")
            positive += f" AND try({_sql(sample, where, condition=True)})"
            others = [each for each in others if each is not column]
            break

    impressions, context = isinstance(label.setting, str), []
    for column in (each for each in others if each.distinct > 1):
        telling = impressions and (column.numeric or column.binary) and _tells_label(sample, column, positive)
        if impressions and column.numeric and _POSITION.fullmatch(column.words) and "position" not in section:
            section["position"] = Setting(column.name, "trained on, and held constant when ranking")
        elif impressions and _CONTEXT.fullmatch(column.words) and column.distinct <= _MAX_CONTEXT_VALUES:
            context.append(column.name)
        else:
            outcome = telling or ((column.numeric or column.binary) and _OUTCOME.search(column.words))
            draft.leave_out(
                "events",
                OUTCOMES if outcome else FREE_TEXT if column.wordy and not column.dated else UNCERTAIN,
                column.name,
            )
    if impressions:
        note = "only what is known before the impression; no other column is a feature"
        section["context"] = Setting(context, note)
    return positive


def _propose_table(
    draft: Draft, role: str, table: Sample, given: str | None, log: _Log, column: Column, folder: Path
) -> None:
    flag = f"--{role}s-id"
    key = roles.named(table, given, flag) if given else roles.table_id(table, role, log.sample, column)
    if key is None:
        raise ConfigError(f'Cannot tell which column holds the ids of "{column.name}". Give {flag}. {table.listing}')
    if not (share := log.sample.share_in(column, table, key)):
        raise ConfigError(f'No value of "{column.name}" is in "{key.name}". Give --{role} or {flag}. {table.listing}')
    names = {key: role} if table.headless else {}
    if table.headless and role == "item":
        # `show` and the report find titles by the column's name.
        texts = [each for each in table.columns if each is not key and each.wordy and each.distinct > table.rows / 2]
        names |= dict.fromkeys(texts[:1], "title")
    section = draft.section(table.table)
    section |= _file_settings(table, names, folder)
    section["id"] = Setting(names.get(key, key.name), f"it has {share:.0%} of the events' {role}s")
    time = None
    if table.measure(f"count({key.text}) > count(DISTINCT {key.text})"):
        versions = [
            each for each in table.columns if each.dated and each is not key
            if table.measure(f"count(DISTINCT ({key.text}, {each.text})) = count(*)")
        ]  # fmt: skip
        if len(versions) != 1:
            raise DataError(f'{table.path}: ids repeat in "{key.name}", and no one column of times tells them apart.')
        time = versions[0]
        section["time"] = Setting(time.name, "ids repeat, so each row is true from this time")

    loaded = LoadedTable(
        table.table, SideTable(time=time.name if time else None), key.key, column_types(table.db, table.table)
    )
    loaded = replace(loaded, decimal_comma=table.decimal_comma)
    kinds: dict[str, ColumnKind] = {}
    doubts = {}
    for each in (each for each in table.columns if each not in (key, time)):
        alone = replace(loaded, types={each.key: loaded.types[each.key]})
        try:
            alone.check_cells(table.db)
            plain = alone.respelled(table.db, "plain", alone.spellings(table.db))
            kinds |= {attribute.name: attribute.kind for attribute in type_attributes(table.db, plain)}
        except DataError as error:
            doubts[each.key] = str(error)
    types = draft.section("types", section)
    for each in (each for each in table.columns if each not in (key, time)):
        kind, name = kinds.get(each.key), names.get(each, each.name)
        if each.key in doubts:
            reason, note = "unclear in form", doubts[each.key]
        elif kind == "number" and not time and _RUNNING_TOTAL.search(each.words):
            reason, note = OUTCOMES, "a running total would leak later events into earlier days"
        elif kind == "category" and each.wordy and each.distinct > table.rows / 3:
            reason, note = FREE_TEXT, FREE_TEXT
        else:
            unused = "" if kind else FREE_TEXT if each.wordy else "nearly unique" if each.example else "empty"
            types[name] = Setting(kind or "ignore", unused, active=False)
            if unused:
                draft.leave_out(table.table, unused, name)
            continue
        types[name] = Setting("ignore", note)
        draft.leave_out(table.table, reason, name)


def _propose_ranking(draft: Draft, log: _Log, positive: str) -> None:
    sample = log.sample
    [(repeats, gap)] = sample.db.execute(f"""
        WITH takes AS (
            SELECT DISTINCT {log.user.text} AS user, {log.item.text} AS item, ({sample.time(log.time)})::DATE AS day
            FROM events WHERE {positive}
        ),
        known AS (FROM takes WHERE takes.user NOT NULL AND item NOT NULL AND day NOT NULL),
        gaps AS (
            SELECT day - lag(day) OVER (PARTITION BY visits.user ORDER BY day) AS gap
            FROM (SELECT DISTINCT known.user, day FROM known) AS visits
        )
        SELECT 1 - count(DISTINCT (known.user, item)) / count(*), (SELECT median(gap) FROM gaps) FROM known
    """).fetchall()
    if repeats is None or not repeats >= 0:
        raise ConfigError("No row with a user, an item and a time is a positive. Check those columns, and --label.")
    section = draft.section("ranking")
    section["top_n"] = Setting(50)
    section["exclude_seen"] = Setting(repeats < _REPEATS, f"{repeats:.0%} of positives repeat an earlier day's")
    rare = not isinstance(log.label.setting, str) and (gap or 0) >= _RARE_VISITS_DAYS
    usual = f"; users return after a median of {gap:g}" if gap else ""
    section["horizon_days"] = Setting(7 if rare else 1, f"how many days the lists should be good for{usual}")


def _file_settings(sample: Sample, names: dict[Column, str], folder: Path) -> dict[str, Setting]:
    path = sample.path
    if "://" not in path and not Path(path).is_absolute() and not path.startswith("~"):
        path = Path(os.path.relpath(Path.cwd() / path, folder.resolve())).as_posix()
    settings = {"path": Setting(path)}
    if sample.form.columns:
        settings["columns"] = Setting([names.get(each, each.name) for each in sample.columns], "it has no header")
    return settings | {
        key: Setting(value) for key in ("encoding", "time_format") if (value := getattr(sample.form, key))
    }


def _header_is_a_row(table: Sample, events: Sample, column: Column) -> bool:
    """In a table of words alone, only the events can show that the first line is no header."""
    query = f"SELECT 1 FROM {events.table} WHERE list_contains(?, {column.text}) LIMIT 1"
    names = [each.name for each in table.columns if each.key != column.key]
    return len(names) == len(table.columns) and bool(table.db.execute(query, [names]).fetchall())


def _tells_label(sample: Sample, column: Column, positive: str) -> bool:
    """By correlation; or a flag that is nearly only ever set on a positive."""
    value = f"({as_label(column.text)} = '1')::INTEGER" if column.binary else f"asinh({sample.number(column)})"
    label = f"({positive})::INTEGER"
    if column.binary and sample.measure(f"avg(1 - {label}) FILTER ({value} = 1) < avg(1 - {label}) / 10"):
        return True
    return bool(abs(sample.measure(f"corr({value}, {label}) FILTER (isfinite({value}))") or 0) > _TELLS_LABEL)


def _sql(sample: Sample, text: str, condition: bool) -> str:
    types = {each.key: each.sql_type for each in sample.columns}
    return parse_expression(text, "--label").to_sql(sample.db, sample.table, types, condition, sample.decimal_comma)


def _as_label_setting(label: roles.Label) -> object:
    """A name that is not just words would be taken for an expression."""
    plain = not label.column or re.fullmatch(r"\w+", label.column.name)
    return label.setting if plain else identifier(str(label.setting))


def _in_sql(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z_]\w*", name) else identifier(name)
