"""Running checks through Great Expectations, over all rows and inside DuckDB."""

from collections.abc import Sequence
from typing import Any

import great_expectations as gx
from great_expectations.data_context.types.base import ProgressBarsConfig
from great_expectations.exceptions.exceptions import ExpectationNotFoundError
from great_expectations.expectations.registry import get_expectation_impl

from nightrank.components.validation.check import Check, Finding, Outcome
from nightrank.components.validation.data_docs import in_words
from nightrank.components.validation.dialect import sqlalchemy_url
from nightrank.errors import ConfigError
from nightrank.feature_store.database import Database, first_line


def run_checks(db: Database, checks: Sequence[Check]) -> list[Outcome]:
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    outcomes: dict[int, Any] = {}
    with sqlalchemy_url(db) as url:
        source = context.data_sources.add_sql("night", connection_string=url)
        for table in dict.fromkeys(check.table for check in checks):
            expectations = [_expectation(check, at) for at, check in enumerate(checks) if check.table == table]
            batch = source.add_table_asset(table, table_name=table).add_batch_definition_whole_table(table)
            validated = batch.get_batch().validate(gx.ExpectationSuite(table, expectations), result_format="BASIC")
            outcomes |= {result.expectation_config.meta["check"]: result for result in validated.results}  # type: ignore[union-attr]
    return [_outcome(checks[at], outcome) for at, outcome in sorted(outcomes.items())]


def _outcome(check: Check, outcome: Any) -> Outcome:
    samples = _samples(outcome)
    if "element_count" not in outcome.result:
        # A count of distinct values, which the renderer would take for a count of rows. It cannot list them without.
        outcome.result.pop("unexpected_count", None)
        outcome.result.pop("partial_unexpected_list", None)
    finding = None if outcome.success else Finding(check.name, check.stops, _describe(check, outcome))
    return Outcome(check, finding, *in_words(outcome), samples)


def _samples(outcome: Any) -> list[str]:
    values = outcome.result.get("partial_unexpected_list") or []
    return list(dict.fromkeys(str(value)[:200] for value in values if value is not None))


def _expectation(check: Check, number: int) -> Any:
    try:
        return get_expectation_impl(check.expectation)(**{**check.arguments, "meta": {"check": number}})
    except ExpectationNotFoundError as error:
        raise ConfigError(f'validation.expectations: there is no expectation "{check.expectation}".') from error
    except ValueError as error:
        raise ConfigError(f"validation.expectations: {' '.join(str(error).split())}") from error


def _describe(check: Check, outcome: Any) -> str:
    for crash in (outcome.exception_info, *outcome.exception_info.values()):
        if isinstance(crash, dict) and crash.get("raised_exception"):
            return f"it could not run: {first_line(Exception(crash['exception_message'] or 'not supported'))}"
    result = outcome.result
    if not check.complaint.endswith(":"):
        return check.complaint
    if "unexpected_count" not in result:
        if (observed := result.get("observed_value")) is None or (check.personal and not isinstance(observed, float)):
            return f"{check.complaint} see the Data Docs."
        return f"{check.complaint} the value is {observed}."
    values = [] if check.personal else [f'"{value}"' for value in _samples(outcome)]
    examples = f", such as {', '.join(values[:3])[:200]}" if values else ""
    return f"{check.complaint} {result['unexpected_count']:,} of {result['element_count']:,} rows{examples}."
