"""Array types, and the one way in which kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
import scipy.sparse
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.float32]
Ints = NDArray[np.int32]
Offsets = NDArray[np.int64]
Flags = NDArray[np.bool_]
Scalar = Any
"""A float32 inside a kernel. A Python float there would turn the arithmetic into float64."""

_Function = TypeVar("_Function", bound=Callable[..., Any])


_OPTIONS = {"nogil": True, "cache": True, "error_model": "numpy", "fastmath": {"contract"}}


def kernel(function: _Function) -> _Function:
    """Compile to machine code that runs without the GIL. NaN and infinity keep their meaning.

    A kernel cannot make arrays. In return it counts no references, which numba otherwise does with
    atomic instructions each time a helper is handed an array.
    """
    return cast(_Function, numba.njit(**_OPTIONS, _nrt=False)(function))


def allocating_kernel(function: _Function) -> _Function:
    """A kernel that makes arrays. Keep helpers that take arrays out of its inner loops."""
    return cast(_Function, numba.njit(**_OPTIONS)(function))


def inlined(function: _Function) -> _Function:
    """Compile a helper into each kernel that calls it."""
    return cast(_Function, numba.njit(inline="always", error_model="numpy")(function))


def start_numba() -> None:
    """It otherwise takes half a second to set itself up at the first call of a kernel."""
    distinct_codes(np.zeros(1, np.int32))


def blocks(length: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def offsets_of(counts: Array) -> Offsets:
    """Where each run starts when runs of these lengths lie end to end; the total comes last."""
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def owners_of(offsets: Offsets) -> Ints:
    """For each element of runs that lie end to end, the number of its run."""
    return np.repeat(np.arange(len(offsets) - 1, dtype=np.int32), np.diff(offsets))


def ranges(starts: Array, stops: Array) -> tuple[Offsets, Offsets]:
    """The positions in all of [start, stop), end to end, and where each range begins among them."""
    offsets = offsets_of(stops - starts)
    return np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], stops - starts), offsets


@allocating_kernel
def first_at_least(values: Array, starts: Offsets, stops: Offsets, bounds: Array) -> Offsets:
    """`np.searchsorted` within each [start, stop), for the bound beside it."""
    found = stops.copy()
    for at in range(len(starts)):
        low, left = starts[at], stops[at] - starts[at]
        if left and values[stops[at] - 1] >= bounds[at]:
            while left > 1:
                half = left >> 1
                low, left = low + half * (values[np.uint64(low + half - 1)] < bounds[at]), left - half
            found[at] = low
    return found


def distinct_codes(codes: Ints) -> tuple[Ints, Ints]:
    """The distinct codes in order, and each code's place among them: `np.unique` without the sort."""
    places = np.zeros(codes.max(initial=-1) + 1, np.int32)
    return _distinct(np.ascontiguousarray(codes, np.int32), places)


@allocating_kernel
def _distinct(codes: Ints, places: Ints) -> tuple[Ints, Ints]:
    for code in codes:
        places[code] = 1
    distinct = np.flatnonzero(places).astype(np.int32)
    places[distinct] = np.arange(len(distinct))
    return distinct, places[codes]


def compressed_rows(values: Array, columns: Array, offsets: Array, width: int) -> scipy.sparse.csr_array:
    """With narrow indices where they fit. SciPy would widen the columns to match the offsets."""
    index = np.int32 if offsets[-1] < 2**31 else np.int64
    arrays = values, columns.astype(index, copy=False), offsets.astype(index, copy=False)
    return scipy.sparse.csr_array(arrays, (len(offsets) - 1, int(width)))
