"""FNN (Zhang 2016): an MLP over embeddings that start as a trained FM's weight and vector."""

from dataclasses import replace
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from nightrank.arrays import Array, Floats
from nightrank.components.models.deep.trainer import DeepLearner
from nightrank.components.models.fm import FactorisationMachine
from nightrank.components.models.learner import Lesson, Width


class Fnn(DeepLearner):
    kind: ClassVar[str] = "fnn"

    dim: Annotated[Width, Field(ge=2)] = 16
    """One for the FM's weight, and the rest for its vector."""

    def weights(self, fields: int, rng: np.random.Generator) -> dict[str, Array]:
        """Two units of each layer start out carrying Σw and -Σw, so that training begins at the FM's linear score."""
        weights, layers = super().weights(fields, rng), len(self.hidden)
        if min(self.hidden, default=0) < 2:
            return weights
        carried = np.resize(np.eye(self.dim)[0], fields * self.dim)
        for layer in range(layers):
            weights[f"w{layer}"][:, :2] = carried[:, None] * [1, -1]
            carried = np.pad([1.0, -1.0], (0, self.hidden[layer] - 2))
        weights[f"w{layers}"] = carried[:, None] + 0.1 * weights[f"w{layers}"]
        return weights

    def linear(self) -> None:
        return None

    def embeddings(self, lesson: Lesson, rng: np.random.Generator) -> tuple[Floats, tuple[int, ...]]:
        table, _ = super().embeddings(lesson, rng)
        machine = FactorisationMachine(
            dim=self.dim - 1, learning_rate=self.learning_rate, vector_prior=self.vector_prior
        )
        fit = machine.fit(replace(lesson, rounds=lesson.rounds[:1], search=False))
        trained = fit.predictor.terms[0].arrays()
        table[:, : self.dim] = np.column_stack([trained["linear"], trained["vectors"]])
        return table, fit.rounds
