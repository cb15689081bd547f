"""Writing metrics, params and tags to a run, within what MLflow accepts."""

import math
import re
import time
from collections.abc import Mapping

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag

MAX_TEXT = 5000
"""Characters. MLflow's stores take this many in a param, in a tag and in a version's description."""


def log_entries(
    client: MlflowClient,
    run_id: str,
    metrics: Mapping[str, float] = {},
    params: Mapping[str, object] = {},
    tags: Mapping[str, str] = {},
) -> None:
    """A metric that is not finite is left out."""
    client.log_batch(
        run_id,
        [Metric(_key(name), value, now(), 0) for name, value in metrics.items() if math.isfinite(value)],
        [Param(_key(name), str(value)[:MAX_TEXT]) for name, value in params.items()],
        [RunTag(_key(name), value[:MAX_TEXT]) for name, value in tags.items()],
    )


def now() -> int:
    """In milliseconds."""
    return int(time.time() * 1000)


def _key(name: str) -> str:
    """A model's name may hold combining marks, as Hindi and Thai words do. A key may not, so they go by number."""
    return re.sub(r"[^\w ./-]", lambda found: f"_{ord(found[0]):x}", name)
