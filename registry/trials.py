"""The record of `compare` and `tune` in MLflow, in an experiment beside the nights'."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from nightrank.config import Config
from nightrank.feature_store.workspace import create_workspace
from nightrank.registry.entries import log_entries
from nightrank.registry.store import Registry


@dataclass(frozen=True)
class TrialLog:
    registry: Registry
    run_id: str

    def add(self, name: str, settings: Mapping[str, object], figures: Mapping[str, float], error: str = "") -> None:
        """A child run."""
        client, tags = self.registry.client, {"mlflow.parentRunId": self.run_id}
        run_id = client.create_run(self.registry.experiment_id, tags=tags, run_name=name).info.run_id
        log_entries(client, run_id, figures, settings, {"mlflow.note.content": error})
        client.set_terminated(run_id, "FAILED" if error else "FINISHED")

    def note(self, settings: Mapping[str, object], figures: Mapping[str, float]) -> None:
        """On the parent run."""
        log_entries(self.registry.client, self.run_id, figures, settings)


@contextmanager
def trial_log(config: Config, name: str) -> Iterator[TrialLog]:
    create_workspace(config)
    registry = Registry.open(config.model_copy(update={"name": f"{config.name} trials"}))
    run_id, status = registry.client.create_run(registry.experiment_id, run_name=name).info.run_id, "FAILED"
    try:
        yield TrialLog(registry, run_id)
        status = "FINISHED"
    finally:
        registry.client.set_terminated(run_id, status)
