"""Connecting to Prefect: the server that PREFECT_API_URL names, or else a temporary one."""

import importlib
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from nightrank.config import Config
from nightrank.environment import importing
from nightrank.feature_store.workspace import create_workspace
from nightrank.flows.names import check_names
from nightrank.flows.server import prefect_server

_CLIENT_SETTINGS = {
    # XGBoost's threads otherwise spin while they wait, which makes it several times slower beside other work.
    "GOMP_SPINCOUNT": "20000",
    "PREFECT_LOGGING_EXTRA_LOGGERS": "nightrank",
    "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",
    "PREFECT_LOGGING_TO_API_WHEN_MISSING_FLOW": "ignore",
}
_SETTLE_SECONDS = 10
_SLOW_MODULES = (
    "nightrank.flows.nightly",
    "nightrank.components.validation.runner",
    "mlflow.store.tracking.sqlalchemy_store",
)


def configure_client(config: Config) -> Path:
    """The libraries read these when they are imported. Returns Prefect's home."""
    create_workspace(config)
    home = config.workspace_path / "prefect"
    for name, value in {**_CLIENT_SETTINGS, "PREFECT_HOME": str(home)}.items():
        os.environ.setdefault(name, value)
    return home


@contextmanager
def orchestration(config: Config) -> Iterator[None]:
    """The server takes seconds to start, and so do the imports that a night needs, so they go side by side."""
    home = configure_client(config)
    with nullcontext() if os.environ.get("PREFECT_API_URL") else prefect_server(home) as server:
        with importing():
            check_names(config)
            trees = any(spec.type in ("gbdt", "gbdt_lr", "random_forest") for spec in config.models)
            for module in (*_SLOW_MODULES, *["xgboost"] * trees):
                importlib.import_module(module)
            from nightrank.arrays import start_numba
            from nightrank.registry.backend import create_store

            create_store(config)
            start_numba()
        if server is None:
            yield
            return
        from prefect.settings import PREFECT_API_AUTH_STRING, PREFECT_API_URL, temporary_settings

        with temporary_settings({PREFECT_API_URL: server.wait(), PREFECT_API_AUTH_STRING: server.password}):
            try:
                yield
            finally:
                settle()


def settle() -> None:
    """Task runs and logs reach the server in the background. Let them arrive before it stops."""
    from prefect import get_client
    from prefect.client.schemas.filters import TaskRunFilter, TaskRunFilterId
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    from nightrank.flows.steps import unconfirmed

    EventsWorker.drain_all(timeout=_SETTLE_SECONDS)
    APILogWorker.drain_all(timeout=_SETTLE_SECONDS)
    deadline = time.monotonic() + _SETTLE_SECONDS
    with get_client(sync_client=True) as client:
        while unconfirmed and time.monotonic() < deadline:
            runs = client.read_task_runs(
                task_run_filter=TaskRunFilter(id=TaskRunFilterId(any_=list(unconfirmed)[:200]))
            )
            unconfirmed -= {run.id for run in runs if run.state and run.state.is_final()}
            time.sleep(0.05 * bool(unconfirmed))
    unconfirmed.clear()
