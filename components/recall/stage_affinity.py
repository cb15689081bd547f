"""Pair features: whether the user goes for items as popular, and as new, as this one now is."""

from functools import cached_property

import numpy as np

from nightrank.arrays import Array, Floats, Ints, owners_of
from nightrank.components.recall.channel import PairFeatures, Pairs
from nightrank.feature_store.counters import DECAY
from nightrank.feature_store.stages import CLASSES, HORIZON, stages_of

_LAST_TAKES = 200
_PRIOR_TAKES = 3
_NEARNESS = np.exp(-0.5 * (np.subtract.outer(np.arange(CLASSES), np.arange(CLASSES)) / 1.4) ** 2)


class StageAffinity(PairFeatures):
    def features(self, pairs: Pairs) -> dict[str, Floats]:
        """The log of the user's share of positives near the item's stage, over everyone's share."""
        history = self.snapshot.history
        rows, offsets = history.takes.recent(pairs.users, self.snapshot.day, _LAST_TAKES)
        cells, weights = owners_of(offsets) * CLASSES, self._weights(rows)
        features = {}
        for name, (now, usual) in self._stages.items():
            counts = np.bincount(cells + history.take_stages[name][rows], weights, len(pairs.users) * CLASSES)
            shares = counts.reshape(-1, CLASSES) + _PRIOR_TAKES * usual
            shares /= shares.sum(axis=1, keepdims=True)
            lifts = np.log(np.einsum("uc,cd->ud", shares, _NEARNESS) / (usual @ _NEARNESS)).astype(np.float32)
            features[f"affinity_to_{name}"] = lifts.ravel()[pairs.user_rows * CLASSES + now[pairs.items]]
            means = (shares * (np.arange(CLASSES) - usual @ np.arange(CLASSES))).sum(axis=1).astype(np.float32)
            features[f"usual_{name}"] = means[pairs.user_rows]
        return features

    @cached_property
    def _stages(self) -> dict[str, tuple[Ints, Array]]:
        """Each item's class today, and the share of everyone's positives in each class."""
        history, day = self.snapshot.history, self.snapshot.day
        taken = self.snapshot.item_counts.sums["taken"][:, HORIZON]
        today = stages_of(taken / (taken.sum() + 1e-20), day - np.append(history.items.first_day, day))
        rows = np.flatnonzero(history.takes.days < day)
        rows = rows[:: len(rows) // 100_000 + 1]
        counts = {
            name: np.bincount(then[rows], self._weights(rows), CLASSES) + 1
            for name, then in history.take_stages.items()
        }
        return {name: (today[name], each / each.sum()) for name, each in counts.items()}

    def _weights(self, rows: Array) -> Floats:
        ages = self.snapshot.day - 1 - self.snapshot.history.takes.days[rows]
        return DECAY[np.minimum(ages, len(DECAY) - 1), -1]  # type: ignore[no-any-return]
