"""When learned channels are fitted, and the cache of their fits.

A day uses the fit from the last calendar cutoff on or before it, whether that day is being trained
on or ranked for. A fit sees only events before its cutoff, so no score has seen its own label.
"""

import hashlib
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from nightrank.arrays import Array
from nightrank.config import Config
from nightrank.feature_store.history import History
from nightrank.feature_store.snapshot import Snapshot
from nightrank.files import replacing

_VERSION = 1
"""Raise it when a channel's fitting changes, so that older fits are not reused."""

_Fitted = TypeVar("_Fitted")


class FitCalendar:
    def __init__(self, history: History) -> None:
        self.history = history
        self._fits: dict[tuple[str, int], Any] = {}
        self._locks: dict[tuple[str, int], threading.Lock] = defaultdict(threading.Lock)

    def __reduce__(self) -> tuple[type["FitCalendar"], tuple[History]]:
        """Another process starts with none in memory, and finds the fits in the cache."""
        return FitCalendar, (self.history,)

    def cutoff(self, day: int) -> int:
        """Long windows are few, so their fits can be fresher for the same work."""
        config = self.history.config
        window = 1 if config.labelled else config.ranking.horizon_days
        return day - day % (config.recall.refit_days or max(1, 7 // window))

    def fit_for(self, name: str, day: int, fit: Callable[[Snapshot], _Fitted]) -> _Fitted:
        """Call `fit` once for each cutoff, with the snapshot of that day."""
        key = name, self.cutoff(day)
        with self._locks[key]:
            if key not in self._fits:
                self._fits[key] = fit(Snapshot(self.history, key[1]))
            return self._fits[key]  # type: ignore[no-any-return]

    def cached(
        self, name: str, cutoff: int, inputs: Sequence[Array], compute: Callable[[], Sequence[Array]]
    ) -> Sequence[Array]:
        """What `compute` gave on an earlier night, if its inputs were the same."""
        config = self.history.config
        digest = hashlib.sha256(f"{_VERSION}:{config.seed}:{[each.shape for each in inputs]}".encode())
        for array in inputs:
            digest.update(np.ascontiguousarray(array).data)
        folder = config.workspace_path / "recall"
        path = folder / f"{name}-{cutoff}-{digest.hexdigest()[:24]}.npz"
        if path.exists():
            with np.load(path, allow_pickle=False) as stored:
                return list(stored.values())
        arrays = compute()
        for outdated in set(folder.glob(f"{name}-{cutoff}-*.npz")) - {path}:
            outdated.unlink(missing_ok=True)
        with replacing(path) as draft, draft.open("wb") as stream:
            np.savez(stream, *arrays, allow_pickle=False)
        return arrays


def forget_fits(config: Config, before: int) -> int:
    """Remove the cached fits whose cutoff is before a day, and count them."""
    fits = (config.workspace_path / "recall").glob("*.npz")
    old = [path for path in fits if int(path.name.partition("-")[2].rpartition("-")[0]) < before]
    for path in old:
        path.unlink()
    return len(old)
