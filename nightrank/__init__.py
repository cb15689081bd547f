"""From an event log to every user's top-N list, each night."""

import importlib
from typing import TYPE_CHECKING, Any

from nightrank.environment import quieten_libraries
from nightrank.errors import ConfigError, DataError, ModelError, NightrankError

if TYPE_CHECKING:
    from nightrank.api import backfill, explain, forget, predict, promote, rollback, run, show, status, validate
    from nightrank.estimators import Classifier, Regressor

__all__ = [
    "Classifier",
    "ConfigError",
    "DataError",
    "ModelError",
    "NightrankError",
    "Regressor",
    "backfill",
    "explain",
    "forget",
    "predict",
    "promote",
    "rollback",
    "run",
    "show",
    "status",
    "validate",
]

quieten_libraries()


def __getattr__(name: str) -> Any:
    """The API is imported on first use, which keeps `import nightrank` quick."""
    if name not in __all__:
        raise AttributeError(f"module 'nightrank' has no attribute '{name}'")
    module = "estimators" if name in ("Classifier", "Regressor") else "api"
    return getattr(importlib.import_module(f"nightrank.{module}"), name)
