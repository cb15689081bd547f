"""Telling whoever watches which steps are under way. The command line draws them as bars."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TypeVar

_Job = TypeVar("_Job")

Update = Callable[[int, int | None], None]
"""Takes the parts done, and their number if it is known."""
Watcher = Callable[[str], AbstractContextManager[Update]]

watchers: list[Watcher] = []
_current: ContextVar[tuple[str, Update]] = ContextVar("step", default=("step", lambda done, total: None))


@contextmanager
def under_way(name: str) -> Iterator[Update]:
    with _watched(name) as update:
        token = _current.set((name, update))
        try:
            yield update
        finally:
            _current.reset(token)


def current_step() -> tuple[str, Update]:
    return _current.get()


def counted(name: str, jobs: Sequence[_Job]) -> Iterator[_Job]:
    with _watched(name) as update:
        for done, job in enumerate(jobs):
            update(done, len(jobs))
            yield job


def _watched(name: str) -> AbstractContextManager[Update]:
    return watchers[-1](name) if watchers else nullcontext(lambda done, total: None)
