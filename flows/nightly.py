"""One night, from the source files to published lists."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from prefect import flow, get_run_logger
from prefect.blocks.core import Block

from nightrank.components.ranking.arms import compare_arms
from nightrank.components.ranking.evaluation import evaluate_lists, evaluate_published
from nightrank.components.ranking.publishing import publish_lists
from nightrank.components.recall.calendar import FitCalendar
from nightrank.components.selection import Choice, choose
from nightrank.components.training_set import build_splits
from nightrank.components.validation.suite import COVERAGE, validate
from nightrank.components.verdict import decide
from nightrank.config import Config
from nightrank.days import day_date
from nightrank.feature_store.history import load_history
from nightrank.feature_store.inputs import Inputs, open_inputs
from nightrank.feature_store.workspace import open_workspace
from nightrank.flows.champion import Appointment, load_standing
from nightrank.flows.faults import explained
from nightrank.flows.project import Project
from nightrank.flows.reporting import Reporter
from nightrank.flows.steps import name_flow_run, spread, step, task_runner, timed_steps
from nightrank.flows.summary import Findings, summarise
from nightrank.flows.training import train_all
from nightrank.registry.night_run import NightRun, night_run
from nightrank.registry.retention import apply_retention
from nightrank.results import NightResult

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    date: date | None
    train: bool = True
    scheduled: bool = False
    accept: Sequence[str] = ()


def _night(project: Project, inputs: Inputs, run: NightRun, reporter: Reporter, request: Request) -> NightResult:
    config, output = project.config, project.output
    previous, replaced = output.latest(before=run.date), output.night(run.date)

    validated = step("validate", validate, inputs, request.accept, request.scheduled, reporter.write_data_docs)
    inputs.accept()
    history = step("aggregate", load_history, inputs, validated.collapsed_days)
    run.log_inputs(inputs, validated, history.fingerprint)

    calendar = FitCalendar(history)
    splits = step("features", build_splits, calendar, spread) if request.train else None
    trained = train_all(splits, config, run.date, previous.date if previous else None)

    standing = step("load the standing champion", load_standing, project.registry, calendar, previous, splits)
    choice = Choice(None, "This night only ranks.", {})
    if request.train:
        choice = step("choose", choose, trained.candidates, splits, standing.ref.name if standing.ref else None, config)
    held_out = splits.test_windows if splits else [], choice.winner.model if choice.winner else None, trained.prerank
    lists = step("judge held-out lists", evaluate_lists, calendar, *held_out)
    served = step("judge earlier lists", evaluate_published, history, output)
    findings = Findings(splits, trained.candidates, choice, lists, served)
    verdict, arms = decide(choice, lists, standing, config), compare_arms(history, output)
    run.log_candidates(trained.candidates, choice.objections, splits)
    run.log_lists(lists, served, standing)
    run.log_arms(arms)

    lineup, night = Appointment(run, calendar, splits, trained, standing, previous).appoint(verdict)
    night.waived = validated.waived
    night = step("rank and publish", publish_lists, lineup, night, output, spread, COVERAGE not in request.accept)
    result = summarise(night, output, inputs, validated, findings, verdict, arms)

    try:
        project.follow_newest()
        run.log_published(night, replaced, verdict.winner)
        apply_retention(config, output, project.registry, night)
    except Exception as error:  # The night is committed, so it has not failed. The next run repairs the rest.
        result.warnings.append(f"the lists are published, but the records after them are not all written: {error}")
    return reporter.write_report(result, night, lineup, findings)


def run_night(config: Config, request: Request) -> NightResult:
    name = f"{config.name} {request.date or ''}".strip()

    @flow(name="nightrank night", flow_run_name=name, task_runner=task_runner(config), persist_result=False)
    def night() -> NightResult:
        try:
            with explained(config), open_workspace(config) as db, timed_steps() as timings:
                project = step("open MLflow", Project.repaired, config, db)
                inputs = step("ingest", open_inputs, db, config, request.date)
                name_flow_run(f"{config.name} {day_date(inputs.day)}")
                with night_run(project.registry, day_date(inputs.day)) as run:
                    result = _night(project, inputs, run, Reporter(inputs, run, project.output, timings), request)
                get_run_logger().info("%s Its report is %s", result.reason, result.report)
                return result
        except Exception as error:
            _notify(config, f"nightrank: {name} failed", str(error))
            raise

    return night()


def _notify(config: Config, subject: str, body: str) -> None:
    for slug in config.notify:
        try:
            Block.load(slug).notify(body, subject)  # type: ignore[union-attr]
        except Exception as error:  # Its message may hold the block's secret address.
            log.warning("notify: the block %s could not be told (%s)", slug, type(error).__name__)
