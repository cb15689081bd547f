"""What is checked before a night may train, and which failures stop it."""

from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from nightrank.components.validation.check import Check, Finding
from nightrank.components.validation.trends import Day, read_days
from nightrank.config.schema import Expectation
from nightrank.days import day_date
from nightrank.errors import ConfigError, DataError
from nightrank.feature_store.casts import as_text, is_number
from nightrank.feature_store.database import Database, identifier
from nightrank.feature_store.delimited import column_key
from nightrank.feature_store.ingest import stored_name
from nightrank.feature_store.inputs import Inputs
from nightrank.feature_store.side_tables import ID, TIME, LoadedTable

_FORGIVEN_ROWS = 5
"""A few bad lines, such as a footer, do not fail even a small file, unless they are half of it."""


@dataclass(frozen=True)
class Validated:
    warnings: list[Finding]
    collapsed_days: list[int]
    checks: int


@dataclass(frozen=True)
class _Figure:
    """A number about the whole input, and the range that it should lie in."""

    name: str
    value: float
    low: float | None
    high: float | None
    stops: bool
    complaint: str


def validate(inputs: Inputs) -> Validated:
    """Raises DataError, naming each check and its figure, if any that stops the night fails."""
    from nightrank.components.validation.runner import run_checks

    db, config = inputs.db, inputs.config
    days = read_days(db, config.validation.collapse_ratio)
    figures = [*_row_figures(inputs), *_day_figures(inputs, days), *_match_figures(inputs)]
    db.from_arrow(pa.table({figure.name: [float(figure.value)] for figure in figures})).create("figures")
    checks = [
        *_event_checks(inputs),
        *(check for table in inputs.tables.present for check in _key_checks(db, table)),
        *(
            Check(
                f.name,
                "figures",
                "expect_column_max_to_be_between",
                {"column": f.name, "min_value": f.low, "max_value": f.high},
                f.stops,
                f.complaint,
            )
            for f in figures
        ),
        *(_own_check(inputs, expectation, at) for at, expectation in enumerate(config.validation.expectations)),
    ]
    findings = run_checks(db, checks)
    db.execute("DROP TABLE figures")
    if failures := [f"  {finding}" for finding in findings if finding.stops]:
        raise DataError("\n".join(["The data failed validation:", *failures]))
    return Validated(findings, [day.day for day in days if day.collapsed], len(checks))


def _event_checks(inputs: Inputs) -> list[Check]:
    checks = [
        Check(
            "context_values",
            "events",
            "expect_column_values_to_not_be_null",
            {"column": f"source:{column_key(name)}", "mostly": 0.5},
            stops=False,
            complaint=f'events.context "{name}" is mostly empty:',
        )
        for name in inputs.config.events.context
    ]
    if inputs.config.labelled:
        [(zeros,)] = inputs.db.execute("SELECT bool_or(label = '0') FROM events").fetchall()
        valid = {"column": "label", "value_set": ["0" if zeros else "-1", "1"]}
        complaint = "labels must be 0/1, -1/1, true/false or yes/no, or events.label an expression. Others:"
        checks.append(Check("label_values", "events", "expect_column_values_to_be_in_set", valid, True, complaint))
    return checks


def _key_checks(db: Database, table: LoadedTable) -> list[Check]:
    view, timed = f"{table.name}_keys", table.settings.time
    key = f"{ID} || ' at ' || {TIME}::VARCHAR" if timed else ID
    db.execute(f"CREATE OR REPLACE VIEW {view} AS SELECT {key} AS key FROM {table.name}")
    repeats = "an id has two rows for one time" if timed else f"ids repeat, and no {table.name}.time tells them apart"
    return [
        Check(
            f"{table.name}_ids",
            view,
            "expect_column_values_to_not_be_null",
            {"column": "key"},
            True,
            f'"{table.id_column}" is empty in:',
        ),
        Check(
            f"{table.name}_unique",
            view,
            "expect_column_values_to_be_unique",
            {"column": "key"},
            True,
            f"{repeats}:",
        ),
    ]


def _row_figures(inputs: Inputs) -> list[_Figure]:
    limit, counts = inputs.config.validation.max_unreadable, inputs.counts
    worst, complaint = 0.0, ""
    for file in inputs.store.files:
        tallies = [tally for tally in file.receipt.tallies if tally.day is None or tally.day < inputs.day]
        unreadable = sum(tally.unreadable for tally in tallies)
        rows = unreadable + sum(tally.kept + tally.filtered + tally.no_user for tally in tallies)
        if unreadable > min(_FORGIVEN_ROWS, (rows - 1) / 2) and rows and unreadable / rows > worst:
            worst = unreadable / rows
            complaint = (
                f"{unreadable:,} of {rows:,} rows ({worst:.1%}) in {file.name} cannot be read; "
                f"validation.max_unreadable is {limit:.1%}. The first is {file.receipt.first_fault}. "
                f"All are listed in {inputs.store.folder(file) / 'set_aside.parquet'}."
            )
    return [
        _Figure("unreadable_rows", worst, None, limit, True, complaint),
        _Figure(
            "rows_set_aside",
            counts.unreadable,
            None,
            0,
            False,
            f"{counts.unreadable:,} rows cannot be read. {inputs.store.first_fault}",
        ),
        _Figure(
            "rows_without_user",
            counts.no_user,
            None,
            0,
            False,
            f"{counts.no_user:,} of {counts.read:,} rows have no user and are left out.",
        ),
    ]


def _day_figures(inputs: Inputs, days: list[Day]) -> list[_Figure]:
    last = days[-1]
    date, idle = day_date(last.day), inputs.day - 1 - last.day
    volume = f"{date} has {last.rows:,} rows, against {last.usual_rows:,.0f} on recent days."
    figures = [
        _Figure("volume", last.rows / last.usual_rows, 1 / 3, 3, False, volume),
        _Figure("quiet_days", idle, None, 0, False, f"there are no events after {date}."),
    ]
    if not inputs.config.labelled:
        return figures
    rates = f"the label rate on {date} is {last.rate:.2%}, against {last.usual_rate:.2%} on recent days."
    stalled = f"{rates} Impressions keep coming, so the feed of clicks may have stalled."
    overall = sum(day.rate * day.rows for day in days) / sum(day.rows for day in days)
    alike = (
        "no row is positive. Check events.label." if overall < 0.5 else "every row is positive, so omit events.label."
    )
    drift = 1 if last.collapsed else (last.rate + 1 / last.rows) / (last.usual_rate + 1 / last.rows)
    return [
        *figures,
        _Figure("label_collapse", last.collapsed, None, 0, True, stalled),
        _Figure("label_drift", drift, 2 / 3, 1.5, False, rates),
        _Figure("both_labels", overall, 1e-12, 1 - 1e-12, True, alike),
    ]


def _match_figures(inputs: Inputs) -> list[_Figure]:
    """Ids spelled differently in two files would silently lose every attribute."""
    figures = []
    for table in inputs.tables.present:
        side = table.name.removesuffix("s")
        [(share, stray)] = inputs.db.execute(f"""
            SELECT avg(({ID} IS NOT NULL)::INTEGER), min(id) FILTER ({ID} IS NULL)
            FROM (SELECT DISTINCT {side} AS id FROM events) LEFT JOIN {table.name} ON id = {ID}
        """).fetchall()
        complaint = f'{share:.0%} of the events\' {table.name} are in {table.name}.path; "{stray}" is not.'
        figures.append(_Figure(f"{table.name}_match", share, 0.5 if share else 1, None, not share, complaint))
    return figures


def _own_check(inputs: Inputs, expectation: Expectation, number: int) -> Check:
    """Each has a view of its own, in which text is read as numbers if it is compared with numbers."""
    if "regex" in expectation.type or "like_pattern" in expectation.type:
        raise ConfigError(f"validation.expectations: {expectation.type} cannot run on DuckDB.")
    arguments = expectation.arguments
    values: list[Any] = [
        arguments.get("min_value"),
        arguments.get("max_value"),
        *arguments.get("value_set", []),
    ]
    textual = any(word in expectation.type for word in ("length", "unique", "null", "exist"))
    numeric = not textual and not any(isinstance(value, str) for value in values)
    table = getattr(inputs.tables, expectation.table, None)
    selected = []
    for name in dict.fromkeys(expectation.columns):
        column = identifier(column_key(name)) if table else stored_name(name)
        if not (table and is_number(table.types[column_key(name)])):
            column = f"CAST({as_text(column)} AS {'DOUBLE' if numeric else 'VARCHAR'})"
        selected.append(f"{column} AS {identifier(name)}")
    view = f"expectation{number}"
    inputs.db.execute(f"CREATE OR REPLACE VIEW {view} AS SELECT {', '.join(selected) or '*'} FROM {expectation.table}")
    subject = " and ".join(f'"{name}"' for name in expectation.columns) or "the table"
    stops = expectation.on_failure == "stop"
    return Check(expectation.type, view, expectation.type, arguments, stops, f"{subject} in {expectation.table} fails:")
