"""What is checked before a night may train, and which failures stop it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from nightrank.components.validation.check import Check, Finding, Outcome
from nightrank.components.validation.figures import measure_figures
from nightrank.components.validation.trends import read_days
from nightrank.config.schema import Expectation
from nightrank.errors import ConfigError, DataError, did_you_mean
from nightrank.feature_store.casts import as_text, is_number
from nightrank.feature_store.database import Database, identifier
from nightrank.feature_store.delimited import column_key
from nightrank.feature_store.inputs import Inputs
from nightrank.feature_store.side_tables import ID, TIME, LoadedTable
from nightrank.feature_store.streams import stored_name

COVERAGE = "coverage"
"""The one check that runs on the lists, not on the data."""


@dataclass(frozen=True)
class Validated:
    warnings: list[Finding]
    collapsed_days: list[int]
    outcomes: list[Outcome]
    waived: list[str]
    data_docs: Path | None


def validate(
    inputs: Inputs,
    accept: Collection[str] = (),
    scheduled: bool = False,
    write_docs: Callable[[list[Outcome]], Path | None] | None = None,
) -> Validated:
    """Raises DataError, naming each check and its figure, if one that stops the night fails and is not in `accept`."""
    from nightrank.components.validation.runner import run_checks

    db, config = inputs.db, inputs.config
    days = read_days(db, config)
    figures = measure_figures(inputs, days, scheduled)
    db.register("measured", pa.table({figure.name: [float(figure.value)] for figure in figures}))
    db.execute("CREATE OR REPLACE TABLE figures AS FROM measured")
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
    names = {COVERAGE, *(check.name for check in checks)}
    for name in set(accept) - names:
        raise ConfigError(f'There is no check "{name}" to accept.{did_you_mean(name, names)}')
    outcomes = run_checks(db, checks)
    findings = [outcome.finding for outcome in outcomes if outcome.finding]
    docs = write_docs(outcomes) if write_docs else None
    if failures := [f"  {finding}" for finding in findings if finding.stops and finding.check not in accept]:
        advice = "To publish this one night all the same, run it with --accept and the check's name."
        pointer = [f"Every check is in the Data Docs: {docs}"] if docs else []
        raise DataError("\n".join(["The data failed validation:", *failures, *pointer, advice]))
    waived = [finding.check for finding in findings if finding.stops]
    return Validated(findings, [day.day for day in days if day.collapsed], outcomes, waived, docs)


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
    # Messages are kept in MLflow and Prefect, so they name a user by the row and never by the id.
    first_row = f"if({ID} NOT NULL, 'row ' || min(place) OVER (PARTITION BY {key}), NULL)"
    key = first_row if table.name == "users" else key
    rows = f"SELECT {ID}, {TIME}, row_number() OVER () AS place FROM {table.name}"
    db.execute(f"CREATE OR REPLACE VIEW {view} AS SELECT {key} AS key FROM ({rows})")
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
    user = table.id_column if table else column_key(inputs.config.events.user)
    personal = expectation.table != "items" and user in map(column_key, expectation.columns)
    complaint = f"{subject} in {expectation.table} fails:"
    return Check(expectation.type, view, expectation.type, arguments, stops, complaint, personal)
