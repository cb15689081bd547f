"""Raw feature rows for users, for items or for pairs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nightrank.arrays import Array, Floats, kernel


@dataclass(frozen=True)
class Frame:
    names: tuple[str, ...]
    numbers: Floats
    """One column for each of `names`. NaN is a missing value."""
    categories: Mapping[str, pa.Array] = field(default_factory=dict)
    """Dictionary arrays, or lists of them for columns with several values."""

    @classmethod
    def of(cls, rows: int, columns: Mapping[str, Array | pa.Array]) -> "Frame":
        numbers = {name: column for name, column in columns.items() if isinstance(column, np.ndarray)}
        matrix = np.empty((rows, len(numbers)), np.float32)
        if numbers:
            _transpose(np.stack(list(numbers.values()), dtype=np.float32, casting="unsafe"), matrix)
        return cls(tuple(numbers), matrix, {name: columns[name] for name in columns if name not in numbers})

    @classmethod
    def concat(cls, frames: Sequence["Frame"]) -> "Frame":
        first = frames[0]
        categories = {name: pa.concat_arrays([frame.categories[name] for frame in frames]) for name in first.categories}
        return cls(first.names, np.concatenate([frame.numbers for frame in frames]), categories)

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def columns(self) -> dict[str, Array | pa.Array]:
        return {**dict(zip(self.names, self.numbers.T, strict=True)), **self.categories}

    def take(self, rows: Array) -> "Frame":
        categories = {name: column.take(rows) for name, column in self.categories.items()}
        return Frame(self.names, self.numbers.take(rows, axis=0), categories)


def memberships(column: pa.Array) -> tuple[Array, Array, pa.Array]:
    """A category or tags column as (where each row's codes start, the codes, their dictionary)."""
    if pa.types.is_list(column.type):
        values, offsets = column.flatten(), column.offsets.to_numpy().astype(np.int64)
        return offsets - offsets[0], values.indices.to_numpy(), values.dictionary
    if not column.null_count:
        return np.arange(len(column) + 1), column.indices.to_numpy(), column.dictionary
    present = column.is_valid().to_numpy(zero_copy_only=False)
    return np.concatenate([[0], np.cumsum(present)]), column.indices.drop_null().to_numpy(), column.dictionary


def coded(column: pa.ChunkedArray) -> pa.Array:
    """Text, or lists of text, as codes into a sorted dictionary."""
    values = column.combine_chunks()
    if pa.types.is_list(values.type):
        return pa.ListArray.from_arrays(values.offsets, coded(pa.chunked_array([values.values])))
    found = pc.dictionary_encode(values)
    order = pc.sort_indices(found.dictionary).cast(pa.int32())
    return pa.DictionaryArray.from_arrays(
        pc.inverse_permutation(order).take(found.indices), found.dictionary.take(order)
    )


@kernel
def _transpose(columns: Floats, rows: Floats) -> None:
    for first in range(0, len(rows), 64):
        block = rows[first : first + 64]
        for at in range(len(columns)):
            values = columns[at, first:]
            for row in range(len(block)):
                block[row, at] = values[row]
