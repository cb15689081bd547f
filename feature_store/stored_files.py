"""One source file's rows as they are stored: a folder of days, and the receipt that counts them."""

import glob
import hashlib
import shutil
from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel

from nightrank.days import day_date
from nightrank.feature_store.database import Database, literal
from nightrank.feature_store.ingest import Receipt, tally_days, write_days


class StoredFile(BaseModel):
    name: str
    stamp: str
    """Size, times and reading settings: while they stand, the file is not opened."""
    content: str
    meaning: str
    folder: str
    receipt: Receipt

    def parts(self, root: Path) -> dict[int, Path]:
        """By day."""
        days = [tally.day for tally in self.receipt.tallies if tally.kept and tally.day is not None]
        return {day: root / self.folder / f"day={day_date(day)}" for day in days}


def scan(parts: Iterable[Path]) -> str:
    globs = ", ".join(literal(f"{glob.escape(str(part))}/*.parquet") for part in parts)
    return f"read_parquet([{globs}], hive_partitioning = false, union_by_name = true)"


def new_folder(root: Path, *identity: object) -> Path:
    """Empty, even if a killed run left something there."""
    folder = root / hashlib.sha256(repr(identity).encode()).hexdigest()[:24]
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    return folder


def without_rows(db: Database, root: Path, file: StoredFile, condition: str) -> tuple[StoredFile, int]:
    """A copy without the rows (called `old`) that meet the condition, and their number. The original stays."""
    if not file.parts(root):
        return file, 0
    rows = f"FROM {scan(file.parts(root).values())} AS old"
    [(removed,)] = db.execute(f"SELECT count(*) {rows} WHERE {condition}").fetchall()
    if not removed:
        return file, 0
    folder, left = new_folder(root, file.folder, condition, removed), f"{rows} WHERE NOT ({condition})"
    write_days(db, left, folder)
    counted = {tally.day: tally for tally in tally_days(db, f"(SELECT *, 'kept' AS fate {left})")}
    tallies = []
    for tally in file.receipt.tallies:
        kept, time_sum = (counted[tally.day].kept, counted[tally.day].time_sum) if tally.day in counted else (0, 0)
        changes = {"kept": kept, "time_sum": time_sum, "filtered": tally.filtered + tally.kept - kept}
        tallies.append(tally.model_copy(update=changes))
    if (set_aside := root / file.folder / "set_aside.parquet").exists():
        shutil.copy(set_aside, folder)
    receipt = file.receipt.model_copy(update={"tallies": tallies})
    return file.model_copy(update={"folder": folder.name, "receipt": receipt}), removed
