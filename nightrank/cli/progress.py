"""Progress on stderr: a plain line for each finished step and, in a terminal, a bar for each running one."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from nightrank.cli.display import plain
from nightrank.flows.progress import Update, under_way, watchers


class Lines(logging.Handler):
    """It looks stderr up for each line, so that lines land above the bars while those are drawn."""

    def emit(self, record: logging.LogRecord) -> None:
        sys.stderr.write(f"{plain(self.format(record))}\n")
        sys.stderr.flush()


@contextmanager
def bars(title: str) -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    console = Console(stderr=True, highlight=False, soft_wrap=True)
    progress = Progress(*columns, console=console, transient=True, redirect_stdout=False, refresh_per_second=5)

    @contextmanager
    def watch(name: str) -> Iterator[Update]:
        task = progress.add_task(plain(name), total=None)
        try:
            yield lambda done, total: progress.update(task, completed=done, total=total)
        finally:
            progress.remove_task(task)

    watchers.append(watch)
    try:
        with progress, under_way(title):
            yield
    finally:
        watchers.remove(watch)
