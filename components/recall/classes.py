"""Users' and items' attributes as classes: a category's values, its tags, or a number's rough size."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import scipy.sparse

from nightrank.arrays import Array, Floats, Ints, Offsets, compressed_rows, offsets_of, owners_of
from nightrank.components.kernels.sparse_product import Sparse
from nightrank.feature_store.entities import Entities
from nightrank.feature_store.snapshot import membership_matrix

_SIZES = 512


def classes_of(entities: Entities, codes: Array, day: int) -> dict[str, scipy.sparse.csr_array]:
    """For each attribute, a matrix whose rows sum to one or none. Numbers come last, and dates are left out."""
    columns = entities.columns(codes, day)
    makers = ((("category", "tags"), membership_matrix), (("number",), _sizes))
    return {
        each.name: make(columns[f"{entities.side}.{each.name}"])
        for kinds, make in makers
        for each in entities.attributes
        if each.kind in kinds
    }


@dataclass(frozen=True)
class Classes:
    """Several attributes side by side."""

    matrix: scipy.sparse.csr_array
    starts: Offsets

    @classmethod
    def of(cls, matrices: Mapping[str, scipy.sparse.csr_array]) -> "Classes":
        widths = np.array([each.shape[1] for each in matrices.values()])
        return cls(scipy.sparse.hstack(list(matrices.values()), format="csr"), offsets_of(widths))

    @property
    def rows(self) -> Sparse:
        return Sparse.of(self.matrix)

    @property
    def attribute_of(self) -> Ints:
        return owners_of(self.starts)


def _sizes(numbers: Floats) -> scipy.sparse.csr_array:
    """Numbers are alike when they fall in the same half of a doubling, whatever the other rows hold."""
    known = np.isfinite(numbers)
    values = numbers[known].astype(np.float64)
    classes = np.sign(values) * np.floor(2 * np.log2(1 + 16 * np.abs(values))) + _SIZES // 2
    return compressed_rows(np.ones(len(values), np.float32), classes.clip(0, _SIZES - 1), offsets_of(known), _SIZES)
