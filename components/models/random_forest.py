"""A random forest (Breiman 2001): the mean of deep trees, each grown on a bootstrap sample.

For clicks it averages the logits of the leaves' rates, so that it is a sum of trees like any other.
"""

from dataclasses import replace
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field
from scipy.special import logit

from nightrank.components.metrics.prediction import rate_matched
from nightrank.components.models.learner import Fit, Learner, Lesson, Rate
from nightrank.components.scoring.predictor import Predictor


class RandomForest(Learner):
    threaded: ClassVar[bool] = True
    ranges: ClassVar[dict[str, tuple[float, float]]] = {
        "max_leaves": (16, 1024),
        "min_leaf_rows": (1, 200),
        "column_share": (0.05, 1),
    }

    trees: Annotated[int, Field(ge=1, le=5000)] = 100
    max_leaves: Annotated[int, Field(ge=2, le=4096)] = 256
    min_leaf_rows: Annotated[int, Field(ge=1)] = 5
    l2: Rate = 5.0
    """Rows at the base rate that are added to each leaf."""
    column_share: Annotated[float, Field(gt=0, le=1)] = 0.5
    """The share of columns that each split may choose from."""
    bins: Annotated[int, Field(ge=2, le=256)] = 64

    def train(self, lesson: Lesson) -> Fit:
        from nightrank.components.models.boosting import bag

        settings = {
            "eta": 1,
            "grow_policy": "lossguide",
            "max_depth": 20,
            "max_leaves": self.max_leaves,
            "min_child_weight": self.min_leaf_rows,
            "lambda": self.l2,
            "colsample_bynode": self.column_share,
            "max_bin": self.bins,
        }
        grown = bag(lesson, settings, self.trees)
        forest, mean = grown.forest(), float(lesson.train.labels.mean())
        leaves = forest.leaves.astype(np.float64)
        if not lesson.ratings:
            leaves = logit((mean + leaves).clip(1e-7, 1 - 1e-7)) - logit(mean)
        forest = replace(forest, leaves=(leaves / self.trees).astype(np.float32))
        intercept = lesson.base_logit
        if not lesson.ratings:
            # The mean of logits lies below the logit of a small mean rate.
            logits = Predictor.of(forest, intercept=intercept).logits(lesson.train)
            intercept += float(rate_matched(logits, lesson.train.labels)[0] - logits[0])
        return Fit(Predictor.of(forest, intercept=intercept), (self.trees,), {}, grown.importance)
