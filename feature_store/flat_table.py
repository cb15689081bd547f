"""Reading flat tables, with a label and features but no users or times, and typing their columns."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa

from nightrank.arrays import Array
from nightrank.config import Config
from nightrank.config.inputs import ColumnKind, FileFormat, SideTable
from nightrank.errors import ConfigError, DataError, did_you_mean, printable
from nightrank.feature_store.attributes import type_attributes, typed_sql
from nightrank.feature_store.casts import as_label, as_text
from nightrank.feature_store.database import Database, column_types, identifier
from nightrank.feature_store.delimited import column_key
from nightrank.feature_store.frame import Frame, coded
from nightrank.feature_store.libsvm import is_libsvm, read_libsvm
from nightrank.feature_store.side_tables import LoadedTable
from nightrank.feature_store.sources import is_delimited, open_source, reading
from nightrank.feature_store.text_files import first_lines

Kind = ColumnKind | Literal["code"]
"""A code is a whole number that may be an id or a quantity. It is used as both."""

_LABEL_NAMES = ("label", "click", "clicked", "is_click", "target", "y", "rating")
_CRITEO: dict[str, ColumnKind] = {f"i{n}": "number" for n in range(1, 14)}
_CRITEO |= {f"c{n}": "category" for n in range(1, 27)}
_FEW_VALUES = 16
"""A number with no more values than this has a slot for each already."""
_ROWS_A_CODE = 3

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FlatTable:
    features: Frame
    labels: Array

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: Array) -> "FlatTable":
        return FlatTable(self.features.take(rows), self.labels[rows])


def read_tables(
    db: Database, config: Config, paths: Sequence[Path], label: str | None, given: Mapping[str, ColumnKind]
) -> list[FlatTable]:
    """Files of the same form. The first settles what kind of feature each column is."""
    for path in (path for path in paths if not path.is_file()):
        raise DataError(f"There is no file {path}.")
    form = _form_of(paths[0])
    if form is None:
        return [FlatTable(*each) for each in read_libsvm(paths, config.workspace_path / "scratch")]

    needed = dict.fromkeys(given, "--types") | ({label: "--label"} if label else {})
    given = (_CRITEO if form.columns else {}) | dict(given)
    table = _load(db, config, paths[0], form, needed, "flat0")
    label = column_key(label) if label else _label_of(table, paths[0])
    others = [
        _load(db, config, path, form, {label: f"as in {paths[0].name}"}, f"flat{at}")
        for at, path in enumerate(paths[1:], 1)
    ]
    tables = _spelled_alike(db, [table, *others], given)
    kinds = kinds_of(db, replace(tables[0], id_column=label), given)
    if not kinds:
        raise DataError(f'{paths[0].name} has no column to learn from beside "{label}".')
    for kind in dict.fromkeys(kinds.values()):
        names = printable(", ".join(name for name in kinds if kinds[name] == kind))
        log.info("Read as %s: %s", "both number and category" if kind == "code" else kind, names[:500])
    for other, path in zip(others, paths[1:], strict=True):
        for name in (name for name in kinds if name not in other.types):
            raise DataError(
                f'The column "{name}" of {paths[0].name} is not in {path.name}.{did_you_mean(name, other.types)}'
            )
    return [
        FlatTable(frame_of(db, table, kinds), _labels(db, table, label, path))
        for table, path in zip(tables, paths, strict=True)
    ]


def _spelled_alike(db: Database, tables: list[LoadedTable], given: Mapping[str, ColumnKind]) -> list[LoadedTable]:
    """The files' text is judged together, so that they are read with one date order and one decimal mark."""
    texts = {
        name: kind for name, kind in tables[0].types.items() if all(each.types.get(name) == kind for each in tables)
    }
    columns = "".join(f"{identifier(name)}, " for name in texts)
    selects = (f"SELECT {columns} 0 FROM {each.name}" for each in tables)
    db.execute(f"CREATE OR REPLACE VIEW flat AS {' UNION ALL '.join(selects)}")
    together = LoadedTable("flat", SideTable(types=dict(given)), "", texts, any(each.decimal_comma for each in tables))
    together.check_cells(db)
    spellings = together.spellings(db)
    return [each.respelled(db, f"{each.name}_plain", spellings) for each in tables]


def table_named(db: Database, name: str) -> LoadedTable:
    return LoadedTable(name, SideTable(), "", column_types(db, name))


def kinds_of(db: Database, table: LoadedTable, given: Mapping[str, ColumnKind]) -> dict[str, Kind]:
    """The columns that are features. The table's id column is not."""
    given = {column_key(name): kind for name, kind in given.items()}
    attributes = type_attributes(db, replace(table, settings=SideTable(types=given)))
    kinds: dict[str, Kind] = {attribute.name: attribute.kind for attribute in attributes}
    if unused := sorted(table.types.keys() - kinds.keys() - given.keys() - {table.id_column}):
        log.info("Left out, as empty or different in nearly every row: %s", printable(", ".join(unused)))
    for each in attributes:
        if each.kind == "number" and each.name not in given:
            [(whole, distinct, rows)] = db.execute(f"""
                SELECT bool_and(value = trunc(value)), count(DISTINCT value), count(value)
                FROM (SELECT {each.sql} AS value FROM {table.name})
            """).fetchall()
            if whole and _FEW_VALUES < distinct <= rows / _ROWS_A_CODE:
                kinds[each.name] = "code"
    return kinds


def frame_of(db: Database, table: LoadedTable, kinds: Mapping[str, Kind]) -> Frame:
    selected = {}
    for name, kind in kinds.items():
        if kind == "code":
            selected[name] = as_text(f"try_cast({identifier(name)} AS DECIMAL(38, 0))", "DECIMAL")
            selected[f"{name} as a number"] = typed_sql(table, name, "number")
        else:
            selected[name] = typed_sql(table, name, kind)
    rows = db.sql(f"SELECT {', '.join(selected.values())} FROM {table.name}").to_arrow_table()
    columns = {
        name: column.to_numpy() if pa.types.is_floating(column.type) else coded(column)
        for name, column in zip(selected, rows.columns, strict=True)
    }
    return Frame.of(len(rows), columns)


def _form_of(path: Path) -> FileFormat | None:
    """Told from the first line: None for libsvm's pairs, Criteo's 40 fields, or else a header."""
    if not is_delimited(path):
        return FileFormat()
    with reading(path.name):
        first = next((line for line in first_lines(path) if line.strip() and line[0] != "#"), "")
    if is_libsvm(first):
        return None
    if first.count("\t") == len(_CRITEO) and re.match(r"-?[01]\t", first):
        return FileFormat(columns=["label", *_CRITEO])
    return FileFormat()


def _load(
    db: Database, config: Config, path: Path, form: FileFormat, needed: Mapping[str, str], name: str
) -> LoadedTable:
    with open_source(db, config, path, form, needed) as source:
        if source:
            source.load_whole(db, name)
    if not source or db.execute(f"SELECT count(*) FROM {name}").fetchall() == [(0,)]:
        raise DataError(f"{path.name} has no rows.")
    return replace(table_named(db, name), decimal_comma=source.decimal_comma)


def _label_of(table: LoadedTable, path: Path) -> str:
    found = [name for name in _LABEL_NAMES if name in table.types]
    if len(found) != 1 and "label" not in found:
        raise ConfigError(f"Name the label of {path.name} with --label. It has: {', '.join(table.types)[:500]}.")
    log.info('The label is "%s".', found[0])
    return found[0]


def _labels(db: Database, table: LoadedTable, label: str, path: Path) -> Array:
    text = as_label(identifier(label))
    rows = db.sql(f"SELECT {text} AS text, try_cast({text} AS DOUBLE) AS number FROM {table.name}").to_arrow_table()
    labels: Array = rows["number"].to_numpy()
    for row in np.flatnonzero(~np.isfinite(labels))[:1]:
        value = rows["text"][row].as_py() or ""
        raise DataError(f'{path.name}, row {row + 1}: {label} is "{value}", which is neither a yes, a no nor a number.')
    return labels
