"""The one reader of users' files. Text is read as text; callers cast on purpose."""

import csv
import glob
import lzma
import os
import tempfile
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

import duckdb

from nightrank.config import Config
from nightrank.config.inputs import FileFormat
from nightrank.config.limits import MAX_COLUMNS, MAX_LINE_BYTES
from nightrank.errors import DataError, did_you_mean
from nightrank.feature_store.database import Database, column_types, first_line, identifier, literal
from nightrank.feature_store.delimited import Layout, column_key, physical_lines, read_layout
from nightrank.feature_store.expressions import Expression
from nightrank.feature_store.spellings import require_clear_points
from nightrank.feature_store.stray_rows import drop_stray_rows
from nightrank.feature_store.text_files import as_utf8
from nightrank.files import Location, locate

_PARQUET = {".parquet", ".pq", ".parq"}
_JSON = {".jsonl", ".ndjson", ".json"}
_DATA = _PARQUET | _JSON | {".csv", ".tsv", ".txt", ".dat"}
_WORKBOOKS = {".xls", ".xlsx", ".ods"}
_PASSED_OVER = ("/.", "/_temporary/")
"""Hidden folders, and the one where Spark and Hadoop keep unfinished files. They are read only if a path names them."""
_UNREADABLE = (
    csv.Error,
    lzma.LZMAError,
    duckdb.InvalidInputException,
    duckdb.ConversionException,
    EOFError,
    UnicodeError,
    zipfile.BadZipFile,
    zlib.error,
)


@dataclass(frozen=True)
class SetAside:
    line: int
    """In Parquet and JSON Lines, the number of the row."""
    reason: str


@dataclass(frozen=True)
class SourceFile:
    name: str
    relation: str
    """SQL for the rows, in file order, under their column keys."""
    types: dict[str, str]
    spellings: dict[str, str]
    """Each column key's name as the file writes it."""
    layout: Layout | None
    decimal: str | None

    @property
    def decimal_comma(self) -> bool:
        """Spreadsheets separate with semicolons exactly where the comma is the decimal mark."""
        return self.decimal == "," if self.decimal else self.layout is not None and self.layout.delimiter == ";"

    def sql_of(self, db: Database, expression: Expression, condition: bool = False) -> str:
        if self.decimal_comma and not self.decimal:
            for column in expression.read_as("DOUBLE", condition):
                place = f'{self.name}, column "{column}"'
                require_clear_points(db, self.relation, identifier(column_key(column)), place)
        return expression.to_sql(db, self.relation, self.types, condition, self.decimal_comma, bool(self.decimal))

    def set_aside(self, db: Database, faulty_rows: Mapping[int, str]) -> list[SetAside]:
        """Once the rows are read: the lines that did not split into fields, and the caller's faulty rows."""
        if self.layout is None:
            return [SetAside(row + 1, reason) for row, reason in sorted(faulty_rows.items())]
        records = db.execute("""
            SELECT
                line,
                min(error_message),
                bool_and(trim(csv_line) = ''),
                bool_or(error_type IN ('UNQUOTED VALUE', 'LINE SIZE OVER MAXIMUM')) AS misquoted
            FROM reject_errors GROUP BY line
        """).fetchall()
        if not records and not faulty_rows:
            return []
        broken = {line: misquoted for line, _, _, misquoted in records}
        broken_at, row_at = physical_lines(self.layout, broken, faulty_rows, self.name)
        found = [SetAside(broken_at.get(line, line), reason) for line, reason, blank, _ in records if not blank]
        found += [SetAside(row_at.get(row, row + 1), reason) for row, reason in faulty_rows.items()]
        return sorted(found, key=lambda row: row.line)

    def load_whole(self, db: Database, table: str, selected: str = "*") -> None:
        """For the files in which no row may be lost. Blank rows, a repeated header, units and totals are no rows."""
        cells = [f"trim({identifier(key)}::VARCHAR)" for key in self.types]
        wanted = "coalesce(" + ", ".join(f"nullif({cell}, '')" for cell in cells) + ") IS NOT NULL"
        if self.layout and len(cells) > 1:
            names = zip(cells[:2], self.spellings.values(), strict=False)
            header = " AND ".join(
                f"ltrim({cell}, chr(65279)) = {literal(name.strip().replace(chr(0), ''))}" for cell, name in names
            )
            wanted = f"({wanted}) AND ({header}) IS NOT TRUE"
        db.execute(f"CREATE OR REPLACE TEMP TABLE {table} AS SELECT {selected} FROM {self.relation} WHERE {wanted}")
        for row in self.set_aside(db, {}):
            raise DataError(f"{self.name}, line {row.line}: {row.reason}")
        if self.layout:
            drop_stray_rows(db, table, list(self.types), self.decimal_comma, self.name)


def find_files(config: Config, pattern: str, setting: str, required: bool = True) -> list[Location]:
    """The files that a path, folder or glob names, leaving out hidden ones and nightrank's own."""
    given = locate(config.root, pattern)
    if given.is_file():
        return [given]
    folder = given.is_dir()
    found: list[Location]
    if not isinstance(given, Path):
        keys = given.fs.find(given.path) if folder else given.fs.glob(given.path)
        # Joined to the bucket, not parsed with it: in an address, "::" chains file systems.
        split = (key.partition("/") for key in keys)
        found = [locate(config.root, f"{given.protocol}://{bucket}/") / name for bucket, _, name in split]
    else:
        root, wanted = (given, "**/*") if folder else (config.root, str(Path(pattern).expanduser()))
        found = [root / name for name in glob.glob(wanted, root_dir=root, recursive=True)]  # noqa: PTH207
    own = tuple(f"{place}{os.sep}" for place in (config.workspace_path, config.output_path))
    files = [
        path
        for path in found
        if (not folder or _DATA & set(_suffixes(path)))
        and not path.name.startswith(("_", "."))
        and all(path.as_posix().count(start) <= given.as_posix().count(start) for start in _PASSED_OVER)
        and not str(path).startswith(own)
        and path.is_file()
    ]
    if required and not files:
        raise DataError(f"{setting}: there is no data file at {given}.")
    return sorted(files, key=str)


def display_name(config: Config, path: Location) -> str:
    inside = isinstance(path, Path) and path.is_relative_to(config.root)
    return Path(str(path)).relative_to(config.root).as_posix() if inside else str(path)


@contextmanager
def open_source(
    db: Database, config: Config, path: Location, form: FileFormat, needed: Mapping[str, str]
) -> Iterator[SourceFile | None]:
    """Open a file that must hold the `needed` columns, each mapped to the setting that names it.

    Yields None for an empty file. A fault met while the caller reads it is reported as the file's.
    """
    name = display_name(config, path)
    db.execute("DROP TABLE IF EXISTS reject_errors; DROP TABLE IF EXISTS reject_scans")
    with _fetched(config, path) as (local, scratch):
        with reading(name):
            source = _open(db, local, name, form, needed, scratch)
        for column, setting in needed.items():
            if source and column_key(column) not in source.types:
                names = source.spellings.values()
                raise DataError(
                    f'{setting}: column "{column}" is not in {name}. '
                    f"It has: {', '.join(names)[:500]}.{did_you_mean(column, names)}"
                )
        try:
            yield source
        except (*_UNREADABLE, duckdb.IOException) as error:
            if "No space left" in str(error):
                raise
            raise DataError(f"{name} cannot be read: {first_line(error)}") from error


def is_delimited(path: Location) -> bool:
    return not (_PARQUET | _JSON | _WORKBOOKS) & set(_suffixes(path))


def first_record(config: Config, path: Location, form: FileFormat) -> list[str]:
    """What would be taken for the header of a delimited file, though it may be a row."""
    if not is_delimited(path):
        return []
    with _fetched(config, path) as (local, scratch), reading(display_name(config, path)):
        layout = read_layout(local, form, [], scratch)
    return [name.strip() for name in layout.names] if layout else []


@contextmanager
def _fetched(config: Config, path: Location) -> Iterator[tuple[Path, Path]]:
    """The file on this machine, and a scratch folder."""
    with tempfile.TemporaryDirectory(dir=config.workspace_path / "scratch") as scratch:
        local = path if isinstance(path, Path) else Path(scratch, "fetched", path.name)
        if not isinstance(path, Path):
            local.parent.mkdir()
            with reading(str(path)):
                path.fs.get_file(path.path, str(local))
        yield local, Path(scratch)


@contextmanager
def reading(name: str) -> Iterator[None]:
    try:
        yield
    except (*_UNREADABLE, OSError, duckdb.Error) as error:
        raise DataError(f"{name} cannot be read: {first_line(error)}") from error


def _open(
    db: Database, path: Path, name: str, form: FileFormat, needed: Mapping[str, str], scratch: Path
) -> SourceFile | None:
    layout = None
    suffixes = set(_suffixes(path))
    if suffixes & _WORKBOOKS:
        raise DataError(f"{name} is a workbook. Save its sheet as CSV.")
    if suffixes & _PARQUET:
        scan = f"read_parquet({_exact(path)}, hive_partitioning = false)"
        fields = {column: identifier(column) for column in column_types(db, scan)}.items()
    elif suffixes & _JSON:
        scan = f"read_json_objects({_exact(as_utf8(path, form.encoding, scratch))}, hive_partitioning = false)"
        keys = db.execute(
            f"SELECT DISTINCT unnest(json_keys(json)) FROM {scan} ORDER BY 1 LIMIT {MAX_COLUMNS + 1}"
        ).fetchall()
        if not keys:
            return None
        fields = {key: f"json ->> {literal(_json_pointer(key))}" for (key,) in keys}.items()
    else:
        layout = read_layout(path, form, [column_key(column) for column in needed], scratch)
        if layout is None:
            return None
        scan = _csv_scan(layout)
        fields = [(column, f"field{at}") for at, column in enumerate(layout.names) if column.strip()]  # type: ignore[assignment]

    if len(layout.names if layout else fields) > MAX_COLUMNS:
        raise DataError(f"{name} has more than {MAX_COLUMNS:,} columns, which is the limit.")
    if not fields:
        return None
    columns: dict[str, str] = {}
    spellings: dict[str, str] = {}
    for column, sql in fields:
        key = column_key(column)
        if key in columns:
            raise DataError(f'{name} has two columns named "{column}". Rename one.')
        columns[key], spellings[key] = sql, column
    for column, _, value in (part.partition("=") for part in Path(name).parent.parts if "=" in part):
        known = value != "__HIVE_DEFAULT_PARTITION__"
        columns.setdefault(column_key(column), literal(unquote(value)) if known else "NULL::VARCHAR")
        spellings.setdefault(column_key(column), column)
    selected = ", ".join(f"{sql} AS {identifier(key)}" for key, sql in columns.items())
    relation = f"(SELECT {selected} FROM {scan})"
    return SourceFile(name, relation, column_types(db, relation), spellings, layout, form.decimal)


def _csv_scan(layout: Layout) -> str:
    columns = ", ".join(f"field{at}: 'VARCHAR'" for at in range(len(layout.names)))
    return f"""read_csv(
        {_exact(layout.path)}, auto_detect = false, columns = {{{columns}}}, header = false,
        skip = {layout.skip}, delim = {literal(layout.delimiter)}, quote = '"', escape = '"',
        max_line_size = {MAX_LINE_BYTES}, store_rejects = true, hive_partitioning = false)"""


def _exact(path: Path) -> str:
    """DuckDB takes every path for a glob."""
    return literal(glob.escape(str(path)))


def _json_pointer(key: str) -> str:
    return "/" + key.replace("~", "~0").replace("/", "~1")


def _suffixes(path: Location) -> list[str]:
    return [suffix.lower() for suffix in path.suffixes[-2:]]
