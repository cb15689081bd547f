"""The stored events: one folder for each source file's content, so that no file is read twice."""

import glob
import hashlib
import json
import shutil
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from nightrank.config import Config
from nightrank.days import day_date
from nightrank.errors import DataError
from nightrank.feature_store.database import Database, literal
from nightrank.feature_store.ingest import Receipt, Tally, ingest_file, kept_columns, stored_name
from nightrank.feature_store.sources import display_name, find_files
from nightrank.files import write_text


class StoredFile(BaseModel):
    name: str
    stamp: str
    """Size, times and reading settings: while they stand, the file is not opened."""
    folder: str
    receipt: Receipt


class _Manifest(BaseModel):
    files: list[StoredFile] = []


@dataclass(frozen=True)
class RowCounts:
    """Every row read, by what became of it."""

    read: int
    kept: int
    filtered: int
    no_user: int
    unreadable: int
    duplicate: int


@dataclass(frozen=True)
class EventStore:
    config: Config
    files: list[StoredFile]

    @property
    def newest_day(self) -> int:
        days = [tally.day for file in self.files for tally in file.receipt.tallies if tally.kept]
        if not days:
            raise DataError(f"events: no row is left to use. {self._why_empty()}")
        return max(day for day in days if day is not None)

    @property
    def first_fault(self) -> str:
        faulty = (file for file in self.files if file.receipt.first_fault)
        return next((f"{file.name}, {file.receipt.first_fault}." for file in faulty), "")

    def folder(self, file: StoredFile) -> Path:
        return _root(self.config) / file.folder

    def tallies(self, before: int) -> list[tuple[StoredFile, Tally]]:
        return [
            (file, tally)
            for file in self.files
            for tally in file.receipt.tallies
            if tally.day is None or tally.day < before
        ]

    def expose(self, db: Database, before: int) -> RowCounts:
        """Create the view `events`: all that the night of day `before` may see."""
        parts = self._distinct_parts(db, before)
        if not parts:
            raise DataError(f"events: there are none before {day_date(before)}. {self._why_empty()}")
        key = self.config.events.id and stored_name(self.config.events.id)
        others = ", ".join(map(stored_name, kept_columns(self.config)))
        once = f"""
            QUALIFY {key} IS NULL OR 1 = row_number() OVER (
                PARTITION BY {key} ORDER BY time, user, item, label DESC, {others})
        """
        db.execute(f"CREATE OR REPLACE VIEW events AS FROM {_scan(parts)} {once if key else ''}")
        [(kept,)] = db.execute("SELECT count(*) FROM events").fetchall()
        stored, filtered, no_user, unreadable = (
            sum(getattr(tally, fate) for _, tally in self.tallies(before))
            for fate in ("kept", "filtered", "no_user", "unreadable")
        )
        read = stored + filtered + no_user + unreadable
        return RowCounts(read, kept, filtered, no_user, unreadable, duplicate=stored - kept)

    def _distinct_parts(self, db: Database, before: int) -> list[Path]:
        """The day folders to read. A day's rows delivered twice, under any name or format, count once."""
        alike: dict[tuple[int, int, int], list[Path]] = defaultdict(list)
        for file, tally in self.tallies(before):
            if tally.kept and tally.day is not None:
                part = self.folder(file) / f"day={day_date(tally.day)}"
                rivals = alike[tally.day, tally.kept, tally.time_sum]
                if not any(_same_rows(db, part, rival) for rival in rivals):
                    rivals.append(part)
        return [part for parts in alike.values() for part in parts]

    def _why_empty(self) -> str:
        tallies = [tally for file in self.files for tally in file.receipt.tallies]
        if days := [tally.day for tally in tallies if tally.kept and tally.day is not None]:
            return f"The first is on {day_date(min(days))}."
        filtered, no_user = sum(t.filtered for t in tallies), sum(t.no_user for t in tallies)
        return self.first_fault or f"events.where leaves out {filtered:,} rows, and {no_user:,} have no user."


def ingest(db: Database, config: Config) -> EventStore:
    """Bring the store up to date with the source files, reading only the new and the changed."""
    root = _root(config)
    root.mkdir(parents=True, exist_ok=True)
    manifest = root / "manifest.json"
    known = _Manifest.model_validate_json(manifest.read_bytes()).files if manifest.exists() else []
    by_stamp = {(file.name, file.stamp): file for file in known}
    receipts = {file.folder: file.receipt for file in known}
    reading = _reading_settings(config)

    files = []
    for path in find_files(config, config.events.path, "events.path"):
        name, status = display_name(config, path), path.stat()
        stamp = f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{reading}"
        file = by_stamp.get((name, stamp))
        if file is None:
            folder = _content_key(path, name, reading)
            if folder not in receipts:
                shutil.rmtree(root / folder, ignore_errors=True)
                (root / folder).mkdir()
                receipts[folder] = ingest_file(db, config, path, root / folder)
            file = StoredFile(name=name, stamp=stamp, folder=folder, receipt=receipts[folder])
        files.append(file)

    write_text(manifest, _Manifest(files=files).model_dump_json())
    in_use = {file.folder for file in files}
    for stale in root.iterdir():
        if stale.is_dir() and stale.name not in in_use:
            shutil.rmtree(stale)
    return EventStore(config, files)


def _root(config: Config) -> Path:
    return config.workspace_path / "events"


def _reading_settings(config: Config) -> str:
    settings = [config.events.model_dump(exclude={"path"}), config.timezone, list(kept_columns(config))]
    return hashlib.sha256(json.dumps(settings).encode()).hexdigest()[:12]


def _content_key(path: Path, name: str, reading: str) -> str:
    partition = [part for part in Path(name).parent.parts if "=" in part]
    try:
        with path.open("rb") as stream:
            digest = hashlib.file_digest(stream, "sha256")
    except OSError as error:
        raise DataError(f"{name} cannot be read: {error.strerror}.") from error
    digest.update(f"{reading}{partition}".encode())
    return digest.hexdigest()[:24]


def _scan(parts: list[Path]) -> str:
    globs = ", ".join(literal(f"{glob.escape(str(part))}/*.parquet") for part in parts)
    return f"read_parquet([{globs}], hive_partitioning = false)"


def _same_rows(db: Database, part: Path, rival: Path) -> bool:
    query = f"FROM {_scan([part])} EXCEPT ALL FROM {_scan([rival])} LIMIT 1"
    return part == rival or db.execute(f"SELECT count(*) FROM ({query})").fetchall() == [(0,)]
