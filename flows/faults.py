"""Telling faults of the surroundings from bad data and from bugs."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from nightrank.config import Config
from nightrank.errors import NightrankError

_FULL = ("No space left", "disk is full", "Disk quota exceeded")
_SERVICES = {
    "botocore": "The object store",
    "distributed": "Dask",
    "httpx": "Prefect",
    "mlflow": "MLflow",
    "prefect": "Prefect",
}


def is_transient(error: BaseException) -> bool:
    """Whether a connection failed on the way to it. Bad data never does that."""
    names = [kind.__name__ for cause in _causes(error) for kind in type(cause).__mro__]
    return any("ConnectionError" in name or "Timeout" in name or name == "RetryError" for name in names)


@contextmanager
def explained(config: Config) -> Iterator[None]:
    """Turn a full disk or a failing service into an error that says so."""
    try:
        yield
    except Exception as error:
        workspace = config.workspace_path
        detail = str(error).strip().partition("\n")[0][:400]
        full = any(text in str(cause) for cause in _causes(error) for text in _FULL)
        if full or (workspace.exists() and shutil.disk_usage(workspace).free < 2**20):
            raise NightrankError(f"A disk is full. Free some space and run again. ({detail})") from error
        if isinstance(error, NightrankError):
            raise
        if type(error).__name__ in ("OutOfMemoryException", "MemoryError"):
            raise NightrankError(
                f"Memory ran out. Lower training.max_rows, or adjust memory_limit. ({detail})"
            ) from error
        for cause in _causes(error):
            if service := _SERVICES.get(type(cause).__module__.partition(".")[0]):
                address = os.environ.get("MLFLOW_TRACKING_URI", "") if service == "MLflow" else ""
                where = f" at {address}" if address.startswith("http") else ""
                raise NightrankError(f"{service}{where} cannot be reached, or refused a request: {detail}") from error
        raise


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__cause__ or error.__context__
