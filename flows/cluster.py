"""Dask as the executor. Large arguments are written once to the shared workspace, and read once a worker.

They are pickled, as all of Dask's traffic is. The files last only as long as the night.
"""

import pickle
import uuid
from dataclasses import is_dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from nightrank.components.recall.calendar import FitCalendar
from nightrank.config import Config
from nightrank.errors import ConfigError, NightrankError

try:
    from prefect_dask.task_runners import DaskTaskRunner
except ImportError as error:
    raise ConfigError("executor: dask needs the cluster extra. Install it with: pip install '.[cluster]'") from error


class _Stored:
    def __init__(self, value: object, folder: Path) -> None:
        self.path = folder / f"{uuid.uuid4().hex}.pickle"
        with self.path.open("wb") as stream:
            pickle.dump(value, stream, pickle.HIGHEST_PROTOCOL)


class ClusterRunner(DaskTaskRunner):
    _scratch: Path
    _stored: dict[int, tuple[object, _Stored]]

    @classmethod
    def of(cls, config: Config) -> "ClusterRunner":
        runner = cls(address=config.dask_address, client_kwargs={"timeout": 10})
        runner._scratch, runner._stored = config.workspace_path / "scratch", {}
        return runner

    def duplicate(self) -> "ClusterRunner":
        runner = type(self)(address=self.address, client_kwargs=self.client_kwargs)
        runner._scratch, runner._stored = self._scratch, {}
        return runner

    @property
    def workers(self) -> int:
        return max(1, sum(self.client.nthreads().values()))  # type: ignore[no-untyped-call]

    def portable(self, work: "partial[Any]") -> "partial[Any]":
        return partial(_call, work.func, *map(self._store, work.args), **work.keywords)

    def _store(self, value: object) -> object:
        if not (isinstance(value, FitCalendar) or is_dataclass(value)):
            return value
        if id(value) not in self._stored:
            self._stored[id(value)] = value, _Stored(value, self._scratch)
        return self._stored[id(value)][1]


def _call(function: Any, *arguments: object, **keywords: object) -> Any:
    return function(*(_load(each.path) if isinstance(each, _Stored) else each for each in arguments), **keywords)


@lru_cache(maxsize=6)
def _load(path: Path) -> object:
    if not path.exists():
        raise NightrankError(f"A Dask worker cannot see {path.parent}. Mount the workspace there at the same path.")
    with path.open("rb") as stream:
        return pickle.load(stream)
