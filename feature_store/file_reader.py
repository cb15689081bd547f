"""Storing a stream's source files side by side, each content once."""

import hashlib
import threading
from collections import defaultdict
from contextlib import suppress
from io import BufferedReader
from pathlib import Path
from typing import cast

from nightrank.config import Config
from nightrank.errors import DataError
from nightrank.feature_store.database import Database
from nightrank.feature_store.ingest import Receipt, ingest_file
from nightrank.feature_store.sources import display_name
from nightrank.feature_store.spellings import DateOrder, UnsettledOrderError
from nightrank.feature_store.stored_files import StoredFile, new_folder
from nightrank.feature_store.streams import Stream
from nightrank.files import Location
from nightrank.threads import in_threads


class FileReader:
    def __init__(self, db: Database, config: Config, stream: Stream, root: Path, known: list[StoredFile]) -> None:
        self._db, self._config, self._stream, self._root, self._reading = db, config, stream, root, stream.reading
        self._by_stamp = {(file.name, file.stamp): file for file in known}
        self._by_content: dict[str, tuple[str, Receipt]] = {
            file.content: (file.folder, file.receipt) for file in reversed(known) if file.stamp.endswith(self._reading)
        }
        self._locks: dict[str, threading.Lock] = defaultdict(threading.Lock)

    def read(self, paths: list[Location], history: list[StoredFile]) -> list[StoredFile]:
        """A file that cannot tell 01/02 from 02/01 follows the others. A new file can only stop that, not change it."""
        stored = list(in_threads(self._on_its_own, paths, self._config.threads))
        witnesses = [*(file for file in history if file.stamp.endswith(self._reading)), *filter(None, stored)]
        orders = {file.receipt.date_order: file.name for file in witnesses if file.receipt.date_order}
        if len(orders) > 1:
            raise DataError(
                f"{self._stream.name}.time: {orders['day first']} has the day first, and {orders['month first']} the "
                "month. Save them alike, and set `time_format`."
            )
        return [file or self._stored(path, next(iter(orders), None)) for path, file in zip(paths, stored, strict=True)]

    def _on_its_own(self, path: Location) -> StoredFile | None:
        with suppress(UnsettledOrderError):
            return self._stored(path, None)
        return None

    def _stored(self, path: Location, order: DateOrder | None) -> StoredFile:
        name = display_name(self._config, path)
        if isinstance(path, Path):
            status = path.stat()
            stamp = f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{self._reading}"
        else:
            stamp = f"{path.fs.ukey(path.path)}:{self._reading}"
        if known := self._by_stamp.get((name, stamp)):
            return known
        content = _content(path, name)
        with self._locks[content]:
            if content not in self._by_content:
                target = new_folder(self._root, content, stamp)
                with self._db.cursor() as db:
                    receipt = ingest_file(db, self._config, self._stream, path, target, order)
                self._by_content[content] = target.name, receipt
        folder, receipt = self._by_content[content]
        fields = {"name": name, "stamp": stamp, "content": content, "meaning": self._stream.meaning}
        return StoredFile(**fields, folder=folder, receipt=receipt)


def _content(path: Location, name: str) -> str:
    """Of the bytes, and of the columns that Hive folders add."""
    try:
        with path.open("rb") as stream:
            digest = hashlib.file_digest(cast(BufferedReader, stream), "sha256")
    except OSError as error:
        raise DataError(f"{name} cannot be read: {error.strerror or error}.") from error
    digest.update(str([part for part in Path(name).parent.parts if "=" in part]).encode())
    return digest.hexdigest()[:24]
