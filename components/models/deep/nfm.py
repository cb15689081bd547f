"""NFM (He and Chua 2017): lr + MLP(½((Σe)² - Σe²)), squares elementwise. With no hidden layer it is an FM."""

from typing import ClassVar

import numpy as np
from torch import Tensor

from nightrank.arrays import Array
from nightrank.components.models.deep.layers import Dropout, Weights, bi_interaction, field_sums, mlp, mlp_weights
from nightrank.components.models.deep.trainer import DeepLearner
from nightrank.components.models.learner import Width


class NeuralFM(DeepLearner):
    kind: ClassVar[str] = "nfm"

    dim: Width = 32

    def weights(self, fields: int, rng: np.random.Generator) -> dict[str, Array]:
        return mlp_weights(self.dim, self.hidden, rng)

    def project(self, weights: Weights, embeddings: Tensor, fields: slice) -> list[Tensor]:
        return field_sums(embeddings)

    def head(self, weights: Weights, projections: list[Tensor], drop: Dropout) -> Tensor:
        return mlp(weights, drop(bi_interaction(*projections)) @ weights["w0"], drop)
