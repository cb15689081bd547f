"""Paired bootstraps over users, whose rows are not independent of one another."""

from collections.abc import Iterator

import numpy as np

from nightrank.arrays import Array
from nightrank.components.metrics.prediction import RankedRows

_REPEATS = 400
_MAX_CLUSTERS = 4096
"""With more users than this, whole groups of them are drawn, which is as valid and much quicker."""


def mean_resampled(values: Array, users: Array, seed: int) -> Array:
    """The mean of the values in each resample."""
    clusters = _clusters(users)
    sums, counts = np.bincount(clusters, values), np.bincount(clusters)
    return np.array([(draw * sums).sum() / (draw * counts).sum() for draw in _draws(len(sums), seed)])


def auc_gain_resampled(scores: Array, rival_scores: Array, labels: Array, users: Array, seed: int) -> Array:
    clusters = _clusters(users)
    own, rival = RankedRows(scores, labels), RankedRows(rival_scores, labels)
    weights = (draw[clusters] for draw in _draws(clusters.max() + 1, seed))
    return np.array([own.auc(each) - rival.auc(each) for each in weights])


def _clusters(users: Array) -> Array:
    return np.unique(users, return_inverse=True)[1] % _MAX_CLUSTERS


def _draws(clusters: int, seed: int) -> Iterator[Array]:
    rng = np.random.default_rng(seed)
    return (np.bincount(rng.integers(clusters, size=clusters), minlength=clusters) for _ in range(_REPEATS))
