"""Removing the forgotten users from the stored events, and from the notes on rows set aside."""

import re

import pyarrow as pa
import pyarrow.parquet as pq

from nightrank.config import Config
from nightrank.feature_store.database import Database
from nightrank.feature_store.event_store import Manifest, store_roots
from nightrank.feature_store.forgotten import Forgotten, is_forgotten
from nightrank.feature_store.stored_files import without_rows
from nightrank.files import replacing


def erase_from_events(db: Database, config: Config, forgotten: Forgotten) -> int:
    def scrubbed(reason: str) -> str:
        """A row whose fields have slipped may quote an id as its unreadable time."""
        return re.sub(r'"(.*)"', lambda quoted: '"…"' if forgotten.holds(quoted[1]) else quoted[0], reason)

    total = 0
    for root in store_roots(config):
        manifest = Manifest.load(root)
        files = [*manifest.accepted, *manifest.latest]
        cleaned = {}
        for folder, file in {file.folder: file for file in files}.items():
            cleaned[folder], removed = without_rows(db, root, file, is_forgotten(db, config, "old.user"))
            total += removed
            if (path := root / cleaned[folder].folder / "set_aside.parquet").exists():
                rows = pq.read_table(path, partitioning=None).to_pylist()
                with replacing(path) as draft:
                    pq.write_table(
                        pa.Table.from_pylist([row | {"reason": scrubbed(row["reason"])} for row in rows]), draft
                    )
        for file in files:
            file.receipt, file.folder = cleaned[file.folder].receipt, cleaned[file.folder].folder
            file.receipt.first_fault = file.receipt.first_fault and scrubbed(file.receipt.first_fault)
        manifest.save(root)
    return total
