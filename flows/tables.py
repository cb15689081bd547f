"""What `compare` and `tune` share: reading a user's tables, and finding the models that they name."""

import logging
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from nightrank.components.models.catalog import MODELS
from nightrank.components.table_models import Study
from nightrank.config import Config
from nightrank.config.inputs import ColumnKind
from nightrank.config.schema import ModelSpec
from nightrank.errors import DataError
from nightrank.feature_store.database import connect
from nightrank.feature_store.flat_table import FlatTable, read_tables

_STRAY_LABELS = 0.01

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TableFiles:
    train: Path
    valid: Path | None = None
    test: Path | None = None
    label: str | None = None
    ratings: bool | None = None
    """None: whatever the labels look like."""
    types: Mapping[str, ColumnKind] = field(default_factory=dict)


@dataclass(frozen=True)
class Tables:
    train: FlatTable
    valid: FlatTable | None
    test: FlatTable | None
    ratings: bool

    def study(self, seed: int) -> Study:
        return Study.of(self.train, self.valid, self.ratings, seed)


def named_models(config: Config, names: Sequence[str]) -> list[ModelSpec]:
    """A name from the config has its settings there. No names means the config's models."""
    known = {spec.name: spec for spec in config.models}
    names = [each for name in names for each in (MODELS if name == "all" else [name])]
    return [
        known.get(name) or ModelSpec.model_construct(type=name, name=name) for name in dict.fromkeys(names or known)
    ]


def load_tables(config: Config, files: TableFiles) -> Tables:
    paths = [path.absolute() for path in (files.train, files.valid, files.test) if path]
    # A scratch folder of its own, because a night that starts meanwhile clears the workspace's.
    with tempfile.TemporaryDirectory() as scratch:
        config = config.model_copy(update={"workspace": scratch, "root": Path.cwd()})
        with connect(config) as db:
            tables = read_tables(db, config, paths, files.label, files.types)
    ratings = files.ratings
    if ratings is None:
        labels = tables[0].labels
        ratings = bool(np.mean(~np.isin(labels, (-1, 0, 1))) > _STRAY_LABELS and len(np.unique(labels)) > 2)
        if ratings:
            log.info("The label takes more than two values, so it is predicted as a rating.")
    if not ratings:
        tables = [_as_clicks(table, path) for table, path in zip(tables, paths, strict=True)]
    return Tables(tables[0], tables[1] if files.valid else None, tables[-1] if files.test else None, ratings)


def _as_clicks(table: FlatTable, path: Path) -> FlatTable:
    labels = table.labels
    negative = -1 if np.count_nonzero(labels == -1) > np.count_nonzero(labels == 0) else 0
    for row in np.flatnonzero((labels != 1) & (labels != negative))[:1]:
        raise DataError(
            f"{path.name}, row {row + 1}: the label is {labels[row]:g}, where clicks are 0/1 or -1/1. "
            "To predict a number, add --task rating."
        )
    if np.ptp(labels) == 0:
        raise DataError(f"{path.name}: every label is {labels[0]:g}. Both kinds are needed.")
    return FlatTable(table.features, (labels == 1).astype(np.uint8))
