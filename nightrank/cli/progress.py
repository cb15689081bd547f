"""Progress on stderr: a plain line for each finished step and, in a terminal, a bar for each running one."""

import logging
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from nightrank.cli.display import plain
from nightrank.flows.progress import Update, under_way, watchers

_drawing = threading.RLock()
"""rich erases a line that one thread prints while another redraws, so they take turns."""


class Lines(logging.Handler):
    """It looks stderr up for each line, so that lines land above the bars while those are drawn."""

    def emit(self, record: logging.LogRecord) -> None:
        with _drawing:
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
    progress = Progress(*columns, console=console, transient=True, redirect_stdout=False, auto_refresh=False)
    ended = threading.Event()

    @contextmanager
    def watch(name: str) -> Iterator[Update]:
        with _drawing:
            task = progress.add_task(plain(name), total=None)
        try:
            yield lambda done, total: progress.update(task, completed=done, total=total)
        finally:
            progress.remove_task(task)

    def redraw() -> None:
        while not ended.wait(0.2):
            with _drawing:
                progress.refresh()

    with progress, ThreadPoolExecutor(1) as painter:
        watchers.append(watch)
        painter.submit(redraw)
        try:
            with under_way(title):
                yield
        finally:
            ended.set()
            watchers.remove(watch)
