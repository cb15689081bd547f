"""The candidates on the test rows: intervals for the leaderboard, and a closer look at the chosen one."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import pyarrow as pa
from scipy.special import expit

from nightrank.arrays import Array
from nightrank.components.candidates import Candidate
from nightrank.components.metrics.curves import Bins
from nightrank.components.metrics.intervals import base_losses, ratio_margin
from nightrank.components.metrics.prediction import log_losses, rate_matched
from nightrank.components.training_set import Splits
from nightrank.days import day_date
from nightrank.feature_store.history import History

_INTERVAL_ROWS = 100_000
_BINS = 200
_ENOUGH_OF_EACH_LABEL = 10


@dataclass(frozen=True)
class Interval:
    ne: float
    margin: float
    gap: float
    """NE less the chosen candidate's."""
    gap_margin: float
    """Paired on the same rows, so it is much narrower than the two margins suggest."""


@dataclass(frozen=True)
class Segment:
    name: str
    rows: int
    positives: int
    ne: float | None = None
    """None with too few of either label."""
    margin: float = 0.0
    calibration: float | None = None


@dataclass(frozen=True)
class ModelFigures:
    chosen: Candidate
    intervals: dict[str, Interval]
    bins: Bins
    segments: list[Segment]
    periods: dict[str, tuple[date, date, int]]
    """Each split's first day, last day and rows."""


def model_figures(candidates: Sequence[Candidate], chosen: Candidate, splits: Splits, history: History) -> ModelFigures:
    labels, labelled = splits.test.labels, history.config.labelled
    logits = chosen.test_logits if labelled else rate_matched(chosen.test_logits, labels)
    probabilities = expit(logits.astype(np.float64))
    periods = {
        name: (day_date(first), day_date(last), len(getattr(splits, name)))
        for name, (first, last) in splits.periods.items()
    }
    return ModelFigures(
        chosen,
        _intervals(candidates, chosen, splits, labelled),
        Bins.of(probabilities, labels, _BINS),
        _segments(log_losses(logits, labels), probabilities, splits, history),
        periods,
    )


def _intervals(
    candidates: Sequence[Candidate], chosen: Candidate, splits: Splits, labelled: bool
) -> dict[str, Interval]:
    """Margins are measured on a sample of whole users, and scaled to the number of all."""
    test = splits.test
    rows = np.flatnonzero(test.user_codes % (1 + len(test) // _INTERVAL_ROWS) == 0)
    if min(np.bincount(test.labels[rows], minlength=2)) < 10 * _ENOUGH_OF_EACH_LABEL:
        rows = np.arange(len(test))
    labels, users, scale = test.labels[rows], test.user_codes[rows], np.sqrt(len(rows) / len(test))
    base = base_losses(labels)
    losses = {
        each.name: log_losses(
            each.test_logits[rows] if labelled else rate_matched(each.test_logits[rows], labels), labels
        )
        for each in candidates
    }
    return {
        each.name: Interval(
            each.quality.ne,
            scale * ratio_margin(losses[each.name], base, users),
            each.quality.ne - chosen.quality.ne,
            scale * ratio_margin(losses[each.name] - losses[chosen.name], base, users),
        )
        for each in candidates
    }


def _segments(losses: Array, probabilities: Array, splits: Splits, history: History) -> list[Segment]:
    """New means that the training days had no event of it."""
    test, last = splits.test, splits.periods["train"][1]
    items = history.items.codes_of(test.items.categories["item_id"].cast(pa.string()))
    new_users = history.users.first_day[test.user_codes] > last
    new_items = (history.items.first_day[items] > last)[test.item_rows]
    masks = {"known users": ~new_users, "new users": new_users, "known items": ~new_items, "new items": new_items}

    def segment(name: str, rows: Array) -> Segment:
        labels = test.labels[rows]
        positives = int(labels.sum())
        if min(positives, len(labels) - positives) < _ENOUGH_OF_EACH_LABEL:
            return Segment(name, len(labels), positives)
        own, base = losses[rows], base_losses(labels)
        margin = ratio_margin(own, base, test.user_codes[rows])
        return Segment(
            name, len(labels), positives, own.sum() / base.sum(), margin, probabilities[rows].sum() / positives
        )

    return [segment(name, rows) for name, rows in masks.items()]
