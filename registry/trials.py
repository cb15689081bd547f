"""The record of `compare` and `tune` in MLflow, in an experiment beside the nights'."""

import math
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

from mlflow.entities import Metric, Param

from nightrank.config import Config
from nightrank.feature_store.workspace import create_workspace
from nightrank.registry.store import Registry


@dataclass(frozen=True)
class TrialLog:
    registry: Registry
    run_id: str

    def add(self, name: str, settings: Mapping[str, object], figures: Mapping[str, float], error: str = "") -> None:
        """A child run."""
        client, tags = self.registry.client, {"mlflow.parentRunId": self.run_id, "mlflow.note.content": error}
        run_id = client.create_run(self.registry.experiment_id, tags=tags, run_name=name).info.run_id
        self._log(run_id, settings, figures)
        client.set_terminated(run_id, "FAILED" if error else "FINISHED")

    def note(self, settings: Mapping[str, object], figures: Mapping[str, float]) -> None:
        """On the parent run."""
        self._log(self.run_id, settings, figures)

    def _log(self, run_id: str, settings: Mapping[str, object], figures: Mapping[str, float]) -> None:
        now = int(time.time() * 1000)
        self.registry.client.log_batch(
            run_id,
            [Metric(name, value, now, 0) for name, value in figures.items() if math.isfinite(value)],
            [Param(name, str(value)[:5000]) for name, value in settings.items()],
        )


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
