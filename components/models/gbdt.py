"""Gradient-boosted trees over the raw numbers."""

from typing import Annotated, Any, ClassVar

from pydantic import Field

from nightrank.components.models.descent import Penalty, Rate
from nightrank.components.models.learner import Fit, Learner, Lesson
from nightrank.components.scoring.predictor import Predictor


class Trees(Learner):
    threaded: ClassVar[bool] = True

    max_trees: Annotated[int, Field(ge=1, le=5000)] = 400
    max_depth: Annotated[int, Field(ge=1, le=12)] = 5
    learning_rate: Rate = 0.1
    l2: Penalty = 50.0
    min_child_weight: Penalty = 10.0
    column_share: Annotated[float, Field(gt=0, le=1)] = 0.5
    """The share of columns that each split may choose from."""
    bins: Annotated[int, Field(ge=2, le=256)] = 128

    def xgboost_settings(self) -> dict[str, Any]:
        return {
            "max_depth": self.max_depth,
            "eta": self.learning_rate,
            "lambda": self.l2,
            "min_child_weight": self.min_child_weight,
            "colsample_bynode": self.column_share,
            "max_bin": self.bins,
            # Without it, the first steps on a rare label overshoot.
            "max_delta_step": 2.0,
        }

    def fit(self, lesson: Lesson) -> Fit:
        from nightrank.components.models.boosting import grow

        grown = grow(lesson, self.xgboost_settings(), self.max_trees)
        predictor = Predictor.of(grown.forest()[0], intercept=lesson.base_logit)
        return Fit(predictor, (len(grown.trees),), grown.curve, grown.importance)
