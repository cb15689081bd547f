"""The layout of a delimited text file: separator, header and line numbers.

DuckDB's own sniffer misreads silently, so it is never used. The columns that the config names
settle which line is the header and what separates the fields.
"""

import csv
import io
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from nightrank.config.inputs import FileFormat
from nightrank.config.limits import MAX_LINE_BYTES
from nightrank.errors import DataError
from nightrank.feature_store.text_files import as_utf8

_DELIMITERS = (",", "\t", ";", "::", "|")
_HEADER_WITHIN_LINES = 30

csv.field_size_limit(2 * MAX_LINE_BYTES)


@dataclass(frozen=True)
class Layout:
    path: Path
    """The file as plain UTF-8."""
    delimiter: str
    names: list[str]
    skip: int
    """Records before the first row."""


@dataclass(frozen=True)
class _Split:
    line: int
    delimiter: str
    fields: list[str]

    @property
    def filled(self) -> int:
        """The first field counts even when it is empty, as it is above a data frame's index."""
        return 1 + sum(bool(field.strip()) for field in self.fields[1:])


def column_key(name: str) -> str:
    """Column names match whatever their letter case and spacing, and however their accents are encoded."""
    return re.sub(r"[\s\0]+", "_", unicodedata.normalize("NFC", name).strip()).casefold()


def read_layout(path: Path, form: FileFormat, wanted: Collection[str], scratch: Path) -> Layout | None:
    """None for a file with nothing in it."""
    plain = as_utf8(path, form.encoding, scratch)
    with _open_text(plain) as text:
        lines = list(itertools.islice(io.StringIO(text.read(MAX_LINE_BYTES)), 2 * _HEADER_WITHIN_LINES))
    splits = [
        _Split(number, delimiter, next(_records(lines[number:], delimiter)))
        for number, line in enumerate(lines[:_HEADER_WITHIN_LINES])
        for delimiter in ([form.delimiter] if form.delimiter else _DELIMITERS)
        if line.strip()
    ]
    if not splits:
        return None
    if form.columns:
        fitting = [split.delimiter for split in splits if len(split.fields) == len(form.columns)]
        if not fitting:
            raise DataError(f"{path.name}: no line has the {len(form.columns)} fields that `columns` names.")
        return Layout(plain, max(fitting, key=fitting.count), form.columns, 0)

    def likeness(split: _Split) -> tuple[int, int, int]:
        return len(set(map(column_key, split.fields)) & set(wanted)), -split.line, len(split.fields)

    header = max(splits, key=likeness)
    if not likeness(header)[0]:
        header = _first_full_line(splits)
    return Layout(plain, header.delimiter, header.fields, header.line + 1)


def _first_full_line(splits: list[_Split]) -> _Split:
    """With no name to go by: of the separator that gives most lines one width, the first line that is no title."""
    shapes = Counter((split.delimiter, len(split.fields)) for split in splits if split.filled > 1)
    if not shapes:
        return max(splits, key=lambda split: (-split.line, len(split.fields)))
    shape = max(shapes, key=lambda shape: (shapes[shape], shape[1]))
    alike = [split for split in splits if split.delimiter == shape[0]]
    most = max(split.filled for split in alike if len(split.fields) == shape[1])
    return next(split for split in alike if split.filled >= most * 0.8)


def physical_lines(
    layout: Layout, broken: Mapping[int, bool], rows: Collection[int], name: str
) -> tuple[dict[int, int], dict[int, int]]:
    """The lines on which DuckDB's `broken` records, and its good `rows` (from 0), begin.

    Neither is a line number already: DuckDB skips blank lines, and a quoted field may span lines.
    `broken` says whether a quote is at fault. If such a record runs on, it has swallowed good rows.
    """
    broken_at: dict[int, int] = {}
    row_at: dict[int, int] = {}
    with _open_text(layout.path) as text, suppress(csv.Error):
        above = max(layout.skip - 1, 0)
        reader: Any = _records(itertools.islice(text, above, None), layout.delimiter)
        if layout.skip:
            next(reader)
        line, row = above + reader.line_num + 1, 0
        for record, fields in enumerate(reader, layout.skip + 1):
            if broken.get(record) and above + reader.line_num > line:
                break
            if record in broken:
                broken_at[record] = line
            elif fields:
                if row in rows:
                    row_at[row] = line
                row += 1
            if len(broken_at) == len(broken) and len(row_at) == len(rows):
                return broken_at, row_at
            line = above + reader.line_num + 1
        else:
            return broken_at, row_at
    raise DataError(f"{name}, line {line}: a quote is not closed, so the lines after it would be lost.")


def _records(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    if len(delimiter) > 1:
        return csv.reader((line.replace(delimiter, "\x1f") for line in lines), delimiter="\x1f")
    return csv.reader(lines, delimiter=delimiter)


def _open_text(path: Path) -> IO[str]:
    return path.open(encoding="utf-8-sig", errors="replace")
