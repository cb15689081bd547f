"""Erasing the forgotten users from everything stored. It works from their hashes, so it can be repeated."""

import shutil
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from nightrank.components.model_erasure import erase_from_model
from nightrank.components.ranking.output import FOOTER_KEY, Night, Output
from nightrank.components.ranking.publishing import lists_writer, vector_files
from nightrank.components.recall.calendar import forget_fits
from nightrank.config import Config
from nightrank.errors import ModelError
from nightrank.feature_store.database import Database
from nightrank.feature_store.event_erasure import erase_from_events
from nightrank.feature_store.forgotten import Forgotten
from nightrank.feature_store.table_history import records_of
from nightrank.files import Location, replacing
from nightrank.registry.pages import erase_from_pages
from nightrank.registry.store import Registry


def finish_erasure(db: Database, config: Config, output: Output, registry: Registry) -> dict[str, int]:
    """What was removed, by kind. Nothing, unless ids were added since it last finished."""
    forgotten, removed = Forgotten.load(config), Counter[str]()
    if forgotten.erased:
        return removed
    removed["events"] = erase_from_events(db, config)
    forget_fits(config, before=2**30)
    shutil.rmtree(config.workspace_path / "warm", ignore_errors=True)
    for record in records_of(config, "users").values():
        removed["attribute rows"] += _erase_rows(record, "row:id", forgotten)
    for night in output.earlier():
        if vectors := vector_files(config, night.date).get("user"):
            removed["vectors"] += _erase_rows(vectors, "user_id", forgotten) if vectors.exists() else 0
        path = output.file(night.date)
        if gone := _found_in(path, "user_id", forgotten):
            with replacing(path, output.folder) as draft:
                rows = _copy_without(path, draft, "user_id", gone, night)
            removed["list rows"] += rows
    for ref in registry.versions():
        try:
            with registry.files_of(ref) as folder:
                folders = [folder, *folder.glob("prerank")]
                if slots := sum(erase_from_model(each, forgotten.holds) for each in folders):
                    registry.replace_files(ref, folder)
                    removed["model parameters"] += slots
        except ModelError:
            continue  # Its files are gone already.
    removed["reports"] = erase_from_pages(config, registry, forgotten.holds)
    output.point_to_newest()
    forgotten.erased = True
    forgotten.save(config)
    return removed


def _erase_rows(path: Location, column: str, forgotten: Forgotten) -> int:
    if not (gone := _found_in(path, column, forgotten)):
        return 0
    with replacing(path) as draft:
        return _copy_without(path, draft, column, gone, None)


def _found_in(path: Location, column: str, forgotten: Forgotten) -> list[object]:
    with path.open("rb") as stream:
        ids = pc.unique(pq.read_table(stream, columns=[column])[column]).to_pylist()
    return [user for user in ids if forgotten.holds(str(user))]


def _copy_without(path: Location, draft: Path, column: str, gone: list[object], night: Night | None) -> int:
    with path.open("rb") as stream:
        source, rows = pq.ParquetFile(stream), 0
        schema = source.schema_arrow.remove_metadata()
        with lists_writer(draft, schema) as writer:
            for batch in source.iter_batches():
                left = batch.filter(pc.invert(pc.is_in(batch[column], pa.array(gone, batch[column].type))))
                writer.write_batch(left)
                rows += len(left)
            if night:
                record = night.model_copy(update={"rows": rows, "users": night.users - len(gone)})
                writer.add_key_value_metadata({FOOTER_KEY: record.model_dump_json()})
        return int(source.metadata.num_rows) - rows
