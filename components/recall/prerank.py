"""The pre-rank channel's model: an FM on the impressions, without pair features.

It has seen the training labels, so it only proposes candidates. Its score is never a feature.
"""

from dataclasses import replace

from nightrank.components.model import Model
from nightrank.components.models.fm import FactorisationMachine
from nightrank.components.models.learner import Lesson
from nightrank.components.scoring.rows import Encoded
from nightrank.components.training_set import TrainingSet
from nightrank.config import Config

_ROWS = 400_000


def train_prerank(data: TrainingSet, config: Config) -> Model:
    starts = data.encoder.field_starts
    lesson = Lesson(
        replace(data.train, pairs=Encoded.empty(len(data.train), starts[-1])), starts, rounds=(2,), seed=config.seed
    )
    return Model("prerank", data.encoder, FactorisationMachine().fit(lesson.sample(_ROWS)).predictor)
