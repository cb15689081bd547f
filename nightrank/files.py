"""Writing a file so that readers see the old one or the whole new one."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(target: Path, staging: Path | None = None) -> Iterator[Path]:
    """Yield a path to write, in the folder `staging` or beside `target`; one rename then commits it."""
    folder = staging or target.parent
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / f".{uuid.uuid4().hex}.staging"
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        target.parent.mkdir(parents=True, exist_ok=True)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def write_text(target: Path, text: str) -> None:
    with replacing(target) as draft:
        draft.write_text(text, encoding="utf-8")


def remove_drafts(folder: Path) -> None:
    """Clear what a killed run left half-written."""
    for draft in folder.glob(f".{'[0-9a-f]' * 32}.staging"):
        draft.unlink()
