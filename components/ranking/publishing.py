"""Ranking every user in blocks, checking each block, and committing the night with one rename."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from nightrank.arrays import blocks, in_threads
from nightrank.components.ranking.list_checks import check_lists
from nightrank.components.ranking.output import FOOTER_KEY, ListedItem, Night, Output
from nightrank.components.ranking.rankers import Ranker
from nightrank.components.recall.fm_recall import FmRecall
from nightrank.components.recall.recall import Recall
from nightrank.errors import DataError
from nightrank.files import replacing

_ROWS_A_BLOCK = 102_400


def publish_lists(ranker: Ranker, recall: Recall, night: Night, output: Output) -> Night:
    """Returns `night` with its counts filled in, as the footer holds it."""
    history, eligible = recall.snapshot.history, recall.snapshot.eligible
    if not eligible.any():
        raise DataError("No item may be listed. Check items.where, the availability dates and ranking.inactive_days.")
    top_n = history.config.ranking.top_n
    version = pa.scalar(night.model and night.model.version, pa.int32())

    def rank(block: slice) -> tuple[pa.Table, int]:
        users = np.arange(block.start, block.stop, dtype=np.int32)
        allowed = recall.rules.allowed(users)
        ranked = ranker.rank(users, allowed, min(top_n, len(eligible)))
        check_lists(ranked, allowed)
        filled = ranked.items >= 0
        rows, places = np.nonzero(filled)
        columns = {
            "user_id": history.users.ids_as_given.take(
                pa.array(users[rows], mask=users[rows] == history.users.unknown)
            ),
            "item_id": history.items.ids_as_given.take(ranked.items[filled]),
            "rank": (places + 1).astype(np.int32),
            "score": ranked.scores[filled],
            "source": pa.array(ranker.sources).take(ranked.sources[filled]),
            "model_version": pa.repeat(version, len(rows)),
        }
        return pa.table(columns), int((filled.sum(axis=1) < top_n).sum())

    visitor, _ = rank(slice(history.users.unknown, history.users.unknown + 1))
    night = night.model_copy(update={"unknown_visitors": [ListedItem(**row) for row in visitor.to_pylist()]})
    repetitive = ["user_id", "item_id", "rank", "source", "model_version"]
    with (
        replacing(output.file(night.date), staging=output.folder) as draft,
        pq.ParquetWriter(draft, visitor.schema, use_dictionary=repetitive) as writer,
    ):
        shards = blocks(len(history.users), int(np.clip(_ROWS_A_BLOCK // top_n, 64, 2048)))
        for table, short in in_threads(rank, shards, history.config.threads):
            writer.write_table(table)
            night.rows += len(table)
            night.short_lists += short
        night.users = len(history.users)
        writer.add_key_value_metadata({FOOTER_KEY: night.model_dump_json()})
    return night


def publish_vectors(recall: Recall, night: Night) -> None:
    """User vectors start with 1 and item vectors with the item's own terms: their product is the score."""
    history = recall.snapshot.history
    if history.config.recall.vectors is None:
        return
    channel = FmRecall(recall.snapshot, recall.calendar)
    items = np.flatnonzero(recall.snapshot.eligible)
    users = np.pad(
        channel.user_vectors(np.arange(len(history.users), dtype=np.int32)),
        ((0, 0), (1, 0)),
        constant_values=1,
    )
    sides = {
        "user": (history.users.ids_as_given, users),
        "item": (history.items.ids_as_given.take(items), channel.item_parts[items]),
    }
    for side, (ids, vectors) in sides.items():
        table = pa.table(
            {
                f"{side}_id": ids,
                "vector": pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1]),
            }
        )
        with replacing(
            history.config.root / history.config.recall.vectors / f"date={night.date}" / f"{side}s.parquet"
        ) as draft:
            pq.write_table(table, draft)
