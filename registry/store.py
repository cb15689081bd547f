"""The project's MLflow experiment and registered model."""

import hashlib
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import mlflow.pyfunc
from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

from nightrank.components.model import Model
from nightrank.components.ranking.output import ModelRef, Night
from nightrank.config import Config
from nightrank.errors import ModelError, NightrankError
from nightrank.files import replacing
from nightrank.registry.backend import create_store, follow_move, tracking_uri

CHAMPION, CHALLENGER = "champion", "challenger"
_FILES = "model/data/nightrank"


@dataclass(frozen=True)
class Registry:
    client: MlflowClient
    name: str
    experiment_id: str
    scratch: Path

    @classmethod
    def open(cls, config: Config) -> "Registry":
        workspace, uri = config.workspace_path, tracking_uri(config)
        artifacts = (workspace / "artifacts").as_uri() if uri.startswith("sqlite") else None
        create_store(config)
        client = MlflowClient(uri, uri)
        experiment = client.get_experiment_by_name(config.name)
        if experiment is None:
            experiment = client.get_experiment(client.create_experiment(config.name, artifacts))
        if experiment.lifecycle_stage != "active":
            raise NightrankError(f'The MLflow experiment "{config.name}" is deleted. Restore it, or change `name`.')
        if artifacts and experiment.artifact_location != artifacts:
            follow_move(config, experiment.artifact_location, artifacts)
        return cls(client, config.name, experiment.experiment_id, workspace / "scratch")

    def register(
        self, model: Model, prerank: Model | None, run_id: str, tags: dict[str, str], description: str
    ) -> ModelRef:
        """A new version, unless this very model has one from an earlier attempt at the night."""
        with tempfile.TemporaryDirectory(dir=self.scratch) as scratch:
            files, packaged = Path(scratch, "nightrank"), Path(scratch, "model")
            model.save(files)
            if prerank:
                prerank.save(files / "prerank")
            digest = _digest(files, tags["date"])
            if not self.client.search_registered_models(f"name = '{self.name}'"):
                self.client.create_registered_model(self.name)
            for earlier in filter(self._run_with_files, self._with_digest(digest)):
                return _ref(earlier)
            mlflow.pyfunc.save_model(
                packaged,
                loader_module="nightrank.registry.pyfunc",
                data_path=str(files),
                pip_requirements=[f"{model.requirement}=={version('nightrank')}"],
            )
            self.client.log_artifacts(run_id, str(packaged), "model")
        source = f"{self.client.get_run(run_id).info.artifact_uri}/model"
        created = self.client.create_model_version(
            self.name, source, run_id, tags | {"digest": digest}, description=description
        )
        return _ref(created)

    def load(self, ref: ModelRef) -> tuple[Model, Model | None]:
        """The model, and the pre-rank model that was trained beside it."""
        with self.files_of(ref) as folder:
            try:
                return Model.load(folder), Model.load(folder / "prerank") if (folder / "prerank").exists() else None
            except (OSError, ValueError, zipfile.BadZipFile) as error:
                raise ModelError(f"its files cannot be read ({error})") from error

    @contextmanager
    def files_of(self, ref: ModelRef) -> Iterator[Path]:
        run_id = self._run_with_files(self._version(ref))
        if run_id is None:
            raise ModelError("it is no longer in MLflow")
        with tempfile.TemporaryDirectory(dir=self.scratch) as scratch:
            yield Path(self.client.download_artifacts(run_id, _FILES, scratch))

    def replace_files(self, ref: ModelRef, folder: Path) -> None:
        """Each file whole, and encoders last: until then, a repeat after a crash still finds what to change."""
        run_id = str(self._run_with_files(self._version(ref)))
        for path in sorted(folder.rglob("*.*"), key=lambda path: path.name == "encoder.json"):
            self.replace_artifact(run_id, path, Path(_FILES, path.relative_to(folder)))

    def replace_artifact(self, run_id: str, path: Path, place: Path) -> None:
        if folder := _on_disk(self.client.get_run(run_id).info.artifact_uri):
            with replacing(folder / place, self.scratch) as draft:
                shutil.copy(path, draft)
        else:
            self.client.log_artifact(run_id, str(path), "/".join(place.parent.parts) or None)

    def delete_artifact(self, run_id: str, place: str) -> None:
        uri = self.client.get_run(run_id).info.artifact_uri
        # MLflow would decode a local path twice, and so look for a folder "a%20b" under the name "a b".
        if (folder := _on_disk(uri)) is None:
            get_artifact_repository(uri).delete_artifacts(place)
        elif (folder / place).is_dir():
            shutil.rmtree(folder / place)
        else:
            (folder / place).unlink(missing_ok=True)

    def versions(self) -> list[ModelRef]:
        """Oldest first."""
        found: list[ModelRef] = []
        token = None
        while True:
            page = self.client.search_model_versions(f"name = '{self.name}'", 1000, page_token=token)
            found += [_ref(version) for version in page if "digest" in version.tags]
            if not (token := page.token):
                break
        return sorted(found, key=lambda ref: ref.version)

    def delete(self, ref: ModelRef) -> None:
        """The version and its files. Its run keeps the figures."""
        if found := self._version(ref):
            if run_id := self._run_with_files(found):
                self.delete_artifact(run_id, "model")
            self.client.delete_model_version(self.name, str(ref.version))

    def aliases(self) -> dict[str, int]:
        if not self.client.search_registered_models(f"name = '{self.name}'"):
            return {}
        return {alias: int(number) for alias, number in self.client.get_registered_model(self.name).aliases.items()}

    def set_aliases(self, champion: ModelRef | None, challenger: ModelRef | None) -> None:
        current = self.aliases()
        for alias, ref in ((CHAMPION, champion), (CHALLENGER, challenger)):
            if ref and current.get(alias) != ref.version and self._version(ref):
                self.client.set_registered_model_alias(self.name, alias, str(ref.version))
        if challenger is None and CHALLENGER in current:
            self.client.delete_registered_model_alias(self.name, CHALLENGER)

    def note(self, night: Night) -> None:
        """A run that records a night published again by hand."""
        tags = {"date": str(night.date), "kind": "night", "mlflow.note.content": night.reason}
        run = self.client.create_run(self.experiment_id, tags=tags, run_name=f"{night.date} by hand")
        self.client.set_terminated(run.info.run_id)

    def _version(self, ref: ModelRef) -> ModelVersion | None:
        """None if it is gone, or if the number now belongs to another model."""
        return next((each for each in self._with_digest(ref.digest) if int(each.version) == ref.version), None)

    def _with_digest(self, digest: str) -> list[ModelVersion]:
        return self.client.search_model_versions(f"name = '{self.name}' AND tags.digest = '{digest}'")

    def _run_with_files(self, version: ModelVersion | None) -> str | None:
        """`mlflow gc` removes a deleted run with its files, and leaves the version."""
        if version is None or version.run_id is None:
            return None
        try:
            self.client.get_run(version.run_id)  # Once it has seen a run, the client lists its files without asking.
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            return None
        return version.run_id if self.client.list_artifacts(version.run_id, _FILES) else None


def _on_disk(uri: str) -> Path | None:
    return Path(url2pathname(urlsplit(uri).path)) if uri.startswith("file:") else None


def _ref(version: ModelVersion) -> ModelRef:
    tags = version.tags
    return ModelRef.model_validate({**tags, "name": tags["model"], "version": version.version})


def _digest(folder: Path, date: str) -> str:
    digest = hashlib.sha256(date.encode())
    for path in sorted(folder.rglob("*.*")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:24]
