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


def stability_index(before: Array, after: Array) -> float:
    """PSI, from two samples' counts in the same cells: 0 when they agree, and by custom large from 0.25."""
    used = before + after > 0
    old, new = ((counts[used] + 0.5) / (counts[used] + 0.5).sum() for counts in (before, after))
    return float(((new - old) * np.log(new / old)).sum())


def number_drift(before: Array, after: Array) -> float:
    """PSI over the deciles of both samples together, with one more cell for missing values."""
    values = np.concatenate([before, after])
    known = np.sort(values[np.isfinite(values)])
    edges = known[len(known) * np.arange(1, 10) // 10] if len(known) else known
    cells = np.where(np.isfinite(values), np.searchsorted(edges, values), 10)
    return stability_index(*(np.bincount(part, minlength=11) for part in np.split(cells, [len(before)])))
