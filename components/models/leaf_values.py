"""Newton steps for trees: the loss's derivatives, and new leaf values for trees that keep their splits."""

from dataclasses import replace

import numpy as np

from nightrank.arrays import Array, Floats, kernel
from nightrank.components.models.learner import Lesson
from nightrank.components.scoring.forest import Forest

MAX_STEP = 2.0
"""Without it, the first steps on a rare label overshoot."""
_GRAIN = np.float32(2**20)
"""Derivatives are whole multiples of its inverse, so their sums are exact and the thread count changes no tree."""


def derivatives(logits: Floats, labels: Array, ratings: bool) -> tuple[Floats, Floats]:
    gradients, hessians = np.empty((2, len(labels)), np.float32)
    _derivatives(logits if ratings else np.exp(-logits), labels, ratings, gradients, hessians)
    return gradients, hessians


def with_leaves_fitted(forest: Forest, lesson: Lesson, rate: float, l2: float) -> Forest:
    """Boost again through the same splits, on all of the lesson's rows."""
    values, logits = np.empty_like(forest.leaves), np.full(len(lesson.train), lesson.base_logit, np.float32)
    for word, leaves in enumerate(forest.leaves_of(lesson.train)):
        sums = np.zeros((2, values.shape[1]))
        _sum_by_leaf(leaves, *derivatives(logits, lesson.train.labels, lesson.ratings), sums)
        values[word] = rate * np.clip(-sums[0] / (sums[1] + l2 + 1e-9), -MAX_STEP, MAX_STEP)
        _add_values(values[word], leaves, logits)
    return replace(forest, leaves=values)


@kernel
def _derivatives(scores: Floats, labels: Array, ratings: bool, gradients: Floats, hessians: Floats) -> None:
    """`scores` are predicted ratings, or else the odds against a positive."""
    one = np.float32(1)
    for row in range(len(labels)):
        p = scores[row] if ratings else one / (one + scores[row])
        gradients[row] = np.rint((p - np.float32(labels[row])) * _GRAIN) / _GRAIN
        hessians[row] = one if ratings else np.ceil(p * (one - p) * _GRAIN) / _GRAIN


@kernel
def _sum_by_leaf(leaves: Array, gradients: Floats, hessians: Floats, sums: Array) -> None:
    for row in range(len(leaves)):
        sums[0, leaves[row]] += gradients[row]
        sums[1, leaves[row]] += hessians[row]


@kernel
def _add_values(values: Floats, leaves: Array, logits: Floats) -> None:
    for row in range(len(leaves)):
        logits[row] += values[leaves[row]]
