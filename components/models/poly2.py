"""Poly2: logistic regression with a hashed weight for every pair of slots, b + Σ wᵢxᵢ + Σ w_h(i,j)·xᵢxⱼ."""

from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from nightrank.arrays import Flags
from nightrank.components.models.learner import Lesson
from nightrank.components.models.lr import LogisticRegression
from nightrank.components.scoring.crosses import crossed_fields


class Poly2(LogisticRegression):
    moves: ClassVar[tuple[dict[str, float], ...]] = ({"learning_rate": 3}, {"cross_scale": 2})
    ranges: ClassVar[dict[str, tuple[float, float]]] = LogisticRegression.ranges | {"cross_scale": (0.01, 2)}

    hash_bits: Annotated[int, Field(ge=8, le=28)] = 22
    max_fields: Annotated[int, Field(ge=2)] = 40
    """Of more features than this, only those that say most about the label on their own are crossed."""

    def suited(self, lesson: Lesson) -> dict[str, float]:
        """The pairs outnumber the slots, and together they must not learn faster than those do."""
        return super().suited(lesson) | {"cross_scale": min(1.0, 5 / lesson.row_weight)}

    def crossed(self, lesson: Lesson) -> Flags | None:
        """Every field but the bias, unless `crosses` names some."""
        strongest = 1 + np.argsort(-lesson.field_strengths[1:], kind="stable")[: self.max_fields]
        every, fields = strongest[np.column_stack(np.triu_indices(len(strongest)))], len(lesson.field_starts) - 1
        return super().crossed(lesson) if self.crosses else crossed_fields(fields, every)
