"""Deep & Cross (Wang 2017): cross layers x_{l+1} = x₀(x_l·w_l) + b_l + x_l, beside an MLP.

Every x_l is a multiple of x₀ plus the biases so far, so the layers need only the numbers x₀·w_l.
It departs from the paper by adding lr, as the other networks do.
"""

from typing import Annotated, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from nightrank.arrays import Array
from nightrank.components.models.deep.layers import Dropout, Weights, across_fields, mlp, random_weights
from nightrank.components.models.deep.trainer import DeepLearner


class DeepAndCross(DeepLearner):
    kind: ClassVar[str] = "dcn"

    cross_layers: Annotated[int, Field(ge=1, le=16)] = 3

    def weights(self, fields: int, rng: np.random.Generator) -> dict[str, Array]:
        """The last column of `cross` turns the last layer's output into a logit."""
        width, layers = fields * self.dim, self.cross_layers
        cross = {"cross": random_weights(rng, width, layers + 1), "cross_bias": np.zeros((width, layers))}
        return super().weights(fields, rng) | cross

    def project(self, weights: Weights, embeddings: Tensor, fields: slice) -> list[Tensor]:
        return [across_fields(weights[name], embeddings, fields) for name in ("w0", "cross")]

    def head(self, weights: Weights, projections: list[Tensor], drop: Dropout) -> Tensor:
        first, dots = projections[0], projections[1].float()
        bias_dots = (weights["cross_bias"].cumsum(1) * weights["cross"][:, 1:]).sum(0)
        multiple, output = torch.ones_like(dots[:, 0]), dots[:, 0]
        for layer in range(self.cross_layers):
            multiple = multiple + output
            output = multiple * dots[:, layer + 1] + bias_dots[layer]
        return output + mlp(weights, first, drop)
