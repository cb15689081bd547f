"""The users who must never come back. Only a salted hash of each id is kept."""

import hashlib
import re
import secrets
import tempfile
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
from pydantic import BaseModel, Field

from nightrank.config import Config
from nightrank.errors import DataError
from nightrank.feature_store.database import Database, literal
from nightrank.feature_store.sources import is_delimited, reading
from nightrank.feature_store.text_files import as_utf8
from nightrank.files import write_text


class Forgotten(BaseModel):
    salt: str = Field(default_factory=lambda: secrets.token_hex(16))
    hashes: set[str] = set()
    erased: bool = True
    """False from the moment that ids are added until no stored file holds them."""

    @classmethod
    def load(cls, config: Config) -> "Forgotten":
        return cls.model_validate_json(_path(config).read_bytes()) if _path(config).exists() else cls()

    def save(self, config: Config) -> None:
        write_text(_path(config), self.model_dump_json())

    def add(self, ids: Iterable[str]) -> None:
        self.hashes |= set(map(self._hash, ids))
        self.erased = False

    def holds(self, user: str) -> bool:
        return self._hash(user) in self.hashes

    def _hash(self, user: str) -> str:
        return hashlib.sha256(f"{self.salt}{user}".encode()).hexdigest()


def is_forgotten(db: Database, config: Config, column: str) -> str:
    """An SQL condition on a column of ids."""
    forgotten = Forgotten.load(config)
    if not forgotten.hashes:
        return "false"
    db.register("forgotten", pa.table({"hash": list(forgotten.hashes)}))
    return f"coalesce(sha256({literal(forgotten.salt)} || {column}::VARCHAR) IN (SELECT hash FROM forgotten), false)"


def _path(config: Config) -> Path:
    return config.workspace_path / "forgotten.json"


def read_ids(path: Path) -> set[str]:
    """One id a line. A table is refused: its rows would match no user, and nobody would be erased."""
    table = DataError(f"{path} is a table. Give one id a line, in double quotes if it holds a comma or a semicolon.")
    if not is_delimited(path):
        raise table
    with reading(str(path)), tempfile.TemporaryDirectory() as scratch:
        text = as_utf8(path, None, Path(scratch)).read_text(encoding="utf-8-sig")
    lines = [line for line in (line.strip(" \t,;") for line in text.split("\n")) if line]
    quoted = [re.fullmatch(r'"((?:[^"]|"")*)"', line) for line in lines]
    rows = [line for line, whole in zip(lines, quoted, strict=True) if not whole and re.search(r"[,;\t]", line)]
    if len(rows) > len(lines) / 2:
        raise table
    ids = (whole[1].replace('""', '"') if whole else line for line, whole in zip(lines, quoted, strict=True))
    return {each.strip() for each in ids} - {""}
