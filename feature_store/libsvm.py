"""libsvm, libfm and libffm lines: a label, then feature:value or field:feature:value."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse

from nightrank.arrays import Array, Ints, Offsets, offsets_of
from nightrank.errors import DataError
from nightrank.feature_store.frame import Frame, coded

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_ENTRY = rf"^(?:(?P<field>[^:]+):)?(?P<feature>[^:]+):(?P<value>{_NUMBER})$"
_MAX_FIELDS = 256
_MAX_SCALE = 1e30


def is_libsvm(line: str) -> bool:
    return bool(re.match(rf"\s*{_NUMBER}\s+(\w+:)?\w+:{_NUMBER}(\s|$)", line))


def parse_libsvm(files: Sequence[pa.ChunkedArray], names: Sequence[str]) -> list[tuple[Frame, Array]]:
    """The features and labels of each file. They are laid out together, so that they agree on the fields."""
    labels, counts, words = zip(*map(_split, files, names), strict=True)
    # Words repeat, so each distinct one is parsed once.
    encoded = pc.dictionary_encode(pa.chunked_array(words)).combine_chunks()
    entries, word_codes = pc.extract_regex(encoded.dictionary, _ENTRY), encoded.indices.to_numpy()
    starts, offsets = offsets_of(np.array(list(map(len, labels)))), offsets_of(np.concatenate(counts))
    for code in pc.indices_nonzero(entries.is_null()).to_pylist()[:1]:
        row = np.searchsorted(offsets, np.argmax(word_codes == code), "right") - 1
        file, word = int(np.searchsorted(starts, row, "right")) - 1, encoded.dictionary[code].as_py()
        place = f"{names[file]}, row {row - starts[file] + 1}"
        raise DataError(f'{place}: "{word[:50]}" is not feature:value or field:feature:value.')
    frame = _frame(offsets, word_codes, pa.Table.from_struct_array(entries))
    if len(files) == 1:
        return [(frame, labels[0])]
    return [(frame.take(np.arange(starts[at], starts[at + 1])), each) for at, each in enumerate(labels)]


def _split(lines: pa.ChunkedArray, name: str) -> tuple[Array, Array, pa.Array]:
    """The labels, how many entries each row has, and the entries."""
    text = pc.ascii_trim_whitespace(pc.replace_substring_regex(lines.cast(pa.large_string()), r"#.*|qid:\S+", ""))
    words = pc.ascii_split_whitespace(text.filter(pc.not_equal(text, "")).combine_chunks())
    labels, counts = pc.list_element(words, 0), pc.list_value_length(words).to_numpy()
    for row in pc.indices_nonzero(pc.invert(pc.match_substring_regex(labels, f"^{_NUMBER}$"))).to_pylist()[:1]:
        raise DataError(f'{name}, row {row + 1}: the label "{labels[row].as_py()[:50]}" is not a number.')
    is_entry = np.ones(counts.sum(), bool)
    is_entry[offsets_of(counts)[:-1]] = False
    return _numbers(labels), counts - 1, words.flatten().filter(is_entry)


def _numbers(text: pa.Array) -> Array:
    return np.clip(pc.utf8_ltrim(text, "+").cast(pa.float64()).to_numpy(), -_MAX_SCALE, _MAX_SCALE)  # type: ignore[no-any-return]


def _frame(offsets: Offsets, words: Ints, entries: pa.Table) -> Frame:
    """A feature that takes many values in most rows is a number. The others are weighted tags of their field.

    `words` points from each place in the rows to one of the distinct `entries`.
    """
    size, values = len(offsets) - 1, _numbers(entries["value"])
    joined = pc.binary_join_element_wise(entries["field"], entries["feature"], pa.scalar(":", pa.large_string()))
    features = coded(joined)
    codes, names = features.indices.to_numpy(), pc.utf8_ltrim(features.dictionary, ":").cast(pa.string())
    common = np.bincount(codes, np.bincount(words, minlength=len(codes)), len(names)) > size / 2
    numeric = common & (np.bincount(codes, (values != 0) & (values != 1), len(names)) > 0)
    # Beyond ±1 a weight grows with the logarithm, so that no value can derail training.
    weights = (values.clip(-1, 1) * (1 + np.log(np.abs(values).clip(1)))).astype(np.float32)
    fields = _fields(offsets, words, coded(entries["field"]).indices.to_numpy(), codes)

    # Each entry goes to one column: its field's, its own number's, or none.
    numbers, first_number = np.flatnonzero(numeric), fields.max(initial=0) + 1
    targets = np.where(numeric[codes], first_number + np.searchsorted(numbers, codes), fields)
    shifted = np.where(values == 0, 0, targets + 1).astype(np.int32)
    placed = scipy.sparse.csr_array((words, shifted[words], offsets), (size, first_number + len(numbers) + 1)).tocsc()
    columns: dict[str, Array | pa.Array] = {}
    for target in np.flatnonzero(np.diff(placed.indptr[1:])):
        own = slice(*placed.indptr[target + 1 : target + 3])
        rows, mine = placed.indices[own], placed.data[own]
        if target >= first_number:
            columns[names[numbers[target - first_number]].as_py()] = np.bincount(rows, values[mine], size)
            continue
        tags = pa.DictionaryArray.from_arrays(codes[mine], names, safe=False)
        if np.array_equal(rows, np.arange(size)) and np.all(weights[mine] == 1):
            columns[f"field{target}"] = tags
        else:
            weighted = pa.StructArray.from_arrays([tags, pa.array(weights[mine])], ["value", "weight"])
            starts = offsets_of(np.bincount(rows, minlength=size)).astype(np.int32)
            columns[f"field{target}"] = pa.ListArray.from_arrays(starts, weighted)
    return Frame.of(size, columns)


def _fields(offsets: Offsets, words: Ints, written: Array, codes: Array) -> Array:
    """Each entry's: as written; else its place in the row, if every feature keeps to one place; else one for all."""
    width = offsets[1]
    if written.any() or np.ptp(np.diff(offsets)) or not 0 < width <= _MAX_FIELDS:
        return written
    features, place_of = codes[words].reshape(-1, width), np.zeros(codes.max() + 1, np.uint8)
    place_of[features] = np.arange(width, dtype=np.uint8)
    return (
        place_of[codes].astype(np.int32) if np.all(place_of[features] == np.arange(width, dtype=np.uint8)) else written
    )
