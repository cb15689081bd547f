"""A stream's stored rows: one folder for each source file's content, so that no file is read twice.

Files become history once a night has validated them. Until then, removing a bad file undoes it.
"""

import shutil
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from nightrank.config import Config
from nightrank.days import day_date
from nightrank.errors import ConfigError
from nightrank.feature_store.database import Database, column_types
from nightrank.feature_store.file_reader import FileReader
from nightrank.feature_store.ingest import Tally
from nightrank.feature_store.rotation import is_named_by, what_remains
from nightrank.feature_store.sources import display_name, find_files
from nightrank.feature_store.stored_files import StoredFile, scan
from nightrank.feature_store.streams import Stream, stored_name
from nightrank.files import locate, write_text


class Manifest(BaseModel):
    accepted: list[StoredFile] = []
    latest: list[StoredFile] = []
    """What the last ingest found, accepted or not."""
    first_day: int = -(2**30)
    """Retention has removed the days before it."""

    @classmethod
    def load(cls, root: Path) -> "Manifest":
        path = root / "manifest.json"
        return cls.model_validate_json(path.read_bytes()) if path.exists() else cls()

    def save(self, root: Path) -> None:
        """Commit, and then clear what it no longer mentions."""
        expired = []
        for file in (*self.accepted, *self.latest):
            expired += [part for day, part in file.parts(root).items() if day < self.first_day]
            file.receipt.tallies = [t for t in file.receipt.tallies if t.day is None or t.day >= self.first_day]
        write_text(root / "manifest.json", self.model_dump_json())
        in_use = {file.folder for file in (*self.accepted, *self.latest)}
        for folder in expired + [each for each in root.iterdir() if each.is_dir() and each.name not in in_use]:
            shutil.rmtree(folder, ignore_errors=True)


@dataclass(frozen=True)
class EventStore:
    stream: Stream
    root: Path
    files: list[StoredFile]
    parked: list[StoredFile]
    """History from files that the stream's path no longer names: kept, but not used."""

    @property
    def days(self) -> list[int]:
        return [day for file in self.files for day in file.parts(self.root)]

    @property
    def first_fault(self) -> str:
        faulty = (file for file in self.files if file.receipt.first_fault)
        return next((f"{file.name}, {file.receipt.first_fault}." for file in faulty), "")

    def folder(self, file: StoredFile) -> Path:
        return self.root / file.folder

    def tallies(self, before: int) -> list[tuple[StoredFile, Tally]]:
        every = ((file, tally) for file in self.files for tally in file.receipt.tallies)
        return [(file, tally) for file, tally in every if tally.day is None or tally.day < before]

    def rows(self, db: Database, before: int) -> str:
        """SQL for the rows before a day. A day's rows delivered twice, under any name or format, count once."""
        alike: dict[tuple[int, int, int], list[Path]] = defaultdict(list)
        for file, tally in self.tallies(before):
            if tally.kept and tally.day is not None:
                part = self.folder(file) / f"day={day_date(tally.day)}"
                rivals = alike[tally.day, tally.kept, tally.time_sum]
                if not any(_same_rows(db, part, rival) for rival in rivals):
                    rivals.append(part)
        texts = ["user", "item", "label", *map(stored_name, [*self.stream.kept, *self.stream.computed])]
        nulls = ", ".join(f"NULL::VARCHAR AS {column}" for column in texts)
        columns = f"SELECT NULL::TIMESTAMPTZ AS time, NULL::DATE AS day, {nulls} WHERE false"
        parts = [part for parts in alike.values() for part in parts]
        return f"({columns} UNION ALL BY NAME FROM {scan(parts)})" if parts else f"({columns})"

    def why_empty(self) -> str:
        if self.days:
            return f"The first is on {day_date(min(self.days))}."
        tallies = [tally for file in self.files for tally in file.receipt.tallies]
        filtered, no_user = sum(t.filtered for t in tallies), sum(t.no_user for t in tallies)
        return self.first_fault or f"events.where leaves out {filtered:,} rows, and {no_user:,} have no user."

    def accept(self) -> None:
        manifest = Manifest.load(self.root)
        if manifest.accepted != self.files + self.parked:
            manifest.accepted = self.files + self.parked
            manifest.save(self.root)


def store_roots(config: Config) -> list[Path]:
    return sorted(path.parent for path in config.workspace_path.glob("events/*/manifest.json"))


def ingest(db: Database, config: Config, stream: Stream) -> EventStore:
    """Bring the store up to date with the source files, reading only the new and the changed."""
    root = config.workspace_path / "events" / stream.name
    root.mkdir(parents=True, exist_ok=True)
    manifest, place = Manifest.load(root), stream.settings.path
    pattern = display_name(config, locate(config.root, place))
    history = [file for file in manifest.accepted if is_named_by(pattern, file.name)]
    parked = [file for file in manifest.accepted if not is_named_by(pattern, file.name)]
    # The file that lent its date order may have been taken back since.
    trusted = [*manifest.accepted, *(file for file in manifest.latest if not file.receipt.order_borrowed)]
    paths = find_files(config, place, f"{stream.name}.path", required=not history)
    present = FileReader(db, config, stream, root, trusted).read(paths, history)

    folders, accepted = {file.folder for file in present}, {file.folder for file in history}
    new = [file for file in present if file.folder not in accepted]
    gone = {file.folder: file for file in history if file.folder not in folders}
    rotated = [left for file in gone.values() if (left := what_remains(db, root, file, new))]
    for file in (file for file in rotated if file.meaning != stream.meaning):
        raise ConfigError(
            f"{file.name} is gone, and its stored rows were read under another timezone, label or `where`. "
            f"Put the file or the settings back, or delete {root} to give that history up."
        )
    parked = [file for file in parked if file.content not in {each.content for each in present}]
    manifest.latest = present + rotated
    manifest.save(root)
    return EventStore(stream, root, manifest.latest, parked)


def _same_rows(db: Database, part: Path, rival: Path) -> bool:
    """Of two parts with as many rows."""
    columns = list(column_types(db, scan([part])))
    if part == rival or columns != list(column_types(db, scan([rival]))):
        return part == rival
    query = f"FROM {scan([part])} EXCEPT ALL FROM {scan([rival])} LIMIT 1"
    return db.execute(f"SELECT count(*) FROM ({query})").fetchall() == [(0,)]
