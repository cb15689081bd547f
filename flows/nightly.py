"""One night, from the source files to published lists."""

import logging
from datetime import date

from prefect import flow
from prefect.task_runners import ThreadPoolTaskRunner

from nightrank.components.model import Model
from nightrank.components.ranking.evaluation import evaluate_lists, evaluate_published
from nightrank.components.ranking.output import ModelRef, Night, Output
from nightrank.components.ranking.publishing import publish_lists, publish_vectors
from nightrank.components.ranking.rankers import ChannelRanker, model_ranker, recall_on
from nightrank.components.recall.calendar import FitCalendar
from nightrank.components.recall.recall import Recall
from nightrank.components.selection import choose
from nightrank.components.training_set import Splits, build_splits
from nightrank.components.validation.suite import validate
from nightrank.components.verdict import Standing, Verdict, decide, retire, try_standing
from nightrank.config import Config
from nightrank.days import day_date
from nightrank.errors import ModelError
from nightrank.feature_store.history import load_history
from nightrank.feature_store.inputs import Inputs, open_inputs
from nightrank.feature_store.workspace import open_workspace
from nightrank.flows.steps import step
from nightrank.flows.summary import summarise
from nightrank.flows.training import refit, train_all
from nightrank.registry.night_run import NightRun, night_run
from nightrank.registry.store import Registry
from nightrank.results import NightResult

log = logging.getLogger(__name__)


def run_night(config: Config, night: date | None) -> NightResult:
    @flow(
        name="nightrank",
        flow_run_name=f"{config.name} {night or ''}".strip(),
        task_runner=ThreadPoolTaskRunner(config.threads),
        persist_result=False,
    )
    def nightly() -> NightResult:
        with open_workspace(config) as db:
            registry, output = step("open MLflow", Registry.open, config), Output(config.output_path)
            follow_newest(output, registry)
            inputs = step("ingest", open_inputs, db, config, night)
            with night_run(registry, day_date(inputs.day)) as run:
                result = _night(inputs, run, output)
            follow_newest(output, registry)
            return result

    return nightly()


def _night(inputs: Inputs, run: NightRun, output: Output) -> NightResult:
    config, previous = inputs.config, output.latest(before=run.date)
    validated = step("validate", validate, inputs)
    history = step("aggregate", load_history, inputs, validated.collapsed_days)
    run.log_inputs(inputs, validated, history.fingerprint)

    calendar = FitCalendar(history)
    splits = step("features", build_splits, history, calendar)
    trained = train_all(splits, config, run.date, previous.date if previous else None)
    recall = recall_on(history, calendar, history.day, trained.prerank)

    standing = step("load the standing champion", _standing, previous, run.registry, recall, splits)
    choice = step("choose", choose, trained.candidates, splits, standing.ref.name if standing.ref else None, config)
    held_out = splits.test_windows if splits else [], choice.winner.model if choice.winner else None, trained.prerank
    lists = step("judge held-out lists", evaluate_lists, history, calendar, *held_out)
    verdict = decide(choice, lists, standing, config.labelled)
    run.log_candidates(trained.candidates, choice.objections, splits)
    run.log_lists(lists, step("judge earlier lists", evaluate_published, history, output), standing)

    model, ref = _champion(verdict, standing, splits, run, config, history.fingerprint)
    night = Night(
        date=run.date,
        model=ref,
        standing=ref or standing.ref,
        predecessor=previous.date if previous else None,
        reason=verdict.reason,
        fingerprint=history.fingerprint,
    )
    ranker = model_ranker(model, recall) if model else ChannelRanker(verdict.channel, recall)
    replaced = output.night(run.date)
    publish_vectors(recall, night)
    night = step("rank and publish", publish_lists, ranker, recall, night, output)
    run.log_published(night, replaced)
    return summarise(night, output, inputs, validated, trained.candidates, choice, verdict, lists)


def follow_newest(output: Output, registry: Registry) -> None:
    """Make the pointer files and the alias agree with the newest committed night."""
    newest = output.point_to_newest()
    registry.set_champion(newest.standing if newest else None)


def _standing(previous: Night | None, registry: Registry, recall: Recall, splits: Splits | None) -> Standing:
    if previous is None or previous.standing is None:
        return Standing()
    try:
        return try_standing(previous.standing, registry.load(previous.standing), recall, splits)
    except ModelError as error:
        return retire(previous.standing, error)


def _champion(
    verdict: Verdict,
    standing: Standing,
    splits: Splits | None,
    run: NightRun,
    config: Config,
    fingerprint: str,
) -> tuple[Model | None, ModelRef | None]:
    if verdict.winner and splits:
        model = refit(verdict.winner, splits, config)
        return model, step("register", run.register, model, verdict, splits, fingerprint)
    return verdict.fallback, standing.ref if verdict.fallback else None
