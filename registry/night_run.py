"""The record of one night in MLflow: a parent run, and a child run for each candidate."""

import datetime
import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field

from mlflow import MlflowClient
from mlflow.entities import Metric
from mlflow.exceptions import MlflowException

from nightrank.components.candidates import Candidate, Failure
from nightrank.components.metrics.lists import CUTOFF, ListQuality
from nightrank.components.model import Model
from nightrank.components.ranking.evaluation import MODEL, ListReport
from nightrank.components.ranking.output import ModelRef, Night
from nightrank.components.training_set import Splits
from nightrank.components.validation.suite import Validated
from nightrank.components.verdict import Standing
from nightrank.days import day_date
from nightrank.feature_store.inputs import Inputs
from nightrank.feature_store.table_history import first_record
from nightrank.registry.entries import MAX_TEXT, log_entries, now
from nightrank.registry.store import Registry
from nightrank.registry.views import save_views
from nightrank.results import ArmComparison, Attempt

RELATIVE_SCORES = "The log has no true negatives, so scores, NE and calibration are relative to the sampled ones."
_COLOURS = (
    "#3454d1",
    "#e8830c",
    "#1a9b5c",
    "#d23c3c",
    "#8a4fd0",
    "#18a5b8",
    "#7a5230",
    "#d8579f",
    "#8f9a1b",
    "#667085",
)
"""A model keeps its colour from night to night. MLflow would draw each run's at random."""


@dataclass(frozen=True)
class NightRun:
    registry: Registry
    date: datetime.date
    run_id: str
    children: dict[str, str] = field(default_factory=dict)

    @property
    def client(self) -> MlflowClient:
        return self.registry.client

    def log_inputs(self, inputs: Inputs, validated: Validated, fingerprint: str) -> None:
        config = inputs.config
        settings = config.model_dump(mode="json", exclude={"root": True, "events": {"ignore": {"users"}}})
        self.client.log_dict(self.run_id, settings, "config.json")
        log_entries(
            self.client,
            self.run_id,
            metrics={f"rows_{fate}": rows for fate, rows in asdict(inputs.counts).items()},
            params={"data_fingerprint": fingerprint, "seed": config.seed, "mode": config.ranking.mode},
            tags={f"warning.{finding.check}": finding.message for finding in validated.warnings}
            | ({} if config.labelled else {"scores": RELATIVE_SCORES})
            | {f"{table.name}_history": first_record(config, table, inputs.day) for table in inputs.tables.present},
        )

    def log_candidates(
        self, candidates: Sequence[Candidate | Failure], objections: Mapping[str, str], splits: Splits | None
    ) -> None:
        if splits is None:
            return
        periods = {
            f"{name}_days": f"{day_date(first)} to {day_date(last)}" for name, (first, last) in splits.periods.items()
        }
        sizes = {f"{name}_rows": len(getattr(splits, name)) for name in splits.periods}
        log_entries(
            self.client,
            self.run_id,
            metrics=sizes,
            params=periods | {"negatives_kept": round(splits.negative_share, 4)},
        )
        for each, colour in zip(candidates, itertools.cycle(_COLOURS)):
            tags = {"mlflow.parentRunId": self.run_id, "date": str(self.date), "model": each.name}
            tags |= {"gates": objections.get(each.name, "passed"), "mlflow.runColor": colour}
            # Backdated, so that the run's duration is that of its training.
            start = now() - int(1000 * each.seconds) if isinstance(each, Candidate) else None
            run = self.client.create_run(self.registry.experiment_id, start, tags, f"{self.date} {each.name}")
            self.children[each.name] = run.info.run_id
            if isinstance(each, Candidate):
                self._log_candidate(run.info.run_id, each)
            self.client.set_terminated(run.info.run_id, "FINISHED" if isinstance(each, Candidate) else "FAILED")

    def log_lists(
        self, lists: ListReport, published: tuple[datetime.date, ListQuality] | None, standing: Standing
    ) -> None:
        metrics = {f"recalled_{name}": share for name, share in lists.recalled.items()}
        for name, quality in lists.quality.items():
            metrics |= _list_metrics("lists" if name == MODEL else name, quality)
        if published:
            metrics |= _list_metrics("published", published[1])
        if standing.quality:
            metrics |= {f"standing_{name}": value for name, value in asdict(standing.quality).items()}
        log_entries(
            self.client, self.run_id, metrics, params={"published_night_scored": published[0]} if published else {}
        )

    def register(
        self, model: Model, prerank: Model | None, candidate: Candidate, reason: str, fingerprint: str
    ) -> ModelRef:
        """The version carries the candidate's held-out figures, even when `model` is its refit."""
        tags = {name: f"{value:.6f}" for name, value in asdict(candidate.quality).items()}
        tags |= {"date": str(self.date), "model": model.name, "data_fingerprint": fingerprint}
        tags["refitted"] = str(model is not candidate.model).lower()
        return self.registry.register(model, prerank, self.children[model.name], tags, reason[:MAX_TEXT])

    def log_arms(self, arms: ArmComparison | None) -> None:
        if arms:
            figures = {f"arms_{name}": getattr(arms, name) for name in ("champion", "other", "low", "high")}
            log_entries(self.client, self.run_id, figures, tags={"arms": arms.sentence})

    def log_published(self, night: Night, replaced: Night | None, winner: Candidate | None) -> None:
        if winner:
            log_entries(
                self.client, self.children[winner.name], tags={"champion": "true", "mlflow.note.content": night.reason}
            )
            log_entries(self.client, self.run_id, asdict(winner.quality))
        tags = {"mlflow.note.content": night.reason, "predecessor": str(night.predecessor)}
        if night.model:
            tags |= {"champion": night.model.name, "model_version": str(night.model.version)}
        if night.waived:
            tags["waived"] = ", ".join(night.waived)
        if replaced:
            tags["inputs_changed"] = str(replaced.fingerprint != night.fingerprint).lower()
        log_entries(
            self.client,
            self.run_id,
            {"users": night.users, "rows": night.rows, "short_lists": night.short_lists},
            tags=tags,
        )

    def _log_candidate(self, run_id: str, candidate: Candidate) -> None:
        size = {"parameters": candidate.model.predictor.parameters, "training_seconds": candidate.seconds}
        params = dict(candidate.settings)
        if len(candidate.members) > 1:
            weights = zip(candidate.members, candidate.calibrator.slopes, strict=True)
            params["members"] = ", ".join(f"{weight:.2f} {member.name}" for member, weight in weights)
        else:
            fit = candidate.members[0].fit
            params["rounds"] = ", ".join(map(str, fit.rounds))
            curve = [Metric("valid_ne", value, now(), step) for step, value in fit.curve.items()]
            self.client.log_batch(run_id, curve)
            if fit.importance is not None:
                shares = zip(candidate.model.encoder.dense_names, fit.importance.tolist(), strict=True)
                self.client.log_dict(run_id, dict(sorted(shares, key=lambda each: -each[1])), "importance.json")
        log_entries(self.client, run_id, asdict(candidate.quality) | size, params)


@contextmanager
def night_run(registry: Registry, night: datetime.date) -> Iterator[NightRun]:
    """A night that fails keeps its run, with the error as its description."""
    client = registry.client
    save_views(registry)
    run_id = client.create_run(
        registry.experiment_id, tags={"date": str(night), "kind": "night"}, run_name=str(night)
    ).info.run_id
    try:
        yield NightRun(registry, night, run_id)
    except BaseException as error:
        with suppress(MlflowException):  # MLflow itself may be what failed.
            client.set_tag(run_id, "mlflow.note.content", str(error)[:MAX_TEXT])
            client.set_terminated(run_id, "FAILED")
        raise
    with suppress(MlflowException):
        client.set_terminated(run_id)


def recent_attempts(registry: Registry, count: int) -> list[Attempt]:
    """Newest first."""
    runs = registry.client.search_runs([registry.experiment_id], "tags.kind = 'night'", max_results=count)
    return [
        Attempt(
            date=datetime.date.fromisoformat(run.data.tags["date"]),
            state=run.info.status.lower(),
            note=run.data.tags.get("mlflow.note.content", ""),
        )
        for run in runs
    ]


def _list_metrics(prefix: str, quality: ListQuality) -> dict[str, float]:
    return {f"{prefix}_{name}_at_{CUTOFF}": value for name, value in asdict(quality).items()}
