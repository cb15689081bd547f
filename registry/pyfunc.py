"""What `mlflow.pyfunc.load_model` calls. Registered models name this module, so it must keep its name."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from nightrank.arrays import Array
from nightrank.components.feature_rows import from_data_frame
from nightrank.components.model import Model


@dataclass(frozen=True)
class FeatureRowModel:
    model: Model

    def predict(self, rows: Any, params: dict[str, Any] | None = None) -> Array:
        """The probability of each row of a DataFrame of features."""
        logits = self.model.logits(from_data_frame(pd.DataFrame(rows), self.model.encoder))
        return expit(logits.astype(np.float64))  # type: ignore[no-any-return]


def _load_pyfunc(path: str) -> FeatureRowModel:
    return FeatureRowModel(Model.load(Path(path)))
