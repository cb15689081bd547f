"""DeepFM (Guo 2017): an FM over the fields and an MLP, sharing their embeddings."""

from typing import ClassVar

from torch import Tensor

from nightrank.components.models.deep.layers import Dropout, Weights, across_fields, bi_interaction, field_sums, mlp
from nightrank.components.models.deep.trainer import DeepLearner


class DeepFM(DeepLearner):
    kind: ClassVar[str] = "deepfm"

    def project(self, weights: Weights, embeddings: Tensor, fields: slice) -> list[Tensor]:
        return [across_fields(weights["w0"], embeddings, fields), *field_sums(embeddings)]

    def head(self, weights: Weights, projections: list[Tensor], drop: Dropout) -> Tensor:
        first, sums, squares = projections
        return bi_interaction(sums, squares).sum(1) + mlp(weights, first, drop)
