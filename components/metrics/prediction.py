"""How good predicted probabilities are. Predictions come as logits, and labels as 0 or 1."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from nightrank.arrays import Array


@dataclass(frozen=True)
class Quality:
    ne: float
    """Log loss over that of the rows' own base rate. Lower is better; no constant scores below 1."""
    auc: float
    calibration: float
    """Mean prediction over the observed rate."""
    log_loss: float
    ece: float
    gauc: float


def measure(logits: Array, labels: Array, users: Array, match_rate: bool = False) -> Quality:
    """With `match_rate`, losses are taken after moving the intercept to the labels' rate."""
    probabilities = expit(logits.astype(np.float64))
    loss = float(log_losses(rate_matched(logits, labels) if match_rate else logits, labels).mean())
    return Quality(
        ne=loss / entropy(float(labels.mean())),
        auc=auc(logits, labels),
        calibration=float(probabilities.mean() / labels.mean()),
        log_loss=loss,
        ece=expected_calibration_error(probabilities, labels),
        gauc=grouped_auc(logits, labels, users),
    )


def log_losses(logits: Array, labels: Array) -> Array:
    margins = np.where(labels, -logits, logits).astype(np.float64)
    return np.maximum(margins, 0) + np.log1p(np.exp(-np.abs(margins)))


def rmse(predictions: Array, ratings: Array) -> float:
    return float(np.sqrt(np.mean((predictions - ratings.astype(np.float64)) ** 2)))


def entropy(rate: float) -> float:
    """Undefined when the labels are all alike."""
    return float(-rate * np.log(rate) - (1 - rate) * np.log1p(-rate))


def rate_matched(logits: Array, labels: Array) -> Array:
    """The logits, shifted until the mean prediction is the observed rate."""
    shifted, positives = logits.astype(np.float64), labels.sum()
    for _ in range(30):
        probabilities = expit(shifted)
        step = (positives - probabilities.sum()) / ((probabilities * (1 - probabilities)).sum() + 1e-12)
        shifted += np.clip(step, -2, 2)
        if not abs(step) > 1e-3:
            break
    return shifted


class RankedRows:
    """Rows sorted by score once, so that AUC can be taken under many row weights."""

    def __init__(self, scores: Array, labels: Array) -> None:
        self._levels = np.unique(scores, return_inverse=True)[1]
        self._labels = labels.astype(np.float64)

    def auc(self, weights: Array | float = 1.0) -> float:
        positives = np.bincount(self._levels, self._labels * weights)
        negatives = np.bincount(self._levels, (1 - self._labels) * weights)
        beaten = (positives * (np.cumsum(negatives) - negatives / 2)).sum()
        return float(beaten / max(positives.sum() * negatives.sum(), 1e-300))


def auc(scores: Array, labels: Array) -> float:
    """The chance that a positive outscores a negative; a tie counts half."""
    return RankedRows(scores, labels).auc()


def grouped_auc(scores: Array, labels: Array, groups: Array) -> float:
    """Each user's own AUC, weighted by their rows. NaN when no user has both labels."""
    levels = np.unique(scores, return_inverse=True)[1]
    cells, cell_of = np.unique(groups.astype(np.int64) * len(scores) + levels, return_inverse=True)
    positives, negatives = np.bincount(cell_of, labels), np.bincount(cell_of, 1.0 - labels)
    group_of = np.unique(cells // len(scores), return_inverse=True)[1]
    group_positives, group_negatives = np.bincount(group_of, positives), np.bincount(group_of, negatives)
    below = np.cumsum(negatives) - negatives / 2 - (np.cumsum(group_negatives) - group_negatives)[group_of]
    contests = group_positives * group_negatives
    mixed = contests > 0
    if not mixed.any():
        return float("nan")
    aucs = np.bincount(group_of, positives * below)[mixed] / contests[mixed]
    return float(np.average(aucs, weights=(group_positives + group_negatives)[mixed]))


def expected_calibration_error(probabilities: Array, labels: Array, bins: int = 10) -> float:
    """The mean gap between predicted and observed rates, over bins of equal size."""
    cells = np.searchsorted(np.quantile(probabilities, np.arange(1, bins) / bins), probabilities)
    return float(np.abs(np.bincount(cells, probabilities - labels)).sum() / len(labels))
