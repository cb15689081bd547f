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


def predict_file(config: Config, path: Path, night: date | None, out: Path | None, features: bool) -> pa.Table:
    from nightrank.components.prediction import score_file
    from nightrank.components.ranking.output import Output
    from nightrank.components.ranking.rankers import recall_on
    from nightrank.components.recall.calendar import FitCalendar
    from nightrank.feature_store.history import load_history
    from nightrank.registry.store import Registry

    with open_workspace(config) as db:
        output = Output(config.output_path)
        published = output.night(night) if night else output.latest()
        if published is None:
            raise ModelError(f"No night{f' {night}' if night else ''} is published in {output.folder}. Run it first.")
        if published.model is None:
            raise ModelError(f"No model ranked on {published.date}, so there is none to score with. {published.reason}")
        inputs = open_inputs(db, config, published.date)
        history = load_history(
            inputs, [day.day for day in read_days(db, config.validation.collapse_ratio) if day.collapsed]
        )
        try:
            model = Registry.open(config).load(published.model)
            scored = score_file(path, model, recall_on(history, FitCalendar(history), history.day, None), features)
        except ModelError as error:
            raise ModelError(
                f"Version {published.model.version} cannot score: {error}. Run the night again."
            ) from error
        if out:
            write_results(db, scored, out)
        return scored
