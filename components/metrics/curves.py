"""The points of calibration and ROC plots, and how far two samples' distributions lie apart."""

from dataclasses import dataclass

import numpy as np

from nightrank.arrays import Array
from nightrank.components.metrics.intervals import STANDARD_ERRORS

_QUANTILE_ROWS = 20_000


@dataclass(frozen=True)
class Bins:
    """Rows in bins of equal size by predicted probability, lowest first. Equal predictions share a bin."""

    rows: Array
    positives: Array
    expected: Array

    @classmethod
    def of(cls, probabilities: Array, labels: Array, count: int) -> "Bins":
        sample = probabilities[:: 1 + len(labels) // _QUANTILE_ROWS]
        cells = np.searchsorted(np.quantile(sample, np.arange(1, count) / count), probabilities)
        rows = np.bincount(cells)
        return cls(rows[rows > 0], np.bincount(cells, labels)[rows > 0], np.bincount(cells, probabilities)[rows > 0])

    def calibration(self, count: int) -> tuple[Array, Array, Array]:
        """The predicted rate, the observed rate and its binomial margin, with the bins merged into `count`."""
        starts = np.unique(np.arange(count) * len(self.rows) // count)
        rows, positives, expected = (
            np.add.reduceat(each, starts) for each in (self.rows, self.positives, self.expected)
        )
        observed = positives / rows
        return expected / rows, observed, STANDARD_ERRORS * np.sqrt(observed * (1 - observed) / rows)

    def roc(self) -> tuple[Array, Array]:
        """The false and the true positive rates, from (0, 0) to (1, 1)."""
        false, true = (np.cumsum(np.append(each, 0)[::-1]) for each in (self.rows - self.positives, self.positives))
        return false / false[-1], true / true[-1]


def number_shift(before: Array, after: Array) -> float:
    """Kolmogorov's distance: the widest gap between two samples' cumulative shares. Missing values count as lowest.

    PSI would raise false alarms: a category's rate takes a few values on each day, and other ones on the next.
    """
    old, new = (np.sort(np.where(np.isnan(values), -np.inf, values)) for values in (before, after))
    steps = np.concatenate([old, new])
    shares = (np.searchsorted(values, steps, "right") / len(values) for values in (old, new))
    return float(np.abs(np.subtract(*shares)).max())


def category_shift(before: Array, after: Array) -> float:
    """The share of rows that would have to change their value, from two samples' counts of the same values."""
    return float(np.abs(before / max(before.sum(), 1) - after / max(after.sum(), 1)).sum() / 2)
