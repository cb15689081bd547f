"""From a file's bytes to the UTF-8 lines that DuckDB reads, whatever its compression, encoding and line ends."""

import codecs
import itertools
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import IO, cast

import charset_normalizer
from fsspec.implementations.local import LocalFileSystem
from fsspec.utils import infer_compression

from nightrank.config.limits import MAX_LINE_BYTES
from nightrank.errors import DataError

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_BLOCK = 2**20
_LONGEST_WORD = 1000


def as_utf8(path: Path, encoding: str | None, scratch: Path) -> Path:
    """The file itself if DuckDB can read it as it is, else a copy in `scratch`: plain UTF-8, one kind of line end.

    All of it is looked at, because DuckDB drops a very long line without a word.
    """
    plain = scratch / "unpacked.txt" if infer_compression(str(path)) else path
    sample, returns = b"", False
    with Path(os.devnull if plain is path else plain).open("wb") as unpacked:
        for block in _blocks(path):
            unpacked.write(block)
            returns = returns or b"\r" in block
            sample = sample or (b"" if block.isascii() and b"\0" not in block else block)
    encoding = encoding or _encoding_of(sample, path.name)
    if encoding == "utf_8" and not returns:
        return plain
    copy = scratch / "decoded.txt"
    with plain.open(encoding=encoding) as text, copy.open("w", encoding="utf-8", newline="\n") as out:
        shutil.copyfileobj(text, out)
    return copy


def first_lines(path: Path) -> list[str]:
    block = next(_blocks(path), b"")
    return block.decode(_encoding_of(block, path.name), "replace").removeprefix("\ufeff").splitlines()


def _encoding_of(sample: bytes, name: str) -> str:
    """Of the encodings that can decode it, the strictest: nearly any bytes are valid Windows-1252."""
    wide = sample.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or sample.count(b"\0") > len(sample) / 8
    sample = sample[:_BLOCK] if wide else sample
    readings = charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS, threshold=9, preemptive_behaviour=False)
    possible = {encoding for reading in readings for encoding in reading.could_be_from_charset}
    for encoding in (each for each in (["utf_16"] if wide else _ENCODINGS) if each in possible):
        return encoding
    raise DataError(f"{name} is not UTF-8, UTF-16 with a BOM, or Windows-1252 text. Save it so, or set `encoding`.")


def _blocks(path: Path) -> Iterator[bytes]:
    """Whole lines, about a megabyte at a time."""
    with cast(IO[bytes], LocalFileSystem().open(path, compression="infer")) as stream:
        for number, block in enumerate(iter(lambda: stream.read(_BLOCK), b"")):
            rest = stream.readline(MAX_LINE_BYTES + 1)
            begun = len(block) - 1 - (block.rfind(b"\n") if b"\n" in block else block.rfind(b"\r"))
            if begun + len(rest.rstrip(b"\r\n")) > MAX_LINE_BYTES and b"\r" not in rest[:-2]:
                earlier = sum(each.count(b"\n") for each in itertools.islice(_blocks(path), number))
                line = 1 + earlier + block.count(b"\n")
                raise DataError(f"{path.name}, line {line}: the limit for a line is {MAX_LINE_BYTES:,} bytes.")
            # Where lines end in a bare CR, the read stopped anywhere. A block must not end inside a character.
            for _ in range(_LONGEST_WORD):
                if rest[-1:].isascii() or not (more := stream.read(1)):
                    break
                rest += more
            yield block + rest
