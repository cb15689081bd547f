"""A file of user-item rows to score, and the file of results."""

from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from nightrank.config import Config
from nightrank.errors import DataError
from nightrank.feature_store.casts import as_any_text, as_text
from nightrank.feature_store.database import Database, identifier, literal
from nightrank.feature_store.delimited import column_key
from nightrank.feature_store.sources import open_source
from nightrank.feature_store.streams import computed_columns
from nightrank.files import replacing

OUTPUT_FORMATS = {
    ".parquet": "FORMAT parquet",
    ".csv": "FORMAT csv",
    ".tsv": "FORMAT csv, DELIMITER '\t'",
    ".jsonl": "FORMAT json",
}


@dataclass(frozen=True)
class Requests:
    rows: pa.Table
    """As the file has them."""
    users: pa.Array
    items: pa.Array
    contexts: dict[str, pa.Array]


def read_requests(db: Database, config: Config, path: Path) -> Requests:
    """The file is read with the events' settings."""
    events = config.events
    with open_source(db, config, path, events, {events.user: "events.user", events.item: "events.item"}) as source:
        if source is None:
            raise DataError(f"{path.name} is empty.")
        derived = {
            name: as_any_text(f"try({source.sql_of(db, expression)})")
            for name, expression in computed_columns(config).items()
            if name in config.context_columns and set(map(column_key, expression.columns)) <= source.types.keys()
        }
        given = {key: as_text(identifier(key), kind) for key, kind in source.types.items()} | derived
        contexts = [key for key in dict.fromkeys(map(column_key, config.context_columns)) if key in given]
        keys = [column_key(events.user), column_key(events.item), *contexts]
        texts = ", ".join(f'{given[key]} AS "row:{at}"' for at, key in enumerate(keys))
        source.load_whole(db, "requests", f"{texts}, *")
    table = db.table("requests").to_arrow_table()
    if not len(table):
        raise DataError(f"{path.name} has no rows to score.")
    users, items, *values = table.columns[: len(keys)]
    rows = table.select(list(source.spellings)).rename_columns(list(source.spellings.values()))
    return Requests(rows, users, items, dict(zip(contexts, values, strict=True)))


def write_results(db: Database, table: pa.Table, path: Path) -> None:
    db.register("results", table)
    with replacing(path) as draft:
        db.execute(f"COPY results TO {literal(draft)} ({OUTPUT_FORMATS[path.suffix.lower()]})")
