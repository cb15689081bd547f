"""Writing a night's Data Docs and its report. A fault in either is a warning: the lists matter more."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from nightrank.components.candidates import Candidate
from nightrank.components.model import Model
from nightrank.components.ranking.output import Night, Output
from nightrank.components.ranking.shards import Lineup
from nightrank.components.reports import features, lists
from nightrank.components.reports.models import ModelFigures, model_figures
from nightrank.components.reports.pages import (
    DATA_DOCS,
    REPORT,
    Report,
    Timing,
    data_docs_page,
    report_page,
    write_page,
)
from nightrank.components.validation.check import Outcome
from nightrank.days import day_number
from nightrank.feature_store.history import History
from nightrank.feature_store.inputs import Inputs
from nightrank.feature_store.lookups import titles_of
from nightrank.flows.steps import step
from nightrank.flows.summary import Findings
from nightrank.registry.night_run import NightRun
from nightrank.registry.pages import attach_page
from nightrank.results import NightResult

log = logging.getLogger(__name__)


@dataclass
class Reporter:
    inputs: Inputs
    run: NightRun
    output: Output
    timings: list[Timing]
    warnings: list[str] = field(default_factory=list)
    outcomes: list[Outcome] = field(default_factory=list)

    def write_data_docs(self, outcomes: list[Outcome]) -> Path | None:
        self.outcomes = outcomes
        with self._warning("the Data Docs"):
            return self._keep(DATA_DOCS, data_docs_page(self.inputs.config, self.run.date, outcomes))
        return None

    def write_report(self, result: NightResult, night: Night, lineup: Lineup, findings: Findings) -> NightResult:
        def write() -> Path:
            return self._keep(REPORT, report_page(self._gather(result, night, lineup, findings)))

        with self._warning("the report"):
            result.report = str(step("report", write))
        result.warnings += self.warnings
        return result

    def _gather(self, result: NightResult, night: Night, lineup: Lineup, findings: Findings) -> Report:
        snapshot, model = lineup.recall.snapshot, lineup.champion.by
        history, previous = snapshot.history, self.output.night(night.predecessor) if night.predecessor else None
        rows, before = lists.sample_rows(history, self.output, night), None
        if previous:
            before = self.output.lists_of(previous.date, rows["user_id"].unique().to_pylist(), rows.column_names)
        models, drifts = _models(findings, history), []
        if models and findings.splits:
            drifts = features.drift_since_training(findings.splits, history.config.seed)
        elif since := night.model or previous:
            drifts = features.drift_since_day(snapshot, day_number(since.date))
        samples = lists.sample_lists(history, rows, night)
        named = [item for each in samples for item in (*each.recent, *(listed.item_id for listed in each.items))]
        scored = night.model and len(rows)
        return Report(
            config=history.config,
            result=result,
            night=night,
            previous=previous,
            models=models,
            importance=features.importance(model, lineup.recall, rows) if isinstance(model, Model) and rows else {},
            drifts=drifts,
            held_out=findings.held_out,
            served=findings.served,
            listable_items=int(snapshot.eligible.sum()),
            turnover=lists.turnover(rows, before) if before else None,
            scores=lists.score_spread(rows, before if previous and previous.model else None) if scored else None,
            sources=lists.source_shares(rows),
            samples=samples,
            titles=titles_of(self.inputs.db, self.inputs.tables.items, named),
            outcomes=self.outcomes,
            timings=self.timings,
        )

    def _keep(self, name: str, page: str) -> Path:
        path = write_page(self.inputs.config, self.run.date, name, page)
        with self._warning(f"MLflow's copy of {name}"):
            attach_page(self.run.registry, self.run.run_id, path)
        return path

    @contextmanager
    def _warning(self, what: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            log.debug("%s failed", what, exc_info=True)
            self.warnings.append(f"{what} could not be written: {type(error).__name__}: {error}")


def _models(findings: Findings, history: History) -> ModelFigures | None:
    """If none was chosen, the plots are of the lowest NE."""
    trained = [each for each in findings.candidates if isinstance(each, Candidate)]
    if not (trained and findings.splits):
        return None
    chosen = findings.choice.winner or min(trained, key=lambda each: each.quality.ne)
    return model_figures(trained, chosen, findings.splits, history)
