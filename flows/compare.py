"""A leaderboard of models on one flat table."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from pydantic import BaseModel

from nightrank.components.candidates import TOO_FEW_TO_BLEND, Failure, share_threads
from nightrank.components.models.blend import Blend
from nightrank.components.models.catalog import build_models
from nightrank.components.models.learner import Learner
from nightrank.components.table_models import Study, TableFit, hold_out, judge, table_scores
from nightrank.config import Config
from nightrank.errors import ModelError
from nightrank.feature_store.flat_table import FlatTable
from nightrank.flows.tables import TableFiles, load_tables, named_models
from nightrank.registry.trials import trial_log
from nightrank.results import CandidateResult
from nightrank.threads import in_threads

log = logging.getLogger(__name__)


class Entry(CandidateResult):
    """Figures on the test rows. Those of the other task are None, and so are all of a model that failed."""

    rmse: float | None = None
    parameters: int | None = None
    settings: dict[str, Any] = {}
    error: str | None = None


class Comparison(BaseModel):
    task: Literal["click", "rating"]
    rows: dict[str, int]
    candidates: list[Entry]
    """Best first."""
    run_id: str


def compare(config: Config, files: TableFiles, names: Sequence[str], search: bool = True) -> Comparison:
    models = build_models(named_models(config, names), config.root)
    tables = load_tables(config, files)
    train, test = (tables.train, tables.test) if tables.test else hold_out(tables.train, tables.ratings, config.seed)
    study = replace(tables, train=train).study(config.seed)
    if tables.ratings:
        suitable = {name for name, model in models.items() if isinstance(model, Blend) or model.predicts_ratings}
        models = {name: model for name, model in models.items() if name in suitable or name in names}
    rows = {"train": len(study.train), "valid": len(study.valid), "test": len(test)}

    with trial_log(config, f"compare {files.train.name}") as record:
        record.note({"train": files.train, "valid": files.valid, "test": files.test, "seed": config.seed}, rows)
        fits = _fit_all(study, models, config.threads, search)
        entries = [_entry(name, fits[name], test, tables.ratings) for name in models]
        for entry in entries:
            figures = entry.model_dump(exclude={"model", "settings", "error"}, exclude_none=True)
            record.add(entry.model, entry.settings, figures, entry.error or "")
        if all(entry.error for entry in entries):
            raise ModelError("\n".join(f"{entry.model}: {entry.error}" for entry in entries))
    entries.sort(key=lambda entry: (bool(entry.error), entry.ne or entry.rmse or 0))
    return Comparison(task="rating" if tables.ratings else "click", rows=rows, candidates=entries, run_id=record.run_id)


def _fit_all(
    study: Study, models: dict[str, Learner | Blend], threads: int, search: bool
) -> dict[str, TableFit | Failure]:
    learners = {name: model for name, model in models.items() if isinstance(model, Learner)}
    shares = dict(zip(learners, share_threads(list(learners.values()), threads), strict=True))
    study.encode()

    def fit(name: str) -> TableFit | Failure:
        try:
            fitted = study.fit(name, learners[name], shares[name], search)
        except Exception as error:  # One failed model must not cost the others' figures.
            return Failure.of(name, error)
        log.info("train %s (%.1f s)", name, fitted.seconds)
        return fitted

    fits = dict(zip(learners, in_threads(fit, learners, threads), strict=True))
    members = [each for each in fits.values() if isinstance(each, TableFit)]
    for name, model in models.items():
        if isinstance(model, Blend):
            fits[name] = study.blend(name, model, members) if len(members) > 1 else Failure(name, TOO_FEW_TO_BLEND)
    return fits


def _entry(name: str, fit: TableFit | Failure, test: FlatTable, ratings: bool) -> Entry:
    if isinstance(fit, Failure):
        return Entry(model=name, error=fit.reason)
    first = fit.members[0]
    settings = first.learner.model_dump(mode="json") | {"rounds": first.fit.rounds}
    return Entry.model_validate(
        judge(table_scores(fit.model, test.features), test.labels, ratings)
        | {"model": name, "parameters": fit.model.predictor.parameters, "seconds": fit.seconds}
        | {"settings": settings if len(fit.members) == 1 else {"members": [each.name for each in fit.members]}}
    )
