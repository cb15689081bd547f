"""libsvm, libfm and libffm lines: a label, then feature:value or field:feature:value."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nightrank.arrays import Array, offsets_of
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
    parsed = [_parse(lines, name) for lines, name in zip(files, names, strict=True)]
    counts = np.concatenate([counts for _, counts, _ in parsed])
    frame = _frame(counts, pa.concat_tables(entries for _, _, entries in parsed))
    starts = offsets_of(np.array([len(labels) for labels, _, _ in parsed]))
    return [(frame.take(starts[at] + np.arange(len(labels))), labels) for at, (labels, _, _) in enumerate(parsed)]


def _parse(lines: pa.ChunkedArray, name: str) -> tuple[Array, Array, pa.Table]:
    """The labels, how many entries each row has, and the entries."""
    text = pc.utf8_trim_whitespace(pc.replace_substring_regex(lines.cast(pa.large_string()), r"#.*|\sqid:\S+", ""))
    words = pc.utf8_split_whitespace(text.filter(pc.not_equal(text, "")).combine_chunks())
    labels, rest = pc.list_element(words, 0), pc.list_slice(words, 1)
    entries = pc.extract_regex(rest.flatten(), _ENTRY)
    for row in pc.indices_nonzero(pc.invert(pc.match_substring_regex(labels, f"^{_NUMBER}$"))).to_pylist()[:1]:
        raise DataError(f'{name}, row {row + 1}: the label "{labels[row].as_py()[:50]}" is not a number.')
    for at in pc.indices_nonzero(entries.is_null()).to_pylist()[:1]:
        row, word = pc.list_parent_indices(rest)[at].as_py(), rest.flatten()[at].as_py()
        raise DataError(f'{name}, row {row + 1}: "{word[:50]}" is not feature:value or field:feature:value.')
    return _numbers(labels), pc.list_value_length(rest).to_numpy(), pa.Table.from_struct_array(entries)


def _numbers(text: pa.Array) -> Array:
    return np.clip(pc.utf8_ltrim(text, "+").cast(pa.float64()).to_numpy(), -_MAX_SCALE, _MAX_SCALE)  # type: ignore[no-any-return]


def _frame(counts: Array, entries: pa.Table) -> Frame:
    """A feature that takes many values in most rows is a number. The others are weighted tags of their field."""
    rows, values = np.repeat(np.arange(len(counts)), counts), _numbers(entries["value"])
    features = coded(
        pc.binary_join_element_wise(entries["field"], entries["feature"], pa.scalar(":", pa.large_string()))
    )
    codes, names = features.indices.to_numpy(), pc.utf8_ltrim(features.dictionary, ":").cast(pa.string())
    fields = _fields(counts, coded(entries["field"]).indices.to_numpy(), codes)

    common = np.bincount(codes, minlength=len(names)) > len(counts) / 2
    graded = np.bincount(codes, (values != 0) & (values != 1), len(names)) > 0
    columns: dict[str, Array | pa.Array] = {}
    for code in np.flatnonzero(common & graded):
        columns[names[code].as_py()] = np.bincount(rows[codes == code], values[codes == code], len(counts))
    tagged = ~(common & graded)[codes] & (values != 0)
    # Beyond ±1 a weight grows with the logarithm, so that no value can derail training.
    weights = (values.clip(-1, 1) * (1 + np.log(np.abs(values).clip(1)))).astype(np.float32)
    for field in np.unique(fields[tagged]):
        mine = np.flatnonzero(tagged & (fields == field))
        offsets = offsets_of(np.bincount(rows[mine], minlength=len(counts))).astype(np.int32)
        tags = pa.DictionaryArray.from_arrays(codes[mine], names)
        if np.all(np.diff(offsets) == 1) and np.all(weights[mine] == 1):
            columns[f"field{field}"] = tags
        else:
            weighted = pa.StructArray.from_arrays([tags, pa.array(weights[mine])], ["value", "weight"])
            columns[f"field{field}"] = pa.ListArray.from_arrays(offsets, weighted)
    return Frame.of(len(counts), columns)


def _fields(counts: Array, written: Array, codes: Array) -> Array:
    """As written; else an entry's place in its row, if every feature keeps to one place; else one field for all."""
    if written.any() or np.ptp(counts) or counts[0] > _MAX_FIELDS:
        return written
    places, place_of = np.tile(np.arange(counts[0]), len(counts)), np.zeros(codes.max(initial=0) + 1, np.int64)
    place_of[codes] = places
    return places if np.all(place_of[codes] == places) else written
