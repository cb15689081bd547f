"""GBDT+LR (He 2014): logistic regression over each tree's leaf, beside the sparse slots.

An LR fitted on the rows that grew the trees overfits their leaves, so the two stages share no row.
"""

from dataclasses import replace
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from nightrank.arrays import Array, Floats, kernel
from nightrank.components.models.batches import Batch, shuffled_batches
from nightrank.components.models.descent import descend
from nightrank.components.models.gbdt import Trees
from nightrank.components.models.learner import Fit, Lesson, Rate
from nightrank.components.models.lr import LogisticRegression, weight_table
from nightrank.components.models.updates import WEIGHT
from nightrank.components.scoring.predictor import Predictor


class TreesThenLogisticRegression(Trees):
    moves: ClassVar[tuple[dict[str, float], ...]] = ({"linear_rate": 3}, {"tree_share": 0.4})
    ranges: ClassVar[dict[str, tuple[float, float]]] = {
        "max_trees": (20, 500),
        "max_leaves": (4, 32),
        "tree_share": (0.05, 0.6),
        "linear_rate": (0.003, 1),
    }

    max_trees: Annotated[int, Field(ge=1, le=5000)] = 60
    learning_rate: Rate = 0.25
    split_rows: Annotated[int, Field(ge=1000)] = 150_000
    """The most rows that grow the trees."""
    max_leaves: Annotated[int, Field(ge=2, le=128)] = 12
    tree_share: Annotated[float, Field(gt=0, lt=1)] = 0.25
    """The share of rows that grows the trees."""
    linear_rate: Rate = 0.02
    """The learning rate of the LR."""

    def suited(self, lesson: Lesson) -> dict[str, float]:
        """`max_leaves` bounds its trees, so their depth stays, and so does its rate."""
        return super().suited(lesson) | {"max_depth": self.max_depth, "learning_rate": self.learning_rate}

    def train(self, lesson: Lesson) -> Fit:
        from nightrank.components.models.boosting import grow

        order = np.random.default_rng(lesson.seed).permutation(len(lesson.train))
        cut = int(np.clip(self.tree_share * len(order), 1, len(order) - 1))
        first, second = (replace(lesson, train=lesson.train.subset(np.sort(rows))) for rows in np.split(order, [cut]))
        settings = self.xgboost_settings() | {"grow_policy": "lossguide", "max_leaves": self.max_leaves}
        grown = grow(first.sample(self.split_rows), settings, self.max_trees)
        forest, slots, base_logit = grown.forest(), int(lesson.field_starts[-1]), second.base_logit
        table, leaves = weight_table(slots + forest.leaves.size), forest.leaves_of(second.train).T.copy()
        linear = LogisticRegression(learning_rate=self.linear_rate)

        def epoch(rng: np.random.Generator) -> None:
            for batch in shuffled_batches(second, rng):
                linear.step(table, _with_leaves(batch, leaves, slots, forest.leaves.shape[1]), base_logit)

        def current() -> Fit:
            weights = table[slots:, WEIGHT].reshape(forest.leaves.shape).copy()
            terms = linear.predictor(table[:slots], base_logit, second).terms
            return Fit(Predictor.of(replace(forest, leaves=weights), *terms, intercept=base_logit), (), {})

        fit = descend(second, linear.max_epochs, epoch, current)
        return Fit(fit.predictor, (len(grown.trees), *fit.rounds), fit.curve, grown.importance)


def _with_leaves(batch: Batch, leaves: Array, first_slot: int, nodes: int) -> Batch:
    offsets = batch.offsets + np.arange(len(batch.offsets), dtype=np.uint64) * np.uint64(leaves.shape[1])
    size = len(batch.slots) + len(batch.rows) * leaves.shape[1]
    slots, values = np.zeros(size, np.uint32), np.ones(size, np.float32)
    _interleave(batch, leaves, first_slot, nodes, offsets, slots, values)
    return batch._replace(offsets=offsets, slots=slots, values=values)


@kernel
def _interleave(
    batch: Batch, leaves: Array, first_slot: int, nodes: int, offsets: Array, slots: Array, values: Floats
) -> None:
    for row in range(len(batch.rows)):
        to = offsets[row]
        for at in range(batch.offsets[row], batch.offsets[row + 1]):
            slots[to], values[to] = batch.slots[at], batch.values[at]
            to += np.uint64(1)
        for tree in range(leaves.shape[1]):
            slots[to + np.uint64(tree)] = first_slot + tree * nodes + leaves[batch.rows[row], tree]
