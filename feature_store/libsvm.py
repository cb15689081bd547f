"""libsvm, libfm and libffm lines: a label, then feature:value or field:feature:value."""

import re
from collections.abc import Sequence
from itertools import chain, pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nightrank.arrays import Array, Flags, Ints, Offsets, allocating_kernel, compressed_rows, distinct_codes, offsets_of
from nightrank.errors import DataError
from nightrank.feature_store.frame import Frame, coded
from nightrank.feature_store.sources import reading
from nightrank.feature_store.text_files import as_utf8

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_ENTRY = rf"^(?:(?P<field>[^:]+):)?(?P<feature>[^:]+):(?P<value>{_NUMBER})$"
_MAX_FIELDS = 256
_MAX_SCALE = 1e30


def is_libsvm(line: str) -> bool:
    return bool(re.match(rf"\s*{_NUMBER}\s+(\w+:)?\w+:{_NUMBER}(\s|$)", line))


def read_libsvm(paths: Sequence[Path], scratch: Path) -> list[tuple[Frame, Array]]:
    """The features and labels of each file. They are laid out together, so that they agree on the fields."""
    text, (labels, offsets, words, starts) = _split(paths, scratch)
    for path, rows in zip(paths, np.diff(starts), strict=True):
        if not rows:
            raise DataError(f"{path.name} has no rows.")

    def place(row: int) -> str:
        file = int(np.searchsorted(starts, row, "right")) - 1
        return f"{paths[file].name}, row {row - starts[file] + 1}"

    (label_words, labels), (entry_words, words) = distinct_codes(labels), distinct_codes(words)
    label_text, entry_text = text.take(label_words), text.take(entry_words)
    for code in pc.indices_nonzero(pc.invert(pc.match_substring_regex(label_text, f"^{_NUMBER}$"))).to_pylist()[:1]:
        row = int(np.argmax(labels == code))
        raise DataError(f'{place(row)}: the label "{label_text[code].as_py()[:50]}" is not a number.')
    entries = pc.extract_regex(entry_text, _ENTRY)
    for code in pc.indices_nonzero(entries.is_null()).to_pylist()[:1]:
        row = int(np.searchsorted(offsets, np.argmax(words == code), "right")) - 1
        raise DataError(f'{place(row)}: "{entry_text[code].as_py()[:50]}" is not feature:value or field:feature:value.')
    frame, values = _frame(offsets, words, pa.Table.from_struct_array(entries)), _numbers(label_text)[labels]
    if len(paths) == 1:
        return [(frame, values)]
    return [(frame.take(np.arange(start, stop)), values[start:stop]) for start, stop in pairwise(starts)]


def _split(paths: Sequence[Path], scratch: Path) -> tuple[pa.Array, tuple[Ints, Offsets, Ints, Offsets]]:
    """Words repeat, so each distinct one is looked at once. Returns those, and the `_rows` that point to them."""
    files = [_words(path, scratch) for path in paths]
    chunks = pc.dictionary_encode(pa.chunked_array(chain(*files), pa.large_string())).chunks
    stops, ended = np.cumsum([sum(map(len, file)) for file in files]), chunks[-1].dictionary
    del files
    text = pc.replace_substring_regex(ended, r"(?s)[#\x00-\x20].*", "")
    skipped = pc.or_(pc.equal(text, ""), pc.starts_with(text, "qid:"))
    roles = map(np.array, (skipped, pc.match_substring(ended, "#"), pc.ends_with(ended, "\n")))
    return text, _rows(pa.concat_arrays([chunk.indices for chunk in chunks]).to_numpy(), stops, *roles)


def _words(path: Path, scratch: Path) -> list[pa.Array]:
    """Each with the blank that ends it, so that they lie end to end in the file's own bytes."""
    chunks = []
    with reading(path.name), as_utf8(path, None, scratch).open(encoding="utf-8-sig") as file:
        while lines := file.read(2**18) + file.readline():
            data = f"{lines}\n".encode()
            ends = np.append(0, np.flatnonzero(np.frombuffer(data, np.uint8) <= ord(" ")) + 1)
            chunks.append(pa.LargeStringArray.from_buffers(len(ends) - 1, pa.py_buffer(ends), pa.py_buffer(data)))
    return chunks


@allocating_kernel
def _rows(
    words: Ints, stops: Offsets, skipped: Flags, opens_comment: Flags, ends_line: Flags
) -> tuple[Ints, Offsets, Ints, Offsets]:
    """The rows' labels, where their entries start, the entries, and the row at which each file starts."""
    lines = 0
    for word in words:
        lines += ends_line[word]
    labels, offsets, entries = np.empty(lines, np.int32), np.empty(lines + 1, np.int64), np.empty_like(words)
    starts, rows, count, in_row, in_comment = np.zeros(len(stops) + 1, np.int64), 0, 0, False, False
    for file in range(len(stops)):
        for word in words[stops[file - 1] if file else 0 : stops[file]]:
            if not (in_comment or skipped[word]):
                if in_row:
                    entries[count], count = word, count + 1
                else:
                    labels[rows], offsets[rows], rows, in_row = word, count, rows + 1, True
            in_comment |= opens_comment[word]
            if ends_line[word]:
                in_row = in_comment = False
        starts[file + 1] = rows
    offsets[rows] = count
    return labels[:rows], offsets[: rows + 1], entries[:count], starts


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
    numeric = np.bincount(codes, (values != 0) & (values != 1), len(names)) > 0
    if numeric.any():
        numeric &= np.bincount(codes, np.bincount(words, minlength=len(codes)), len(names)) > size / 2
    # Beyond ±1 a weight grows with the logarithm, so that no value can derail training.
    weights = (values.clip(-1, 1) * (1 + np.log(np.abs(values).clip(1)))).astype(np.float32)
    fields = _fields(offsets, words, coded(entries["field"]).indices.to_numpy(), codes)

    # Each entry goes to one column: its field's, its own number's, or none.
    numbers, first_number = np.flatnonzero(numeric), fields.max(initial=0) + 1
    targets = np.where(numeric[codes], first_number + np.searchsorted(numbers, codes), fields)
    shifted = np.where(values == 0, 0, targets + 1).astype(np.int32)
    placed = compressed_rows(words, shifted[words], offsets, first_number + len(numbers) + 1).tocsc()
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
    rows, places = words.reshape(-1, width), np.arange(width, dtype=np.uint8)
    of_entry, of_feature = np.zeros(len(codes), np.uint8), np.zeros(codes.max() + 1, np.uint8)
    of_entry[rows] = places
    of_feature[codes] = of_entry
    return of_entry.astype(np.int32) if np.all(of_feature[codes][rows] == places) else written
