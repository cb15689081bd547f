"""Every model as a scikit-learn estimator over DataFrames."""

# ruff: noqa: N803

import json
import os
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar, Self

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted, column_or_1d

from nightrank.arrays import Array
from nightrank.components.model import Model
from nightrank.components.models.blend import Blend
from nightrank.components.models.catalog import build_models
from nightrank.components.models.learner import Learner
from nightrank.components.table_models import Study, table_scores
from nightrank.config.inputs import ColumnKind, SideTable
from nightrank.config.loading import parse_settings
from nightrank.config.schema import DEFAULT_MODELS, ModelSpec
from nightrank.environment import available_cores
from nightrank.errors import ConfigError, DataError, ModelError
from nightrank.feature_store.database import Database
from nightrank.feature_store.delimited import column_key
from nightrank.feature_store.flat_table import FlatTable, Kind, frame_of, kinds_of, table_named
from nightrank.feature_store.frame import Frame
from nightrank.feature_store.side_tables import LoadedTable


class _Estimator(BaseEstimator, ABC):  # type: ignore[misc]
    _ratings: ClassVar[bool]

    def __init__(
        self,
        model: str = "fm",
        *,
        types: Mapping[str, ColumnKind] | None = None,
        min_count: int = 2,
        search: bool = True,
        random_state: int = 0,
        n_jobs: int | None = None,
        **settings: Any,
    ) -> None:
        """`settings` are the model's own, as in a config.

        `types` overrides the kind of feature that a column is. Values in fewer than `min_count` rows share
        a slot with unseen ones. With `search`, a few rates and penalties are tried on the validation rows.
        """
        self.model, self.types, self.min_count = model, types, min_count
        self.search, self.random_state, self.n_jobs = search, random_state, n_jobs
        self._settings = settings

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return dict(super().get_params(deep)) | self._settings

    def set_params(self, **params: Any) -> Self:
        own = super().get_params().keys()
        for name in params.keys() & own:
            setattr(self, name, params[name])
        self._settings = self._settings | {name: value for name, value in params.items() if name not in own}
        return self

    def fit(self, X: Any, y: Any, eval_set: tuple[Any, Any] | None = None) -> Self:
        """Stops and calibrates on `eval_set`; without one, on a tenth of the rows, and then refits on all."""
        models, rows = self._models(), pd.DataFrame(X)
        self.kinds_ = self._kinds(rows)
        self.n_features_in_ = rows.shape[1]
        valid = self._table(*eval_set) if eval_set else None
        study = Study.of(self._table(rows, y), valid, self._ratings, self.random_state or 0, self.min_count)
        threads = self.n_jobs if self.n_jobs and self.n_jobs > 0 else available_cores()
        fits = [
            study.fit(name, each, threads, self.search) for name, each in models.items() if isinstance(each, Learner)
        ]
        wanted = models[self.model]
        fit = study.blend(self.model, wanted, fits) if isinstance(wanted, Blend) else fits[0]
        self.model_ = fit.model
        self.settings_ = {member.name: member.learner.model_dump(mode="json") for member in fit.members}
        return self

    def save(self, folder: str | os.PathLike[str]) -> None:
        """As JSON and plain arrays in a folder."""
        check_is_fitted(self, "model_")
        self.model_.save(Path(folder))
        fitted = {name: value for name, value in vars(self).items() if name.endswith("_") and name != "model_"}
        description = {"class": type(self).__name__, "params": self.get_params(), "fitted": fitted}
        text = json.dumps(description, indent=2, default=lambda array: array.tolist())
        Path(folder, "estimator.json").write_text(text, encoding="utf-8")

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        try:
            description, model = json.loads(Path(folder, "estimator.json").read_bytes()), Model.load(Path(folder))
        except (OSError, ValueError, zipfile.BadZipFile) as error:
            raise ModelError(f"{folder} does not hold a saved estimator: {error}") from error
        if description["class"] != cls.__name__:
            raise ModelError(f"{folder} holds a {description['class']}, not a {cls.__name__}.")
        loaded = cls(**description["params"])
        for name, value in description["fitted"].items():
            setattr(loaded, name, np.array(value) if isinstance(value, list) else value)
        loaded.model_ = model
        return loaded

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    @abstractmethod
    def _coded_labels(self, labels: Array) -> Array: ...

    def _models(self) -> dict[str, Learner | Blend]:
        """A blend chooses among the default models."""
        others = [name for name in DEFAULT_MODELS if name != "blend"] if self.model == "blend" else []
        specs = [ModelSpec(type=name, name=name) for name in others]
        models = build_models([*specs, ModelSpec.model_construct(type=self.model, name=self.model, **self._settings)])
        unfit = [name for name, each in models.items() if isinstance(each, Learner) and not each.predicts_ratings]
        if self._ratings and self.model in unfit:
            raise ConfigError(f"{self.model} models a probability, so it cannot predict ratings.")
        return {name: each for name, each in models.items() if not (self._ratings and name in unfit)}

    def _kinds(self, rows: pd.DataFrame) -> dict[str, Kind]:
        """A column's dtype counts: text that spells numbers, and any pandas category, is a category."""
        given = dict(parse_settings(SideTable, {"types": self.types or {}}).types)
        for name in sorted(set(map(column_key, given)) - {column_key(str(name)) for name in rows}):
            raise ConfigError(f'types: there is no column "{name}".')
        categories: dict[str, ColumnKind] = {str(name): "category" for name in rows.select_dtypes("category")}
        with _in_duckdb(rows) as (db, table):
            kinds = kinds_of(db, table, categories | given)
        for name in kinds.keys() - set(map(column_key, given)):
            if table.types[name] == "VARCHAR" and kinds[name] in ("number", "code"):
                kinds[name] = "category"
        if not kinds:
            raise DataError("X has no column to learn from.")
        return kinds

    def _features(self, rows: Any) -> Frame:
        with _in_duckdb(pd.DataFrame(rows)) as (db, table):
            if missing := sorted(self.kinds_.keys() - table.types.keys()):
                raise DataError(f"X lacks columns that the model was fitted on: {', '.join(missing)}.")
            return frame_of(db, table, self.kinds_)

    def _table(self, rows: Any, labels: Any) -> FlatTable:
        table = FlatTable(self._features(rows), self._coded_labels(column_or_1d(labels)))
        if len(table.features) != len(table.labels):
            raise DataError(f"X has {len(table.features)} rows and y has {len(table.labels)}.")
        return table

    def _scores(self, rows: Any) -> Array:
        check_is_fitted(self)
        return table_scores(self.model_, self._features(rows)).astype(np.float64)


class Classifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    """Predicts the probability of the second of two labels, as in `Classifier("fm", dim=16).fit(rows, clicked)`."""

    _ratings = False

    def decision_function(self, X: Any) -> Array:
        return self._scores(X)

    def predict_proba(self, X: Any) -> Array:
        return np.asarray(expit(self._scores(X)[:, None] * [-1, 1]))

    def predict(self, X: Any) -> Array:
        chosen = (self._scores(X) > 0).astype(int)
        return np.asarray(self.classes_[chosen])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: Any, y: Any, eval_set: tuple[Any, Any] | None = None) -> Self:
        labels = column_or_1d(y)
        if pd.isna(labels).any():
            raise DataError("y has missing values.")
        self.classes_ = np.unique(labels)
        if len(self.classes_) != 2:
            raise DataError(f"y must take two values, and it takes {len(self.classes_)}. For a number, use Regressor.")
        return super().fit(X, y, eval_set)

    def _coded_labels(self, labels: Array) -> Array:
        if set(labels.tolist()) != set(self.classes_.tolist()):
            raise DataError("The labels of eval_set must take the same two values as y.")
        return np.asarray(labels == self.classes_[1], np.uint8)


class Regressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """Predicts a number, such as a rating, under squared loss."""

    _ratings = True

    def predict(self, X: Any) -> Array:
        return self._scores(X)

    def _coded_labels(self, labels: Array) -> Array:
        numbers = np.asarray(pd.to_numeric(labels, errors="coerce"), np.float64)
        if not np.isfinite(numbers).all():
            raise DataError("y must hold finite numbers only.")
        return numbers


@contextmanager
def _in_duckdb(rows: pd.DataFrame) -> Iterator[tuple[Database, LoadedTable]]:
    """So that a DataFrame is typed by the same rules as a file."""
    names = [column_key(str(name)) for name in rows]
    if not names or len(set(names)) < len(names):
        raise DataError("X needs columns, and their names must differ by more than letter case.")
    try:
        table = pa.Table.from_pandas(rows.set_axis(names, axis=1), preserve_index=False)
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise DataError(f"X has a column of mixed types: {error.args[-1]}") from error
    with duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False}) as db:
        db.execute("SET GLOBAL TimeZone = 'UTC'")
        db.register("features", table)
        yield db, table_named(db, "features")
