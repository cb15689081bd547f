"""Local and remote places, and writing a file so that readers see the old one or the whole new one."""

import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Union

from nightrank.errors import ConfigError

if TYPE_CHECKING:
    from upath import UPath

Location = Union[Path, "UPath"]


def locate(root: Path, place: str) -> Location:
    if "://" not in place:
        return root / Path(place).expanduser()
    from upath import UPath

    try:
        remote = UPath(place, use_listings_cache=False)
        _ = remote.fs
    except (ImportError, ValueError) as error:
        raise ConfigError(f"{place} cannot be opened: {error}") from error
    return remote


@contextmanager
def replacing(target: Location, staging: "Location | None" = None) -> Iterator[Path]:
    """Yield a path to write, in the folder `staging` or beside `target`; one rename then commits it.

    An object store shows an object only once its upload is complete, which serves as the rename.
    """
    if not isinstance(target, Path):
        with tempfile.TemporaryDirectory() as scratch:
            yield Path(scratch, "draft")
            target.fs.put_file(str(Path(scratch, "draft")), target.path)
        return
    folder = staging if isinstance(staging, Path) else target.parent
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


def write_text(target: Location, text: str) -> None:
    with replacing(target) as draft:
        draft.write_text(text, encoding="utf-8")


def remove_drafts(folder: Location) -> None:
    """Clear what a killed run left half-written."""
    for draft in folder.glob(f".{'[0-9a-f]' * 32}.staging"):
        draft.unlink()
