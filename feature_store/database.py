"""The DuckDB connection, and the only two ways in which a user's text enters SQL."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

from nightrank.config import Config

Database = duckdb.DuckDBPyConnection


@contextmanager
def connect(config: Config) -> Iterator[Database]:
    scratch = config.workspace_path / "scratch"
    scratch.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=scratch) as spill:
        settings: dict[str, str | bool | int | float | list[str]] = {
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": spill,
            "threads": config.threads,
        }
        if config.memory_limit:
            # The other half is for the coded history, which is read out of DuckDB while its tables stand.
            number, unit = re.split(r" ?(?=[KMGT])", config.memory_limit)
            settings["memory_limit"] = f"{float(number) / 2:f}{unit}"
        with duckdb.connect(config=settings) as db:
            db.execute(f"SET GLOBAL TimeZone = {literal(config.timezone)}")
            db.execute("SET enable_progress_bar = false")
            yield db


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: object) -> str:
    """For the places that take no bound value: views, COPY and SET."""
    return "'" + str(text).replace("'", "''") + "'"


def column_types(db: Database, relation: str) -> dict[str, str]:
    return {row[0]: row[1] for row in db.execute(f"DESCRIBE SELECT * FROM {relation}").fetchall()}


def first_line(error: Exception) -> str:
    """DuckDB's message without the SQL that it quotes."""
    return str(error).strip().splitlines()[0]
