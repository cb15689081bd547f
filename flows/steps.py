"""Running plain functions as Prefect tasks: here, side by side on threads, or on a Dask cluster.

A step's arguments and results hold large arrays, which Prefect would hash, search for futures and
keep until the flow ends. So they travel inside objects that it leaves alone.
"""

import logging
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from itertools import islice
from typing import Any, ParamSpec, TypeVar
from uuid import UUID

from prefect import State, task
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext
from prefect.runtime import task_run
from prefect.task_runners import TaskRunner, ThreadPoolTaskRunner

from nightrank.components.reports.pages import Timing
from nightrank.config import Config
from nightrank.flows.faults import is_transient
from nightrank.flows.progress import current_step, under_way

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_JOBS_A_TASK = 4

log = logging.getLogger(__name__)

unconfirmed: set[UUID] = set()
"""Task runs that the server is not yet known to have recorded."""


_timings: ContextVar[list[Timing] | None] = ContextVar("timings", default=None)


class _Parcel:
    def __init__(self, result: Any, timing: Timing | None) -> None:
        self._contents, self._timing = [result], timing

    def open(self) -> Any:
        if self._timing:
            log.info("%s (%.1f s)", self._timing.step, self._timing.seconds)
            if (timings := _timings.get()) is not None:
                timings.append(self._timing)
        return self._contents.pop()


@contextmanager
def timed_steps() -> Iterator[list[Timing]]:
    """The list grows as steps finish."""
    timings: list[Timing] = []
    token = _timings.set(timings)
    try:
        yield timings
    finally:
        _timings.reset(token)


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
def run_step(work: Callable[[], Any], name: str | None) -> _Parcel:
    """Without a name it is a part of a step, which has no line or bar of its own."""
    unconfirmed.add(UUID(task_run.id))
    if name is None:
        return _Parcel(work(), None)
    start, clock = time.time(), time.perf_counter()
    with under_way(name):
        return _Parcel(work(), Timing(name, start, time.perf_counter() - clock))


class _ThreadRunner(ThreadPoolTaskRunner[Any]):
    def __init__(self, max_workers: int) -> None:
        super().__init__(max_workers)
        self.workers = max_workers


def task_runner(config: Config) -> TaskRunner[Any]:
    if config.executor == "threads":
        return _ThreadRunner(config.threads)
    from nightrank.flows.cluster import ClusterRunner

    return ClusterRunner.of(config)


def step(
    name: str, work: Callable[_Arguments, _Result], *args: _Arguments.args, **kwargs: _Arguments.kwargs
) -> _Result:
    """In this process."""
    task = run_step.with_options(name=name, task_run_name=name)
    return task(partial(work, *args, **kwargs), name).open()  # type: ignore[no-any-return]


def side_by_side(works: Mapping[str, "partial[_Result]"]) -> list[_Result]:
    """Start them in order, as many at a time as the flow's task runner allows."""
    futures = [_submit(work, name) for name, work in works.items()]
    return [future.result().open() for future in futures]


def spread(work: "partial[_Result]", jobs: Iterable[Any], /) -> Iterator[_Result]:
    """A task for every few jobs. Few results wait at a time, so memory does not grow with their number."""
    (name, update), jobs, workers = current_step(), list(jobs), _runner().workers
    parts = list(_parts(jobs, workers))
    futures = (
        _submit(partial(_each, work.func, part, *work.args, **work.keywords), name, f"{at} of {len(parts)}")
        for at, part in enumerate(parts, 1)
    )
    waiting, done = deque(islice(futures, workers + 1)), 0
    for part in parts:
        update(done, len(jobs))
        waiting.extend(islice(futures, 1))
        yield from waiting.popleft().result().open()
        done += len(part)
    update(done, len(jobs))


def _parts(jobs: list[Any], workers: int) -> Iterator[list[Any]]:
    """Recording a task costs Prefect as much as a small job. The last are short, so that workers end together."""
    start = 0
    while start < len(jobs):
        size = min(_JOBS_A_TASK, max(1, (len(jobs) - start) // (2 * workers)))
        yield jobs[start : start + size]
        start += size


def _each(function: Callable[..., _Result], jobs: list[Any], *arguments: Any, **keywords: Any) -> list[_Result]:
    return [function(*arguments, job, **keywords) for job in jobs]


def name_flow_run(name: str) -> None:
    """For a run whose date was not known when it began."""
    context = _context()
    if context.flow_run and context.flow_run.name != name:
        context.client.set_flow_run_name(context.flow_run.id, name)


def _context() -> FlowRunContext:
    context = FlowRunContext.get()
    assert context is not None, "steps run inside a flow"
    return context


def _runner() -> Any:
    return _context().task_runner


def _submit(work: "partial[Any]", name: str, part: str | None = None) -> Any:
    task = run_step.with_options(name=name, task_run_name=f"{name}, part {part}" if part else name)
    return task.submit(getattr(_runner(), "portable", lambda work: work)(work), None if part else name)
