"""The slots of one categorical feature."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import scipy.sparse
from pydantic import BaseModel

from nightrank.arrays import Array, compressed_rows, distinct_codes, offsets_of
from nightrank.feature_store.frame import memberships


class Vocabulary(BaseModel):
    values: list[str]
    """Most frequent first, then any that a refit added."""
    tags: bool
    for_trees: bool
    tree_tags: int = 0

    @cached_property
    def places(self) -> dict[str, int]:
        return {value: place for place, value in enumerate(self.values, 1)}

    def continuing(self, earlier: "Vocabulary") -> "Vocabulary":
        """The earlier values keep their places, and new ones follow."""
        new = [value for value in self.values if value not in earlier.places]
        return Vocabulary(**earlier.model_dump(exclude={"values"}), values=earlier.values + new)

    def encode(self, column: pa.Array) -> scipy.sparse.csr_array:
        """A row's values share a weight of one, unless they bring their own. A row with none gets the first slot."""
        column, given = without_weights(column)
        offsets, codes, dictionary = memberships(column)
        used, used_codes = distinct_codes(codes)
        places = [self.places.get(value, 0) for value in dictionary.take(used).to_numpy(zero_copy_only=False)]
        found = np.array(places, np.int32)[used_codes]
        if given is None and len(found) == len(column) and not pa.types.is_list(column.type):
            return compressed_rows(np.ones(len(found), np.float32), found, offsets, len(self.values) + 1)
        sizes = np.maximum(np.diff(offsets), 1)
        slots = np.zeros(sizes.sum(), np.int32)
        present = np.repeat(np.diff(offsets) > 0, sizes)
        slots[present] = found
        weights = np.repeat((1 / sizes).astype(np.float32), sizes)
        if given is not None:
            weights[present] = given
        return compressed_rows(weights, slots, offsets_of(sizes), len(self.values) + 1)


def without_weights(column: pa.Array) -> tuple[pa.Array, Array | None]:
    """Tags may be lists of (value, weight)."""
    if not (pa.types.is_list(column.type) and pa.types.is_struct(column.type.value_type)):
        return column, None
    return pa.ListArray.from_arrays(column.offsets, column.values.field(0)), column.flatten().field(1).to_numpy()
