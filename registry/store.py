"""The project's MLflow experiment and registered model."""

import hashlib
import os
import sqlite3
import tempfile
from contextlib import closing
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from urllib.parse import quote

import mlflow.pyfunc
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from nightrank.components.model import Model
from nightrank.components.ranking.output import ModelRef
from nightrank.config import Config
from nightrank.errors import ModelError, NightrankError

CHAMPION = "champion"


@dataclass(frozen=True)
class Registry:
    client: MlflowClient
    name: str
    experiment_id: str
    scratch: Path

    @classmethod
    def open(cls, config: Config) -> "Registry":
        """The server that MLFLOW_TRACKING_URI names, or else the store inside the workspace."""
        workspace, server = config.workspace_path, os.environ.get("MLFLOW_TRACKING_URI", "")
        embedded = not server.startswith(("http://", "https://"))
        uri = f"sqlite:///{quote(str(workspace / 'mlflow.db'))}" if embedded else server
        client = MlflowClient(uri, uri)
        artifacts = (workspace / "artifacts").as_uri() if embedded else None
        experiment = client.get_experiment_by_name(config.name)
        if experiment is None:
            experiment = client.get_experiment(client.create_experiment(config.name, artifacts))
        if experiment.lifecycle_stage != "active":
            raise NightrankError(f'The MLflow experiment "{config.name}" is deleted. Restore it, or change `name`.')
        if artifacts and experiment.artifact_location != artifacts:
            _follow_move(workspace / "mlflow.db", experiment.artifact_location, artifacts)
        return cls(client, config.name, experiment.experiment_id, workspace / "scratch")

    def register(self, model: Model, run_id: str, tags: dict[str, str], description: str) -> ModelRef:
        """A new version, unless this very model has one from an earlier attempt at the night."""
        with tempfile.TemporaryDirectory(dir=self.scratch) as scratch:
            files, packaged = Path(scratch, "nightrank"), Path(scratch, "model")
            model.save(files)
            digest = _digest(files, tags["date"])
            if not self.client.search_registered_models(f"name = '{self.name}'"):
                self.client.create_registered_model(self.name)
            for earlier in self.client.search_model_versions(f"name = '{self.name}' AND tags.digest = '{digest}'"):
                return ModelRef(name=model.name, version=int(earlier.version), digest=digest)
            mlflow.pyfunc.save_model(
                packaged,
                loader_module="nightrank.registry.pyfunc",
                data_path=str(files),
                pip_requirements=[f"nightrank=={version('nightrank')}"],
            )
            self.client.log_artifacts(run_id, str(packaged), "model")
        source = f"{self.client.get_run(run_id).info.artifact_uri}/model"
        created = self.client.create_model_version(
            self.name, source, run_id, tags | {"digest": digest}, description=description
        )
        return ModelRef(name=model.name, version=int(created.version), digest=digest)

    def load(self, ref: ModelRef) -> Model:
        run_id = self._run_of(ref)
        if run_id is None:
            raise ModelError("it is no longer in MLflow")
        with tempfile.TemporaryDirectory(dir=self.scratch) as scratch:
            try:
                return Model.load(Path(self.client.download_artifacts(run_id, "model/data/nightrank", scratch)))
            except (MlflowException, OSError, ValueError) as error:
                raise ModelError(f"its files cannot be read ({error})") from error

    def set_champion(self, ref: ModelRef | None) -> None:
        if ref and self._run_of(ref):
            self.client.set_registered_model_alias(self.name, CHAMPION, str(ref.version))

    def _run_of(self, ref: ModelRef) -> str | None:
        """None if the version is gone, or if the number now belongs to another model."""
        found = self.client.search_model_versions(f"name = '{self.name}' AND tags.digest = '{ref.digest}'")
        return next((each.run_id for each in found if int(each.version) == ref.version), None)


def _digest(folder: Path, date: str) -> str:
    digest = hashlib.sha256(date.encode())
    for path in sorted(folder.iterdir()):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:24]


def _follow_move(database: Path, old: str, new: str) -> None:
    """MLflow stores artifact paths absolute, so a moved or copied workspace must have them rewritten."""
    places = [
        ("experiments", "artifact_location"),
        ("runs", "artifact_uri"),
        ("model_versions", "source"),
        ("model_versions", "storage_location"),
    ]
    with closing(sqlite3.connect(database)) as connection, connection:
        for table, column in places:
            connection.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (old, new))
