"""Removing the forgotten users from the stored events. Rows set aside are listed by line, with no ids."""

from nightrank.config import Config
from nightrank.feature_store.database import Database
from nightrank.feature_store.event_store import Manifest, store_roots
from nightrank.feature_store.forgotten import is_forgotten
from nightrank.feature_store.stored_files import without_rows


def erase_from_events(db: Database, config: Config) -> int:
    total, condition = 0, is_forgotten(db, config, "old.user")
    for root in store_roots(config):
        manifest = Manifest.load(root)
        files = [*manifest.accepted, *manifest.latest]
        cleaned = {folder: without_rows(db, root, file, condition) for folder, file in {f.folder: f for f in files}.items()}
        total += sum(removed for _, removed in cleaned.values())
        for file in files:
            copy, _ = cleaned[file.folder]
            file.receipt, file.folder = copy.receipt, copy.folder
        manifest.save(root)
    return total
