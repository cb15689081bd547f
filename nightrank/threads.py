"""Running work side by side."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any, Protocol, TypeVar

_In = TypeVar("_In")
_Out = TypeVar("_Out")


def in_threads(work: Callable[[_In], _Out], jobs: Iterable[_In], threads: int) -> Iterator[_Out]:
    """Results in the order of `jobs`. Few wait at a time, so a slow consumer bounds the memory."""
    with ThreadPoolExecutor(threads) as pool:
        waiting: deque[Future[_Out]] = deque()
        for job in jobs:
            waiting.append(pool.submit(work, job))
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


class Spread(Protocol):
    """Runs `work` on each job, on threads or on a cluster, and yields the results in order."""

    def __call__(self, work: "partial[_Out]", jobs: Iterable[Any], /) -> Iterator[_Out]: ...
