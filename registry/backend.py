"""Where MLflow keeps its records: on a server, or in a SQLite store that is made in the workspace and moves with it."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import quote, urlsplit

import filelock
from mlflow import MlflowClient

from nightrank.config import Config
from nightrank.errors import ConfigError
from nightrank.files import replacing

_DATABASE = "mlflow.db"


def tracking_uri(config: Config) -> str:
    """The server that MLFLOW_TRACKING_URI names, or else the store inside the workspace."""
    server = os.environ.get("MLFLOW_TRACKING_URI", "")
    if not server.startswith(("http://", "https://")):
        return _sqlite_uri(config.workspace_path / _DATABASE)
    if urlsplit(server).password:
        raise ConfigError("A password in MLFLOW_TRACKING_URI would reach logs. Set MLFLOW_TRACKING_PASSWORD instead.")
    return server


def store_exists(config: Config) -> bool:
    return not tracking_uri(config).startswith("sqlite") or (config.workspace_path / _DATABASE).exists()


def create_store(config: Config) -> None:
    """MLflow cannot recover from a kill during its first migrations, so they run on a draft."""
    workspace = config.workspace_path
    with filelock.FileLock(workspace / "mlflow.lock"):
        if not store_exists(config):
            with replacing(workspace / _DATABASE, workspace / ".mlflow-draft") as draft:
                uri = _sqlite_uri(draft)
                MlflowClient(uri, uri).search_experiments()
            shutil.rmtree(workspace / ".mlflow-draft")


def follow_move(config: Config, old: str, new: str) -> None:
    """MLflow stores artifact paths absolute, so a moved or copied workspace must have them rewritten."""
    places = [
        ("experiments", "artifact_location"),
        ("runs", "artifact_uri"),
        ("model_versions", "source"),
        ("model_versions", "storage_location"),
    ]
    with closing(sqlite3.connect(config.workspace_path / _DATABASE)) as connection, connection:
        for table, column in places:
            connection.execute(f"UPDATE {table} SET {column} = replace({column}, ?, ?)", (old, new))


def _sqlite_uri(database: Path) -> str:
    return f"sqlite:///{quote(str(database))}"
