"""The commands that publish nothing, and so need no Prefect."""

from dataclasses import asdict
from datetime import date
from pathlib import Path

import pyarrow as pa

from nightrank.components.validation.suite import validate
from nightrank.components.validation.trends import read_days
from nightrank.config import Config
from nightrank.days import day_date
from nightrank.errors import ModelError
from nightrank.feature_store.database import Database
from nightrank.feature_store.history import History, load_history
from nightrank.feature_store.inputs import open_inputs
from nightrank.feature_store.requests import write_results
from nightrank.feature_store.workspace import open_workspace
from nightrank.results import ValidationResult


def validate_inputs(config: Config, night: date | None) -> ValidationResult:
    with open_workspace(config) as db:
        inputs = open_inputs(db, config, night)
        validated = validate(inputs)
    warnings = [str(finding) for finding in validated.warnings]
    return ValidationResult(
        date=day_date(inputs.day), checks=validated.checks, events=asdict(inputs.counts), warnings=warnings
    )


def history_on(db: Database, config: Config, night: date, as_recorded: bool) -> History:
    inputs = open_inputs(db, config, night)
    return load_history(inputs, [day.day for day in read_days(db, config) if day.collapsed], as_recorded)


def predict_file(config: Config, path: Path, night: date | None, out: Path | None, features: bool) -> pa.Table:
    from nightrank.components.prediction import score_file
    from nightrank.components.ranking.rankers import recall_on
    from nightrank.components.recall.calendar import FitCalendar
    from nightrank.flows.project import open_project

    with open_project(config) as project:
        db, output = project.db, project.output
        published = output.night(night) if night else output.latest()
        if published is None:
            raise ModelError(f"No night{f' {night}' if night else ''} is published in {output.folder}. Run it first.")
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
