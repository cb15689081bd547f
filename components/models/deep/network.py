"""A fitted network as a term. It scores on the CPU in float32, wherever it was trained."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from nightrank.arrays import Array, Floats, Ints, blocks, owners_of
from nightrank.components.kernels.vector import padded
from nightrank.components.models.catalog import MODELS
from nightrank.components.models.deep.embeddings import embed
from nightrank.components.models.deep.layers import Dropout, Weights, no_dropout
from nightrank.components.scoring.rows import Encoded, Side
from nightrank.components.scoring.term import Term
from nightrank.config.section import Section

_ROWS_AT_A_TIME = 512


class Architecture(Section, ABC):
    """score = head(Σ over the sides of project(the side's embeddings))."""

    kind: ClassVar[str]
    """Its name among the models. One that sets none is saved under its import path."""

    @abstractmethod
    def weights(self, fields: int, rng: np.random.Generator) -> dict[str, Array]:
        """Before training."""

    @abstractmethod
    def project(self, weights: Weights, embeddings: Tensor, fields: slice) -> list[Tensor]:
        """Matrices with a row for each row, which add up over disjoint runs of fields."""

    @abstractmethod
    def head(self, weights: Weights, projections: list[Tensor], drop: Dropout) -> Tensor: ...


def one_thread() -> None:
    """Sums then come in one order, so results do not depend on the number of threads."""
    torch.set_num_threads(1)


@dataclass(frozen=True)
class Network(Term):
    architecture: Architecture
    field_starts: Ints
    side_fields: Ints
    vectors: Floats
    weights: Mapping[str, Floats]

    def arrays(self) -> dict[str, Array]:
        own = type(self.architecture)
        return {
            "architecture": np.array(
                [vars(own).get("kind", f"{own.__module__}.{own.__name__}"), self.architecture.model_dump_json()]
            ),
            "field_starts": self.field_starts,
            "side_fields": self.side_fields,
            "vectors": self.vectors,
            **self.weights,
        }

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> Self:
        kind, settings = arrays.pop("architecture")
        architecture = MODELS[kind](**json.loads(settings))
        assert isinstance(architecture, Architecture)
        return cls(architecture, arrays.pop("field_starts"), arrays.pop("side_fields"), arrays.pop("vectors"), arrays)

    @property
    def parameters(self) -> int:
        return self.vectors.size + sum(each.size for each in self.weights.values())

    @cached_property
    def _tensors(self) -> Weights:
        return {name: torch.from_numpy(each) for name, each in self.weights.items()}

    @cached_property
    def _lookup(self) -> tuple[Floats, Ints]:
        return padded(self.vectors), owners_of(self.field_starts.astype(np.int64))

    @cached_property
    def _widths(self) -> list[int]:
        nothing = torch.zeros(1, 0, self.vectors.shape[1])
        return [each.shape[1] for each in self.architecture.project(self._tensors, nothing, slice(0, 0))]

    def parts(self, side: Side, rows: Encoded) -> Array:
        parts = np.empty((len(rows), sum(self._widths)), np.float32)
        for block in blocks(len(rows), _ROWS_AT_A_TIME):
            parts[block] = self._project(side, rows, block)
        return parts

    def pair_logits(self, users: Array, items: Array, pairs: Encoded, user_rows: Ints, item_rows: Ints) -> Floats:
        logits = np.empty(len(pairs), np.float32)
        for block in blocks(len(pairs), _ROWS_AT_A_TIME):
            summed = users[user_rows[block]] + items[item_rows[block]] + self._project(Side.PAIR, pairs, block)
            logits[block] = self._head(summed)
        return logits

    def user_block(self, users: Array) -> Array:
        return users

    def add_tile(self, users: Array, items: Array, weight: float, tile: Floats) -> None:
        for block in blocks(len(items), max(1, _ROWS_AT_A_TIME // len(users))):
            summed = (items[block, None] + users).reshape(-1, users.shape[1])
            tile[block, : len(users)] += weight * self._head(summed).reshape(-1, len(users))

    def _project(self, side: Side, rows: Encoded, block: slice) -> Floats:
        one_thread()
        (table, field_of_slot), sparse = self._lookup, rows.sparse
        fields = slice(*self.side_fields[side : side + 2].tolist())
        offsets = sparse.indptr[block.start : block.stop + 1]
        pooled = embed(table, self.vectors.shape[1], fields, field_of_slot, offsets, sparse.indices, sparse.data)
        return torch.cat(self.architecture.project(self._tensors, torch.from_numpy(pooled), fields), 1).numpy()

    def _head(self, summed: Floats) -> Floats:
        one_thread()
        projections = list(torch.split(torch.from_numpy(summed), self._widths, 1))
        return self.architecture.head(self._tensors, projections, no_dropout).numpy()
