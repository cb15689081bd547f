"""A stable split of users between two arms, and the comparison of what they then did."""

import hashlib
import itertools
import math
from datetime import date

import numpy as np
import pyarrow as pa

from nightrank.arrays import Flags, owners_of
from nightrank.components.metrics.intervals import ratio_margin
from nightrank.components.ranking.output import Output
from nightrank.config.operations import Experiment
from nightrank.days import day_date, day_number
from nightrank.feature_store.history import History
from nightrank.results import ArmComparison

CHAMPION_ARM = "champion"
_STANDARD_ERRORS = 2.576
"""99%, because the comparison is looked at again every night."""


def in_other_arm(ids: pa.Array, experiment: Experiment) -> Flags:
    digests = b"".join(hashlib.sha256(f"{experiment.name}:{user}".encode()).digest()[:4] for user in ids.to_pylist())
    return np.frombuffer(digests, ">u4") < experiment.share * 2**32


def compare_arms(history: History, output: Output) -> ArmComparison | None:
    """Over the unbroken run of nights under today's experiment, among the users known when it began."""
    experiment = history.config.experiment
    nights = itertools.takewhile(lambda night: night.experiment == experiment, output.earlier(day_date(history.day)))
    since: date | None = min((night.date for night in nights), default=None) if experiment else None
    if experiment is None or since is None:
        return None
    timeline, users = history.timeline, history.users.seen_before(day_number(since))
    rows = np.flatnonzero(timeline.days[: timeline.offsets[users]] >= day_number(since))
    owners = owners_of(timeline.offsets)[rows]
    positives = np.bincount(owners, timeline.taken[rows], users)
    chances = np.bincount(owners, timeline.shown[rows], users) if history.config.labelled else np.ones(users)

    other = in_other_arm(history.users.ids[:users], experiment)
    arms = [np.flatnonzero(arm & (chances > 0)) for arm in (~other, other)]
    if min(map(len, arms)) < 30:
        return None
    rates = [positives[arm].sum() / chances[arm].sum() for arm in arms]
    margins = [ratio_margin(positives[arm], chances[arm], arm, _STANDARD_ERRORS) for arm in arms]
    gain, error = rates[1] - rates[0], math.hypot(*margins)
    return ArmComparison(
        arm=experiment.arm,
        since=since,
        measure="positives an impression" if history.config.labelled else "positives a user",
        champion=rates[0],
        other=rates[1],
        low=gain - error,
        high=gain + error,
    )
