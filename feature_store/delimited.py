"""The layout of a delimited text file: encoding, separator, header and line numbers.

DuckDB's own sniffer misreads silently, so it is never used. The columns that the config names
settle which line is the header and what separates the fields.
"""

import csv
import io
import itertools
import re
import shutil
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

import charset_normalizer
from fsspec.implementations.local import LocalFileSystem
from fsspec.utils import infer_compression

from nightrank.config.inputs import FileFormat
from nightrank.errors import ConfigError, DataError

MAX_LINE_BYTES = 2_000_000
_DELIMITERS = (",", "\t", ";", "::", "|")
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_HEADER_WITHIN_LINES = 30
_READ_BY_DUCKDB = {".gz", ".zst"}

csv.field_size_limit(MAX_LINE_BYTES)


@dataclass(frozen=True)
class Layout:
    path: Path
    """The file as UTF-8, in a compression that DuckDB reads."""
    delimiter: str
    names: list[str]
    skip: int
    """Lines before the first row."""


def column_key(name: str) -> str:
    """Column names match whatever their letter case and spacing."""
    return re.sub(r"\s+", "_", name.strip()).casefold()


def read_layout(path: Path, form: FileFormat, wanted: Collection[str], scratch: Path) -> Layout | None:
    """None for a file with nothing in it."""
    path = as_utf8(path, form, scratch)
    with _open_text(path) as text:
        head = io.StringIO(text.read(MAX_LINE_BYTES), newline=None)
    lines = list(itertools.islice(head, _HEADER_WITHIN_LINES))
    if not any(line.strip() for line in lines):
        return None
    delimiters = [form.delimiter] if form.delimiter else _DELIMITERS
    splits = [
        (number, delimiter, fields)
        for number, line in enumerate(lines)
        for delimiter in delimiters
        for fields in _records([line], delimiter)
        if fields
    ]
    if form.columns:
        fitting = [delimiter for _, delimiter, fields in splits if len(fields) == len(form.columns)]
        if not fitting:
            raise DataError(f"{path.name}: no line has the {len(form.columns)} fields that `columns` names.")
        return Layout(path, max(fitting, key=fitting.count), form.columns, 0)

    def likeness(split: tuple[int, str, list[str]]) -> tuple[int, int, int]:
        number, _, fields = split
        return len(set(map(column_key, fields)) & set(wanted)), -number, len(fields)

    number, delimiter, names = max(splits, key=likeness)
    return Layout(path, delimiter, names, number + 1)


def as_utf8(path: Path, form: FileFormat, scratch: Path) -> Path:
    """The file itself if DuckDB can read it as it is, else a copy in `scratch`: plain UTF-8, one kind of line end."""
    with LocalFileSystem().open(path, compression="infer") as stream:
        head = stream.read(MAX_LINE_BYTES)
    sample = head if len(head) < MAX_LINE_BYTES or b"\0" in head else head[: head.rfind(b"\n")]
    encoding = form.encoding or encoding_of(sample, path.name)
    packed = infer_compression(str(path)) and path.suffix not in _READ_BY_DUCKDB
    if encoding == "utf_8" and not packed and b"\r" not in head:
        return path
    copy = scratch / (path.stem + ".txt")
    try:
        with _open_text(path, encoding, "strict") as text, copy.open("w", encoding="utf-8", newline="\n") as out:
            shutil.copyfileobj(text, out)
    except LookupError as error:
        raise ConfigError(f'encoding: "{encoding}" is not an encoding that Python knows.') from error
    return copy


def encoding_of(sample: bytes, name: str) -> str:
    """Of the encodings that can decode it, the strictest: nearly any bytes are valid Windows-1252."""
    readings = charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS, threshold=9, preemptive_behaviour=False)
    possible = {encoding for reading in readings for encoding in reading.could_be_from_charset}
    for encoding in (each for each in _ENCODINGS if each in possible):
        return encoding
    raise DataError(f"{name} is not UTF-8, UTF-16 or Windows-1252 text. Set `encoding`.")


def physical_lines(
    layout: Layout, broken: Collection[int], rows: Collection[int]
) -> tuple[dict[int, int], dict[int, int]]:
    """The lines on which DuckDB's `broken` records, and its good `rows` (from 0), begin.

    Neither is a line number already: DuckDB skips blank lines, and a quoted field may span lines.
    """
    broken_at: dict[int, int] = {}
    row_at: dict[int, int] = {}
    with _open_text(layout.path) as text:
        reader = _records(itertools.islice(text, layout.skip, None), layout.delimiter)
        line, row = layout.skip + 1, 0
        for record, fields in enumerate(reader, layout.skip + 1):
            if record in broken:
                broken_at[record] = line
            elif fields:
                if row in rows:
                    row_at[row] = line
                row += 1
            if len(broken_at) == len(broken) and len(row_at) == len(rows):
                break
            line = layout.skip + reader.line_num + 1  # type: ignore[attr-defined]
    return broken_at, row_at


def _records(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    if len(delimiter) > 1:
        return csv.reader((line.replace(delimiter, "\x1f") for line in lines), delimiter="\x1f")
    return csv.reader(lines, delimiter=delimiter)


def _open_text(path: Path, encoding: str = "utf-8-sig", errors: str = "replace") -> IO[str]:
    local = LocalFileSystem()
    return cast(IO[str], local.open(path, "rt", compression="infer", encoding=encoding, errors=errors))
