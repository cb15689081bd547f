"""Running plain functions as Prefect tasks.

A step's arguments hold large arrays, which Prefect would hash and search for futures. They travel
inside a `partial`, which it leaves alone.
"""

import logging
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, ParamSpec, TypeVar
from uuid import UUID

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.runtime import task_run

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

log = logging.getLogger(__name__)

unconfirmed: set[UUID] = set()
"""Task runs that the server is not yet known to have recorded."""


@task(cache_policy=NO_CACHE, persist_result=False)
def _run(name: str, work: Callable[[], Any]) -> Callable[[], Any]:
    unconfirmed.add(UUID(task_run.id))
    started = time.perf_counter()
    result = work()
    log.info("%s (%.1f s)", name, time.perf_counter() - started)
    return lambda: result


def step(
    name: str, work: Callable[_Arguments, _Result], *args: _Arguments.args, **kwargs: _Arguments.kwargs
) -> _Result:
    return _run.with_options(name=name)(name, partial(work, *args, **kwargs))()  # type: ignore[no-any-return]


def side_by_side(works: Mapping[str, Callable[[], _Result]]) -> list[_Result]:
    """Start them in order, as many at a time as the flow's task runner allows."""
    futures = [_run.with_options(name=name).submit(name, work) for name, work in works.items()]
    return [future.result()() for future in futures]
