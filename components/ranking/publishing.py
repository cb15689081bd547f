"""Merging the shards of a night into one file, and committing it with one rename."""

from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from nightrank.arrays import blocks
from nightrank.components.ranking.output import FOOTER_KEY, ListedItem, Night, Output
from nightrank.components.ranking.shards import Lineup, rank_shard
from nightrank.components.recall.fm_recall import FmRecall
from nightrank.components.recall.recall import Recall
from nightrank.components.validation.suite import COVERAGE
from nightrank.config import Config
from nightrank.errors import DataError
from nightrank.files import Location, locate, replacing
from nightrank.threads import Spread

_ROWS_A_SHARD = 204_800


def publish_lists(lineup: Lineup, night: Night, output: Output, spread: Spread, check_coverage: bool) -> Night:
    """Returns `night` with its counts filled in, as the footer holds it."""
    history = lineup.calendar.history
    config, unknown = history.config, history.users.unknown
    if not lineup.recall.snapshot.eligible.any():
        raise DataError("No item may be listed. Check items.where, the availability dates and ranking.inactive_days.")
    visitor = rank_shard(lineup, slice(unknown, unknown + 1)).rows
    night = night.model_copy(deep=True)
    night.users, night.unknown_visitors = unknown, [ListedItem(**row) for row in visitor.to_pylist()]
    listed = np.zeros(len(history.items), bool)
    with (
        replacing(output.file(night.date), staging=output.folder) as draft,
        lists_writer(draft, visitor.schema) as writer,
    ):
        shards = blocks(unknown, int(np.clip(_ROWS_A_SHARD // config.ranking.top_n, 64, 4096)))
        for shard in spread(partial(rank_shard, lineup), shards):
            writer.write_table(shard.rows)
            night.rows += len(shard.rows)
            night.short_lists += shard.short_lists
            listed[shard.items] = True
        night.top_n, night.distinct_items = config.ranking.top_n, int(listed.sum())
        if complaint := _collapse(night, output.latest(before=night.date), config):
            if check_coverage:
                raise DataError(f"{COVERAGE}: {complaint} To publish them all the same, run with --accept {COVERAGE}.")
            night.waived.append(COVERAGE)
        writer.add_key_value_metadata({FOOTER_KEY: night.model_dump_json()})
    publish_vectors(lineup.recall, night)
    return night


def lists_writer(path: object, schema: pa.Schema) -> pq.ParquetWriter:
    return pq.ParquetWriter(path, schema, use_dictionary=[name for name in schema.names if name != "score"])


def vector_files(config: Config, date: object) -> dict[str, Location]:
    if config.recall.vectors is None:
        return {}
    folder = locate(config.root, config.recall.vectors) / f"date={date}"
    return {side: folder / f"{side}s.parquet" for side in ("user", "item")}


def publish_vectors(recall: Recall, night: Night) -> None:
    """User vectors start with 1 and item vectors with the item's own terms: their product is the score."""
    history = recall.snapshot.history
    channel = FmRecall(recall.snapshot, recall.calendar)
    for side, path in vector_files(history.config, night.date).items():
        if side == "user":
            ids, vectors = (
                history.users.ids_as_given,
                channel.user_vectors(np.arange(len(history.users), dtype=np.int32)),
            )
            vectors = np.pad(vectors, ((0, 0), (1, 0)), constant_values=1)
        else:
            items = np.flatnonzero(recall.snapshot.eligible)
            ids, vectors = history.items.ids_as_given.take(items), channel.item_parts[items]
        column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
        with replacing(path) as draft:
            pq.write_table(pa.table({f"{side}_id": ids, "vector": column}), draft)


def _collapse(night: Night, previous: Night | None, config: Config) -> str | None:
    """A fall back to a channel, or a lower `top_n`, narrows the lists by its nature."""
    if previous is None or (previous.model and not night.model) or previous.top_n > night.top_n:
        return None
    if night.distinct_items >= config.validation.min_coverage_ratio * previous.distinct_items:
        return None
    before = f"{previous.distinct_items:,} on {previous.date}"
    return f"the lists hold {night.distinct_items:,} distinct items, against {before}."
