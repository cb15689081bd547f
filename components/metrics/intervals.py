"""Error bars, with whole users as the independent units. Closed forms, so they cost one pass over the rows."""

import numpy as np

from nightrank.arrays import Array

STANDARD_ERRORS = 1.96
"""For 95% intervals."""


def ratio_margin(above: Array, below: Array, users: Array, standard_errors: float = STANDARD_ERRORS) -> float:
    """Half the width of the interval of Σabove / Σbelow. NaN with fewer than two users."""
    tops, bottoms = np.bincount(users, above), np.bincount(users, below)
    if (count := np.count_nonzero(bottoms)) < 2:
        return float("nan")
    residuals = tops - bottoms * (tops.sum() / bottoms.sum())
    return float(standard_errors * np.sqrt((residuals**2).sum() * count / (count - 1)) / bottoms.sum())


def base_losses(labels: Array) -> Array:
    """Each row's log loss under the rows' own base rate: they add up to NE's denominator."""
    rate = labels.mean()
    return np.asarray(np.where(labels, -np.log(rate), -np.log1p(-rate)))
