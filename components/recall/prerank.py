"""The pre-rank channel's model: an FM on the impressions, without pair features.

It has seen the training labels, so it only proposes candidates. Its score is never a feature.
"""

from dataclasses import replace

import scipy.sparse

from nightrank.components.model import Model
from nightrank.components.models.fm import FactorisationMachine
from nightrank.components.models.learner import Lesson
from nightrank.components.scoring.rows import Encoded, Rows
from nightrank.components.training_set import TrainingSet
from nightrank.config import Config


def train_prerank(data: TrainingSet, config: Config) -> Model:
    assert data.valid is not None
    lesson = Lesson(_without_pairs(data.train), data.encoder.field_starts, _without_pairs(data.valid), seed=config.seed)
    return Model("prerank", data.encoder, FactorisationMachine(max_epochs=2).fit(lesson).predictor)


def _without_pairs(rows: Rows) -> Rows:
    nothing = scipy.sparse.csr_array(rows.pairs.sparse.shape, dtype=rows.pairs.sparse.dtype)
    return replace(rows, pairs=Encoded(nothing, rows.pairs.dense[:, :0]))
