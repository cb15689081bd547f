"""Logistic regression under FTRL-Proximal (McMahan 2013), whose L1 penalty gives exact zeros.

A log is read oldest first at a constant pace, so a pass over A that is saved and resumed on B equals
one pass over both.
"""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from nightrank.arrays import Floats, Scalar, kernel
from nightrank.components.models.batches import Batch, batches_in
from nightrank.components.models.learner import Lesson, Penalty
from nightrank.components.models.lr import LogisticRegression, linear_gradient
from nightrank.components.models.updates import follow_leader


class Ftrl(LogisticRegression):
    scalars: ClassVar[int] = 4
    ranges: ClassVar[dict[str, tuple[float, float]]] = {
        "learning_rate": (0.003, 2),
        "l1": (0.01, 10),
        "l2": (0.01, 100),
    }

    l1: Penalty = 0.5
    l2: Penalty = 1.0
    """Both are on the loss summed over all rows."""

    def plain_batches(self, lesson: Lesson, rng: np.random.Generator) -> Iterator[Batch]:
        if lesson.by_time:
            return batches_in(np.arange(len(lesson.train)), lesson)
        return super().plain_batches(lesson, rng)

    def step_beside(self, table: Floats, batch: Batch, others: Floats) -> None:
        _step(table, batch, others, *np.array([self.learning_rate, self.l1, self.l2], np.float32))


@kernel
def _step(table: Floats, batch: Batch, others: Floats, rate: Scalar, l1: Scalar, l2: Scalar) -> None:
    for row in range(len(batch.labels)):
        error = others[row] = linear_gradient(table, batch, row, others[row])
        follow_leader(table, 0, batch, row, error, rate, l1, l2)
