"""The training loop that all sparse models share: one row at a time, on one thread.

A model supplies its table, and the kernel that makes a pass over a batch.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from nightrank.arrays import Array, Floats
from nightrank.components.models.batches import Batch, shuffled_batches
from nightrank.components.models.learner import EarlyStopping, Fit, Learner, Lesson, Penalty, Rate
from nightrank.components.models.memory import Memory
from nightrank.components.scoring.predictor import Predictor


class SparseLearner(Learner):
    moves: ClassVar[tuple[dict[str, float], ...]] = ({"learning_rate": 3},)
    ranges: ClassVar[dict[str, tuple[float, float]]] = {"learning_rate": (0.003, 2), "l2": (1e-6, 0.1)}

    learning_rate: Rate = 0.05
    l2: Penalty = 0.0
    """On the weights of the slots in each row."""
    max_epochs: Annotated[int, Field(ge=1)] = 100
    warm_start: bool = False
    """Continue from the night before, on the days that it had not trained on."""

    @abstractmethod
    def start(self, lesson: Lesson, rng: np.random.Generator) -> Floats:
        """The table before training."""

    @abstractmethod
    def step(self, table: Floats, batch: Batch, base_logit: float) -> None: ...

    @abstractmethod
    def predictor(self, table: Floats, base_logit: float, lesson: Lesson) -> Predictor:
        """A copy of the model as it stands."""

    def batches(self, lesson: Lesson, rng: np.random.Generator) -> Iterator[Batch]:
        return shuffled_batches(lesson, rng)

    def resume(self, table: Floats, memory: Memory, slot_keys: Array) -> None:
        memory.restore(table, slot_keys)

    def train(self, lesson: Lesson) -> Fit:
        table, base_logit = self.start(lesson, np.random.default_rng(lesson.seed)), lesson.base_logit
        keys = lesson.naming.slot_keys if lesson.naming and (self.warm_start or lesson.memory) else None
        if lesson.memory and keys is not None:
            self.resume(table, lesson.memory, keys)
            base_logit = lesson.memory.base_logit

        def epoch(rng: np.random.Generator) -> None:
            for batch in self.batches(lesson, rng):
                self.step(table, batch, base_logit)

        def current() -> Fit:
            memory = None if keys is None else Memory(keys, table.copy(), base_logit)
            return Fit(self.predictor(table, base_logit, lesson), (), {}, memory=memory)

        return descend(lesson, self.max_epochs, epoch, current)


def descend(
    lesson: Lesson, max_epochs: int, epoch: Callable[[np.random.Generator], None], current: Callable[[], Fit]
) -> Fit:
    """`epoch` makes one pass, and `current` copies the model as it stands."""
    rng = np.random.default_rng([lesson.seed, 1])
    if not lesson.valid:
        for _ in range(lesson.rounds[-1]):
            epoch(rng)
        return replace(current(), rounds=lesson.rounds[-1:])
    stopping = EarlyStopping(lesson.valid.labels, lesson.ratings, patience=2)
    for number in range(1, 1 + max_epochs):
        epoch(rng)
        fit = current()
        if stopping.improves(number, fit.predictor.logits(lesson.valid)):
            best = fit
        if stopping.exhausted:
            break
    return replace(best, rounds=(stopping.best_round,), curve=stopping.curve)
