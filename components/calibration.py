"""Platt scaling: positive slopes and a shift on the logit, so that no order changes."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls
from scipy.special import expit

from nightrank.arrays import Array
from nightrank.components.metrics.prediction import log_losses, rate_matched

_MIN_SLOPE = 0.02
_PRIOR_STRENGTH = 10.0
"""Pulls the slopes towards a plain mean, which matters only when rows are few."""


@dataclass(frozen=True)
class Calibrator:
    slopes: tuple[float, ...]
    shift: float
    loss: float


def fit_calibrator(logits: Array, labels: Array) -> Calibrator:
    """`logits` has a row for each model. Newton's method, with steps halved until they help."""
    count = len(logits)
    means = logits.mean(axis=1, dtype=np.float64)
    inputs = np.vstack([logits - means[:, None], np.ones(len(labels))])
    prior = np.append(np.full(count, 1 / count), 0)
    strength = np.append(np.full(count, _PRIOR_STRENGTH), 1e-9)

    def combined(weights: Array) -> Array:
        return np.einsum("m,mr->r", weights, inputs)  # type: ignore[no-any-return]

    def cost(weights: Array) -> float:
        return float(log_losses(combined(weights), labels).sum() + (strength * (weights - prior) ** 2).sum() / 2)

    weights = prior.copy()
    weights[-1] = rate_matched(combined(weights), labels).mean()
    lowest = cost(weights)
    for _ in range(20):
        p = expit(combined(weights))
        gradient = np.einsum("mr,r->m", inputs, p - labels) + strength * (weights - prior)
        hessian = np.einsum("mr,nr->mn", inputs * (p * (1 - p)), inputs) + np.diag(strength)
        free = np.append((weights[:-1] > _MIN_SLOPE) | (gradient[:-1] < 0), True)
        step = np.zeros(count + 1)
        step[free] = np.linalg.solve(hessian[np.ix_(free, free)], gradient[free])
        while np.abs(step).max() > 1e-3:
            trial = np.maximum(weights - step, np.append(np.full(count, _MIN_SLOPE), -np.inf))
            if (trial_cost := cost(trial)) < lowest:
                weights, lowest = trial, trial_cost
                break
            step /= 2
        else:
            break
    return Calibrator(tuple(weights[:-1].tolist()), float(weights[-1] - weights[:-1] @ means), lowest / len(labels))


def fit_line(scores: Array, ratings: Array) -> Calibrator:
    """The same for ratings of about unit variance: least squares, with no slope below zero."""
    count, means = len(scores), scores.mean(axis=1, dtype=np.float64)
    inputs, targets = scores - means[:, None], ratings - ratings.mean(dtype=np.float64)
    prior = np.sqrt(_PRIOR_STRENGTH) * np.eye(count)
    slopes, distance = nnls(np.vstack([inputs.T, prior]), np.append(targets, prior.mean(axis=1)))
    return Calibrator(tuple(slopes.tolist()), float(ratings.mean() - slopes @ means), distance**2 / len(ratings))
