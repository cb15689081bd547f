"""The layers that the networks share, as functions of a dict of weights.

Embeddings have the shape (rows, fields, dim). A layer that looks at them is linear across fields, so
it can be applied to a user's fields and an item's separately, and the results added.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from nightrank.arrays import Array

Weights = Mapping[str, Tensor]
Dropout = Callable[[Tensor], Tensor]


def no_dropout(values: Tensor) -> Tensor:
    return values


def dropout_of(share: float, rng: np.random.Generator) -> Dropout:
    """Its masks come from `rng`: torch's own generator is shared with the candidates that train alongside."""
    pool: dict[torch.dtype, Tensor] = {}

    def drop(values: Tensor) -> Tensor:
        """Drawing a mask costs as much as a layer, so each is cut from a long one at a random place."""
        size = values.numel()
        if len(masks := pool.get(values.dtype, values[:0])) < 8 * size:
            drawn = (rng.random(16 * size, np.float32) >= share) / np.float32(1 - share)
            masks = pool[values.dtype] = torch.from_numpy(drawn).to(values.device, values.dtype)
        start = int(rng.integers(len(masks) - size))
        return values * masks[start : start + size].view(values.shape)

    return drop if share else no_dropout


def random_weights(rng: np.random.Generator, inputs: int, *outputs: int) -> Array:
    return rng.normal(0, inputs**-0.5, (inputs, *outputs))


def mlp_weights(inputs: int, hidden: Sequence[int], rng: np.random.Generator) -> dict[str, Array]:
    weights = {}
    for layer, (before, after) in enumerate(pairwise([inputs, *hidden, 1])):
        weights[f"w{layer}"], weights[f"b{layer}"] = random_weights(rng, before, after), np.zeros(after)
    return weights


def across_fields(matrix: Tensor, embeddings: Tensor, fields: slice) -> Tensor:
    """These fields' share of the product of all embeddings, end to end, with `matrix`."""
    dim = embeddings.shape[2]
    return embeddings.flatten(1) @ matrix[fields.start * dim : fields.stop * dim]


def mlp(weights: Weights, first: Tensor, drop: Dropout) -> Tensor:
    """A ReLU network's output, given its input times `w0`."""
    values, layer = first + weights["b0"].to(first.dtype), 1
    while f"w{layer}" in weights:
        values = torch.addmm(weights[f"b{layer}"], drop(values.relu()), weights[f"w{layer}"])
        layer += 1
    return values[:, 0].float()


class _FieldSums(torch.autograd.Function):
    """Autograd would make five passes over the embeddings for this gradient, where one will do."""

    @staticmethod
    def forward(context: Any, embeddings: Tensor) -> tuple[Tensor, Tensor]:
        context.save_for_backward(embeddings)
        return embeddings.sum(1), embeddings.square().sum(1)

    @staticmethod
    def backward(context: Any, by_sums: Tensor, by_squares: Tensor) -> Tensor:
        return torch.addcmul(by_sums[:, None], context.saved_tensors[0], by_squares[:, None], value=2)


def field_sums(embeddings: Tensor) -> list[Tensor]:
    """Σe and Σe² over the fields."""
    return list(_FieldSums.apply(embeddings))  # type: ignore[no-untyped-call]


def bi_interaction(sums: Tensor, squares: Tensor) -> Tensor:
    """Σ_{f<g} e_f ∘ e_g, from `field_sums`."""
    return (sums.square() - squares) / 2
