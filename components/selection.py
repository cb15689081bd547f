"""Choosing the champion: gates first, then the best metric, with a head start for the predecessor's model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nightrank.components.candidates import Candidate, Failure
from nightrank.components.encoding import Examples
from nightrank.components.metrics.bootstrap import auc_gain_resampled, mean_resampled
from nightrank.components.metrics.prediction import entropy, log_losses, rate_matched
from nightrank.components.training_set import Splits
from nightrank.config import Config

_STANDARD_ERRORS = 2.5


@dataclass(frozen=True)
class Choice:
    winner: Candidate | None
    reason: str
    objections: dict[str, str]
    """Why each candidate that is out is out."""
    incumbent: Candidate | None = None
    """Tonight's candidate of the previous champion's name, if it passed and lost."""


def choose(
    candidates: Sequence[Candidate | Failure], splits: Splits | None, predecessor: str | None, config: Config
) -> Choice:
    if splits is None:
        return Choice(None, "The log is too small to train and test a model on.", {})
    objections = {
        each.name: objection
        for each in candidates
        if (objection := f"failed: {each.reason}" if isinstance(each, Failure) else _gate(each, splits, config))
    }
    passed = [each for each in candidates if isinstance(each, Candidate) and each.name not in objections]
    if not passed:
        reasons = "; ".join(f"{name}: {objection}" for name, objection in objections.items())
        return Choice(None, f"No candidate passed ({reasons}).", objections)

    by_ne = config.selection.metric == "ne"
    best = min(passed, key=lambda each: each.quality.ne if by_ne else -each.quality.auc)
    incumbent = next((each for each in passed if each.name == predecessor), None)

    def figure(candidate: Candidate) -> str:
        return f"{candidate.quality.ne if by_ne else candidate.quality.auc:.4f}"

    lead = f"{best.name} has the {'lowest NE' if by_ne else 'highest AUC'} ({figure(best)})"
    if incumbent is None or incumbent is best:
        out = (
            f" The previous champion, {predecessor}, is out: {objections[predecessor]}."
            if predecessor in objections
            else ""
        )
        return Choice(best, f"{lead} of the {len(passed)} that passed the gates.{out}", objections)
    if _clear_gain(best, incumbent, splits.test, config) > config.selection.margin:
        return Choice(
            best,
            f"{lead} and clearly beats the previous champion, {incumbent.name} ({figure(incumbent)}).",
            objections,
            incumbent,
        )
    reason = f"{incumbent.name} stays champion ({figure(incumbent)}): {lead}, but its lead may be noise."
    return Choice(incumbent, reason, objections)


def _gate(candidate: Candidate, splits: Splits, config: Config) -> str | None:
    quality, gates = candidate.quality, config.selection
    if not quality.ne < gates.max_ne:
        return f"NE {quality.ne:.4f} is not below {gates.max_ne:g}"
    if not quality.auc > gates.min_auc:
        return f"AUC {quality.auc:.4f} is not above {gates.min_auc:g}"
    # Both the rate that it was calibrated to and the rate that it is held against are samples.
    variance = sum((1 - part.labels.mean()) / part.labels.sum() for part in (splits.valid, splits.test))
    slack = np.exp(_STANDARD_ERRORS * np.sqrt(variance))
    low, high = gates.calibration[0] / slack, gates.calibration[1] * slack
    if config.labelled and not low <= quality.calibration <= high:
        return f"calibration {quality.calibration:.3f} is outside {low:.3f} to {high:.3f}"
    return None


def _clear_gain(challenger: Candidate, incumbent: Candidate, test: Examples, config: Config) -> float:
    """The lower confidence bound of what the challenger gains."""
    logits = challenger.test_logits, incumbent.test_logits
    if config.selection.metric == "auc":
        gains = auc_gain_resampled(*logits, test.labels, test.user_codes, config.seed)
    else:
        new, old = (
            log_losses(each if config.labelled else rate_matched(each, test.labels), test.labels) for each in logits
        )
        gains = mean_resampled(old - new, test.user_codes, config.seed) / entropy(float(test.labels.mean()))
    return float(np.quantile(gains, 1 - config.selection.confidence))
