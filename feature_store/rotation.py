"""What stays of a source file that has been deleted, renamed, compressed or overwritten.

Its rows are history, so they stay, except for those that the new files replace.
"""

import fnmatch
from pathlib import Path, PurePosixPath

from nightrank.feature_store.database import Database
from nightrank.feature_store.ingest import Tally
from nightrank.feature_store.stored_files import StoredFile, scan, without_rows

_DAY = 86_400_000_000


def is_named_by(pattern: str, name: str) -> bool:
    pattern, name = str(PurePosixPath(pattern)), str(PurePosixPath(name))
    globs = pattern, pattern.replace("**/", "")
    return pattern in (".", name) or name.startswith(f"{pattern}/") or any(fnmatch.fnmatch(name, g) for g in globs)


def what_remains(db: Database, root: Path, old: StoredFile, new_files: list[StoredFile]) -> StoredFile | None:
    first, last = old.receipt.span
    replaced = []
    for new in new_files:
        start, end = new.receipt.span
        if new.name == old.name and new.content == old.content:
            return None
        if start > last or end < first:
            continue
        if new.name == old.name and (start < last or start == first):
            # A correction begins about where the file did. A rolling export has moved on by about a day or more.
            if start - first < _DAY * 0.9 and (end - last < _DAY * 0.5 or start <= first):
                return None
            replaced.append(f"epoch_us(old.time) >= {start}")
        elif parts := [part for day, part in new.parts(root).items() if day in old.parts(root)]:
            same = "(new.user, new.item, new.time) = (old.user, old.item, old.time)"
            replaced.append(f"EXISTS (FROM {scan(parts)} AS new WHERE {same})")
    if replaced:
        old, removed = without_rows(db, root, old, " OR ".join(replaced))
        if removed:
            # The new files account for the rest of what this one held.
            tallies = [Tally(day=t.day, kept=t.kept, time_sum=t.time_sum) for t in old.receipt.tallies if t.kept]
            old.receipt = old.receipt.model_copy(update={"tallies": tallies, "first_fault": None})
            old.stamp = old.content = "partial"
    return old if old.parts(root) else None
