"""Running plain functions as Prefect tasks: here, side by side on threads, or on a Dask cluster.

A step's arguments and results hold large arrays, which Prefect would hash, search for futures and
keep until the flow ends. So they travel inside objects that it leaves alone.
"""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, ParamSpec, TypeVar
from uuid import UUID

from prefect import State, task
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext
from prefect.runtime import task_run
from prefect.task_runners import TaskRunner, ThreadPoolTaskRunner

from nightrank.config import Config
from nightrank.flows.faults import is_transient

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

log = logging.getLogger(__name__)

unconfirmed: set[UUID] = set()
"""Task runs that the server is not yet known to have recorded."""


class _Parcel:
    def __init__(self, result: Any, seconds: float) -> None:
        self._contents, self._seconds = [result], seconds

    def open(self, name: str | None) -> Any:
        if name:
            log.info("%s (%.1f s)", name, self._seconds)
        return self._contents.pop()


def _worth_retrying(_task: object, _run: object, state: State[Any]) -> bool:
    error = state.result(raise_on_failure=False)
    return isinstance(error, BaseException) and is_transient(error)


@task(
    cache_policy=NO_CACHE,
    persist_result=False,
    retries=2,
    retry_delay_seconds=[1, 5],
    retry_condition_fn=_worth_retrying,
)
def run_step(work: Callable[[], Any]) -> _Parcel:
    unconfirmed.add(UUID(task_run.id))
    started = time.perf_counter()
    return _Parcel(work(), time.perf_counter() - started)


def task_runner(config: Config) -> TaskRunner[Any]:
    if config.executor == "threads":
        return ThreadPoolTaskRunner(config.threads)
    from nightrank.flows.cluster import ClusterRunner

    return ClusterRunner.of(config)


def step(
    name: str, work: Callable[_Arguments, _Result], *args: _Arguments.args, **kwargs: _Arguments.kwargs
) -> _Result:
    """In this process."""
    return run_step.with_options(name=name)(partial(work, *args, **kwargs)).open(name)  # type: ignore[no-any-return]


def side_by_side(works: Mapping[str, "partial[_Result]"]) -> list[_Result]:
    """Start them in order, as many at a time as the flow's task runner allows."""
    futures = {name: _submit(name, work) for name, work in works.items()}
    return [future.result().open(name) for name, future in futures.items()]


def spread(work: "partial[_Result]", jobs: Iterable[Any], /) -> Iterator[_Result]:
    """A task for each job. Few results wait at a time, so memory does not grow with their number."""
    ahead, waiting = 2 * _runner()._max_workers, deque[Any]()
    for job in jobs:
        waiting.append(_submit(work.func.__name__.replace("_", " "), partial(work, job)))
        if len(waiting) > ahead:
            yield waiting.popleft().result().open(None)
    while waiting:
        yield waiting.popleft().result().open(None)


def _runner() -> Any:
    context = FlowRunContext.get()
    assert context is not None, "steps run inside a flow"
    return context.task_runner


def _submit(name: str, work: "partial[Any]") -> Any:
    return run_step.with_options(name=name).submit(getattr(_runner(), "portable", lambda work: work)(work))
