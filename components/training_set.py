"""Splitting the windows by time into training, validation and test rows, within a budget of rows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

import numpy as np

from nightrank.components.encoding import Encoder, Examples
from nightrank.components.recall.calendar import FitCalendar
from nightrank.components.scoring.rows import Rows
from nightrank.components.windows import Window, cut_by_time, examples_of, fit_channels, keep_negatives, windows_of
from nightrank.config import Config
from nightrank.threads import Spread, in_threads

_ENOUGH_OF_EACH_LABEL = 500
_MAX_HELD_OUT_SHARE = 0.15
_MIN_OF_EACH_LABEL = 3
_MIN_TRAINING_WINDOWS = 8
_NEGATIVES_A_POSITIVE = {True: 3, False: 10}
"""By whether the log has labels. Recalled candidates differ more among themselves than impressions do."""
_SAMPLE_FROM_ROWS = 500_000


@dataclass(frozen=True)
class Splits:
    train: Examples
    valid: Examples
    test: Examples
    negative_share: float
    """Of the training rows. The other two keep every negative."""
    test_windows: list[Window]
    periods: dict[str, tuple[int, int]]
    """The first and last day of each split."""


@dataclass(frozen=True)
class TrainingSet:
    """Encoded once, and shared by all candidates."""

    encoder: Encoder
    train: Rows
    negative_share: float
    valid: Rows | None = None
    test: Rows | None = None


def build_splits(calendar: FitCalendar, spread: Spread) -> Splits | None:
    """None when the log is too small to learn from and to test on."""
    history = calendar.history
    config, windows = history.config, windows_of(history)
    rows_each = 1.0 if config.labelled else 3.0 * max(config.recall.per_channel, config.ranking.top_n)
    limit = _MAX_HELD_OUT_SHARE * sum(window.size for window in windows)

    def whole(window: Window) -> Examples:
        return examples_of(calendar, config.training.max_rows / 4 / (window.size * rows_each), 1.0, window)

    def older_than(some: list[Window]) -> list[Window]:
        return windows_of(history, before=some[-1]) if config.labelled else windows[windows.index(some[-1]) + 1 :]

    fitted: set[int] = set()

    def fit_for(days: Iterable[int]) -> None:
        """Side by side and beforehand, so that no window waits for another's fits."""
        wanted = {calendar.cutoff(day): day for day in days if calendar.cutoff(day) not in fitted}
        list(spread(partial(fit_channels, calendar), wanted.values()))
        fitted.update(wanted)

    fit_for([history.day, *(each.start for each in windows[:_MIN_TRAINING_WINDOWS])])

    test_parts = _hold_out(windows[:-2], whole, limit)
    older = older_than(list(test_parts)) if test_parts else []
    valid_parts = _hold_out(older[:-1], whole, limit)
    older = older_than(list(valid_parts)) if valid_parts else []
    if not older and config.labelled and windows:
        older, *held_out = cut_by_time(history, (1 - 2 * _MAX_HELD_OUT_SHARE, 1 - _MAX_HELD_OUT_SHARE))
        valid_parts, test_parts = ({window: whole(window) for window in some} for some in held_out)
    if not (older and valid_parts and test_parts):
        return None
    validated, tested = list(valid_parts), list(test_parts)
    valid, test = (Examples.concat(list(parts.values())[::-1]) for parts in (valid_parts, test_parts))

    rate = (valid.labels.sum() + 1) / (len(valid) + 2)
    rows = np.array([window.size * rows_each for window in older])
    negative_share = _negative_share(config, rows.sum(), rate)
    reach = np.cumsum(rows * (rate + negative_share * (1 - rate)))
    count = max(_MIN_TRAINING_WINDOWS, int(np.searchsorted(reach, config.training.max_rows, "right")))
    trained, user_share = older[:count], config.training.max_rows / reach[:count][-1]

    fit_for(window.start for window in trained)
    train = Examples.concat(list(spread(partial(examples_of, calendar, user_share, negative_share), trained[::-1])))
    named = {"train": trained, "valid": validated, "test": tested}
    periods = {name: (some[-1].start, some[0].stop - 1) for name, some in named.items()}
    return _if_usable(Splits(train, valid, test, negative_share, tested, periods))


def encode_splits(splits: Splits, config: Config) -> TrainingSet:
    encoder = Encoder.fit(splits.train, config.training.min_count)
    train, valid, test = in_threads(encoder.encode, (splits.train, splits.valid, splits.test), config.threads)
    return TrainingSet(encoder, train, splits.negative_share, valid, test)


def encode_everything(splits: Splits, held_out: Encoder, config: Config) -> TrainingSet:
    """All three splits as one, for the refit. Values that only the newest days hold get slots too."""
    rng = np.random.default_rng(config.seed)
    newest = [
        part.take(np.flatnonzero(keep_negatives(part.labels, splits.negative_share, rng)))
        for part in (splits.valid, splits.test)
    ]
    examples = Examples.concat([splits.train, *newest])
    encoder = Encoder.fit(examples, config.training.min_count).continuing(held_out)
    return TrainingSet(encoder, encoder.encode(examples), splits.negative_share)


def _hold_out(windows: list[Window], build: Callable[[Window], Examples], limit: float) -> dict[Window, Examples]:
    """The newest window, widened backwards while it is thin and its size is below `limit`."""
    parts = {}
    for window in windows:
        parts[window] = build(window)
        large = sum(each.size for each in parts) >= limit
        if _rarer_label(*parts.values()) >= (_MIN_OF_EACH_LABEL if large else _ENOUGH_OF_EACH_LABEL):
            break
    return parts


def _negative_share(config: Config, rows: float, rate: float) -> float:
    if config.training.keep_negatives != "auto":
        return config.training.keep_negatives
    return float(min(1, max(_NEGATIVES_A_POSITIVE[config.labelled] * rate / (1 - rate), _SAMPLE_FROM_ROWS / rows)))


def _rarer_label(*parts: Examples) -> int:
    positives = sum(int(part.labels.sum()) for part in parts)
    return min(positives, sum(map(len, parts)) - positives)


def _if_usable(splits: Splits) -> Splits | None:
    enough = all(_rarer_label(part) >= _MIN_OF_EACH_LABEL for part in (splits.train, splits.valid, splits.test))
    return splits if enough else None
