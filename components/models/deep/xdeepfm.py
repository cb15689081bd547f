"""xDeepFM (Lian 2018): lr + a compressed interaction network + an MLP.

Layer k has maps X^k_h = Σ_{i,j} W^k_{h,i,j} · X^{k-1}_i ∘ X⁰_j, and each map is summed into the logit.
"""

from itertools import pairwise
from typing import Annotated, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from nightrank.arrays import Array
from nightrank.components.models.deep.layers import Dropout, Weights, across_fields, mlp, random_weights
from nightrank.components.models.deep.trainer import DeepLearner, Layers


class ExtremeDeepFM(DeepLearner):
    kind: ClassVar[str] = "xdeepfm"

    maps: Annotated[Layers, Field(min_length=1)] = (4, 4)
    """How many each layer of the interaction network has."""

    def weights(self, fields: int, rng: np.random.Generator) -> dict[str, Array]:
        """cin{k} is indexed by j, h, i."""
        weights = super().weights(fields, rng) | {"cin_out": random_weights(rng, sum(self.maps))}
        for layer, (before, after) in enumerate(pairwise([fields, *self.maps])):
            weights[f"cin{layer}"] = random_weights(rng, fields, after, before)
        return weights

    def project(self, weights: Weights, embeddings: Tensor, fields: slice) -> list[Tensor]:
        others = fields.start, len(weights["cin0"]) - fields.stop
        in_place = torch.nn.functional.pad(embeddings.transpose(1, 2), others)
        return [across_fields(weights["w0"], embeddings, fields), in_place.flatten(1)]

    def head(self, weights: Weights, projections: list[Tensor], drop: Dropout) -> Tensor:
        first, rows = projections[0], len(projections[0])
        x0 = maps = projections[1].reshape(rows * self.dim, -1).to(first.dtype)
        pooled = []
        for layer, count in enumerate(self.maps):
            # Summing over j first spares the outer product of the fields.
            mixed = (x0 @ weights[f"cin{layer}"].flatten(1)).view(len(x0), count, -1)
            maps = (mixed * maps[:, None]).sum(2)
            pooled.append(maps.view(rows, self.dim, count).sum(1))
        return (torch.cat(pooled, 1) @ weights["cin_out"]).float() + mlp(weights, first, drop)
