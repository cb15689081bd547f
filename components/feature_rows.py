"""Feature rows as one flat table, the form in which they leave and enter nightrank."""

import numpy as np
import pandas as pd
import pyarrow as pa

from nightrank.arrays import Array
from nightrank.components.encoding import Encoder, Examples, SideEncoder
from nightrank.errors import DataError
from nightrank.feature_store.frame import Frame, coded


def to_table(examples: Examples) -> pa.Table:
    users, items = examples.users.take(examples.user_rows), examples.items.take(examples.item_rows)
    return frames_to_table(users, items, examples.pairs)


def frames_to_table(*frames: Frame) -> pa.Table:
    columns = {}
    for name, column in (named for frame in frames for named in frame.columns.items()):
        if isinstance(column, np.ndarray):
            columns[name] = pa.array(column, from_pandas=True)
        else:
            columns[name] = column.cast(pa.list_(pa.string()) if pa.types.is_list(column.type) else pa.string())
    return pa.table(columns)


def from_data_frame(rows: pd.DataFrame, encoder: Encoder) -> Examples:
    needed = [name for side in encoder.sides for name in (*side.knots, *side.vocabularies)]
    if missing := [name for name in needed if name not in rows]:
        raise DataError(
            f"These feature columns are missing: {', '.join(missing)}. `nightrank predict --features` writes them."
        )
    users, items, pairs = (_frame(rows, side) for side in encoder.sides)
    each = np.arange(len(rows), dtype=np.int32)
    return Examples(users, items, pairs, each, each, np.zeros(len(rows), np.uint8), each)


def _frame(rows: pd.DataFrame, side: SideEncoder) -> Frame:
    columns: dict[str, Array | pa.Array] = {
        name: rows[name].to_numpy(np.float32, na_value=np.nan) for name in side.knots
    }
    for name, vocabulary in side.vocabularies.items():
        text = pa.list_(pa.string()) if vocabulary.tags else pa.string()
        columns[name] = coded(pa.table({name: pa.array(rows[name], from_pandas=True)})[name].cast(text))
    return Frame.of(len(rows), columns)
