"""Opening a project's workspace: its format, its lock and its database."""

import json
import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

import filelock

from nightrank.config import Config
from nightrank.errors import ConfigError, NightrankError
from nightrank.feature_store.database import Database, connect
from nightrank.files import remove_drafts, write_text

FORMAT = 1

log = logging.getLogger(__name__)


def create_workspace(config: Config) -> None:
    """nightrank clears folders inside the workspace, so it takes over no folder that holds other files."""
    folder = config.workspace_path
    marker = folder / "workspace.json"
    folder.mkdir(parents=True, exist_ok=True)
    in_the_way = [name for name in ("events", "recall", "scratch", "tables", "warm") if (folder / name).exists()]
    if not marker.exists():
        if in_the_way:
            raise ConfigError(
                f'workspace: {folder} already holds "{in_the_way[0]}". Give nightrank a folder of its own.'
            )
        write_text(marker, json.dumps({"format": FORMAT}))
    if (found := json.loads(marker.read_bytes())["format"]) > FORMAT:
        raise NightrankError(
            f"{folder} has format {found}, and this nightrank reads up to {FORMAT}. Upgrade nightrank."
        )


@contextmanager
def open_workspace(config: Config) -> Iterator[Database]:
    """One command at a time; another waits. The system frees the lock of a process that dies."""
    create_workspace(config)
    lock = filelock.FileLock(config.workspace_path / "lock")
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        log.info("Waiting for another nightrank command that is using %s", config.workspace_path)
        lock.acquire()
    try:
        shutil.rmtree(config.workspace_path / "scratch", ignore_errors=True)
        for pattern in ("recall", "events/*", "tables/*"):
            for folder in config.workspace_path.glob(pattern):
                remove_drafts(folder)
        with connect(config) as db:
            yield db
    finally:
        lock.release()
