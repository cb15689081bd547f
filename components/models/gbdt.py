"""Gradient-boosted trees over the raw numbers."""

from dataclasses import replace
from typing import Annotated, Any, ClassVar

from pydantic import Field

from nightrank.components.models.leaf_values import MAX_STEP, with_leaves_fitted
from nightrank.components.models.learner import Fit, Learner, Lesson, Penalty, Rate
from nightrank.components.scoring.forest import Forest
from nightrank.components.scoring.predictor import Predictor

_ROWS_FOR_DEPTH_5 = 300_000
_PLENTY = 120_000


class Trees(Learner):
    threaded: ClassVar[bool] = True
    moves: ClassVar[tuple[dict[str, float], ...]] = ({"max_depth": 1.6}, {"l2": 0.1, "min_child_weight": 0.1})
    ranges: ClassVar[dict[str, tuple[float, float]]] = {
        "max_depth": (2, 10),
        "learning_rate": (0.02, 0.5),
        "l2": (0.5, 500),
        "min_child_weight": (0.1, 100),
        "column_share": (0.1, 1),
    }

    max_trees: Annotated[int, Field(ge=1, le=5000)] = 400
    max_depth: Annotated[int, Field(ge=1, le=12)] = 5
    learning_rate: Rate = 0.1
    l2: Penalty = 20.0
    min_child_weight: Penalty = 10.0
    column_share: Annotated[float, Field(gt=0, le=1)] = 0.7
    """The share of columns that each split may choose from."""
    bins: Annotated[int, Field(ge=2, le=256)] = 128
    split_rows: Annotated[int, Field(ge=1000)] = 300_000
    """Of more rows than this, a sample chooses the splits, and then all of them set the leaves' values."""

    def suited(self, lesson: Lesson) -> dict[str, float]:
        """A few hundred rows could not be split at all under the full penalties. Very many bear fewer, bolder trees."""
        share, depth = min(1.0, len(lesson.train) / 5000), 4 if len(lesson.train) < _ROWS_FOR_DEPTH_5 else 5
        settings = {"l2": self.l2 * share, "min_child_weight": self.min_child_weight * share, "max_depth": depth}
        if len(lesson.train) > self.split_rows and lesson.rarer_label >= _PLENTY:
            settings |= {"l2": 10 * self.l2, "learning_rate": 2.5 * self.learning_rate}
        return settings

    def xgboost_settings(self) -> dict[str, Any]:
        return {
            "max_depth": self.max_depth,
            "eta": self.learning_rate,
            "lambda": self.l2,
            "min_child_weight": self.min_child_weight,
            "colsample_bynode": self.column_share,
            "max_bin": self.bins,
            "max_delta_step": MAX_STEP,
        }

    def train(self, lesson: Lesson) -> Fit:
        from nightrank.components.models.boosting import grow

        sampled = len(lesson.train) > self.split_rows
        if sampled and lesson.earlier:
            fit = lesson.earlier
        else:
            grown = grow(lesson.sample(self.split_rows), self.xgboost_settings(), self.max_trees)
            fit = Fit(Predictor.of(grown.forest()), (len(grown.trees),), grown.curve, grown.importance)
        [forest] = fit.predictor.terms
        assert isinstance(forest, Forest)
        if sampled:
            forest = with_leaves_fitted(forest, lesson, self.learning_rate, self.l2)
        return replace(fit, predictor=Predictor.of(forest, intercept=lesson.base_logit))
