"""The commands that publish nothing, and so need no Prefect."""

from dataclasses import asdict
from datetime import date
from pathlib import Path

import pyarrow as pa

from nightrank.components.validation.check import Outcome
from nightrank.components.validation.suite import validate
from nightrank.components.validation.trends import read_days
from nightrank.config import Config
from nightrank.days import day_date
from nightrank.errors import ModelError
from nightrank.feature_store.database import Database
from nightrank.feature_store.history import History, load_history
from nightrank.feature_store.inputs import Inputs, open_inputs
from nightrank.feature_store.lookups import in_catalogue, titles_of
from nightrank.feature_store.requests import write_results
from nightrank.feature_store.workspace import open_workspace
from nightrank.flows.lookup import list_of
from nightrank.results import Explanation, ValidationResult


def validate_inputs(config: Config, night: date | None) -> ValidationResult:
    from nightrank.components.reports.pages import DATA_DOCS, data_docs_page, write_page

    def write_docs(outcomes: list[Outcome]) -> Path:
        """Apart from the nights', which record what those saw."""
        return write_page(config, "validate", DATA_DOCS, data_docs_page(config, day_date(inputs.day), outcomes))

    with open_workspace(config) as db:
        inputs = open_inputs(db, config, night)
        validated = validate(inputs, write_docs=write_docs)
    return ValidationResult(
        date=day_date(inputs.day),
        checks=len(validated.outcomes),
        events=asdict(inputs.counts),
        warnings=[str(finding) for finding in validated.warnings],
        data_docs=str(validated.data_docs),
    )


def history_on(db: Database, config: Config, night: date, as_recorded: bool) -> History:
    return _history_of(open_inputs(db, config, night), as_recorded)


def _history_of(inputs: Inputs, as_recorded: bool) -> History:
    return load_history(inputs, [day.day for day in read_days(inputs.db, inputs.config) if day.collapsed], as_recorded)


def predict_file(config: Config, path: Path, night: date | None, out: Path | None, features: bool) -> pa.Table:
    from nightrank.components.prediction import score_file
    from nightrank.components.ranking.rankers import recall_on
    from nightrank.components.recall.calendar import FitCalendar
    from nightrank.flows.project import open_project

    with open_project(config) as project:
        db, published = project.db, project.output.published(night)
        if published.model is None:
            raise ModelError(f"No model ranked on {published.date}, so there is none to score with. {published.reason}")
        history = history_on(db, config, published.date, as_recorded=True)
        try:
            model, _ = project.registry.load(published.model)
            scored = score_file(db, path, model, recall_on(FitCalendar(history), history.day), features)
        except ModelError as error:
            raise ModelError(
                f"Version {published.model.version} cannot score: {error}. Run the night again."
            ) from error
        if out:
            write_results(db, scored, out)
        return scored


def explain_item(config: Config, user: str, item: str, night: date | None) -> Explanation:
    from nightrank.components.explanation import Question
    from nightrank.components.ranking.rankers import recall_on
    from nightrank.components.recall.calendar import FitCalendar
    from nightrank.components.recall.recall import PRERANK, wanted_channels
    from nightrank.flows.project import open_project

    with open_project(config) as project:
        published = project.output.published(night)
        shown, inputs = (
            list_of(config, project.output, published, user),
            open_inputs(project.db, config, published.date),
        )
        history, items = _history_of(inputs, as_recorded=True), inputs.tables.items
        ref = None if shown.restored else published.ref_of(shown.model_version)
        try:
            model, prerank = project.registry.load(ref) if ref else (None, None)
            recall = recall_on(
                FitCalendar(history), history.day, prerank if PRERANK in wanted_channels(config) else None
            )
            question = Question(recall, model, shown, item, in_catalogue(project.db, items, item))
            return question.answer(titles_of(project.db, items, [item]).get(item))
        except ModelError as error:
            raise ModelError(f"Version {shown.model_version} cannot be explained: {error}.") from error
