"""The one trainer of all networks: Adam for the layers, sparse AdaGrad for the embeddings, and an LR beside them."""

from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import torch
from pydantic import Field
from scipy.special import expit
from torch import Tensor

from nightrank.arrays import Array, Floats
from nightrank.components.models.batches import Batch, shuffled_batches
from nightrank.components.models.deep.embeddings import SparseAdagrad, embed
from nightrank.components.models.deep.layers import Dropout, Weights, across_fields, dropout_of, mlp, mlp_weights
from nightrank.components.models.deep.network import Architecture, Network, one_thread
from nightrank.components.models.descent import descend
from nightrank.components.models.fm import VECTOR_RANGES, FactorisationMachine, suited_prior
from nightrank.components.models.learner import Fit, Learner, Lesson, Penalty, Rate, Width
from nightrank.components.models.lr import LogisticRegression
from nightrank.components.models.updates import penalised, vector_table
from nightrank.components.scoring.predictor import Predictor
from nightrank.errors import ModelError

Layers = tuple[Annotated[int, Field(ge=1, le=4096)], ...]

_ROWS_FOR_WIDE_LAYERS, _FIELDS_FOR_WIDE_LAYERS = 100_000, 64


class DeepLearner(Learner, Architecture):
    """As it stands: lr, plus an MLP over the embeddings laid end to end."""

    moves: ClassVar[tuple[dict[str, float], ...]] = ({"vector_prior": 0.2, "vector_l2": 0.2},)
    ranges: ClassVar[dict[str, tuple[float, float]]] = {
        **VECTOR_RANGES,
        "learning_rate": (0.003, 1),
        "layer_rate": (1e-4, 0.02),
        "dropout": (0.01, 0.6),
    }

    dim: Width = 16
    hidden: Layers = (128, 64)
    dropout: Annotated[float, Field(ge=0, le=0.9)] = 0.1
    learning_rate: Rate = 0.05
    """Of the linear weights."""
    vector_rate: Rate = 0.01
    vector_l2: Penalty = 0.002
    vector_prior: Penalty = 200.0
    layer_rate: Rate = 0.002
    init_scale: Rate = 0.01
    batch_size: Annotated[int, Field(ge=1)] = 512
    max_epochs: Annotated[int, Field(ge=1)] = 60
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where the layers train. The embeddings stay in main memory."""
    precision: Literal["auto", "float32"] = "auto"
    """`auto` multiplies matrices in bfloat16 where the hardware can."""

    def suited(self, lesson: Lesson) -> dict[str, Any]:
        """A search starts from the prior that a brief FM prefers, since an FM's fits cost far less."""
        settings: dict[str, Any] = {
            "vector_rate": round(min(0.4, 3 / lesson.row_weight), 4),
            "vector_prior": suited_prior(lesson),
            "batch_size": int(np.clip(len(lesson.train) // 100, 16, self.batch_size)),
        }
        if len(lesson.train) >= _ROWS_FOR_WIDE_LAYERS and len(lesson.field_starts) <= _FIELDS_FOR_WIDE_LAYERS:
            settings["hidden"] = (256, 128)
        if lesson.search and lesson.valid and "vector_prior" not in self.model_fields_set:
            probe = FactorisationMachine(max_epochs=8)
            settings["vector_prior"] = max(settings["vector_prior"] / 100, probe.fit(lesson).settings["vector_prior"])
        return settings

    def weights(self, fields: int, rng: np.random.Generator) -> dict[str, Array]:
        return mlp_weights(fields * self.dim, self.hidden, rng)

    def project(self, weights: Weights, embeddings: Tensor, fields: slice) -> list[Tensor]:
        return [across_fields(weights["w0"], embeddings, fields)]

    def head(self, weights: Weights, projections: list[Tensor], drop: Dropout) -> Tensor:
        return mlp(weights, projections[0], drop)

    def linear(self) -> LogisticRegression | None:
        return LogisticRegression(learning_rate=self.learning_rate)

    def embeddings(self, lesson: Lesson, rng: np.random.Generator) -> tuple[Floats, tuple[int, ...]]:
        """The table before training, and the rounds that making it took."""
        table = vector_table(lesson.field_starts[-1], self.dim, self.init_scale, rng)
        return penalised(table, lesson, self.vector_l2, self.vector_prior), ()

    def train(self, lesson: Lesson) -> Fit:
        one_thread()
        rng = np.random.default_rng(lesson.seed)
        table, rounds = self.embeddings(lesson, rng)
        training = _Training(self, lesson, table, rng)
        fit = descend(lesson, self.max_epochs, training.epoch, training.current)
        return Fit(fit.predictor, rounds + fit.rounds, fit.curve)


class _Training:
    def __init__(self, model: DeepLearner, lesson: Lesson, table: Floats, rng: np.random.Generator) -> None:
        self.model, self.lesson, self.table, self.base_logit = model, lesson, table, lesson.base_logit
        self.fields = slice(0, len(lesson.field_starts) - 1)
        self.device = _device(model.device)
        self.bfloat16 = model.precision == "auto" and _has_bfloat16(self.device)
        self.weights = {
            name: torch.tensor(values, dtype=torch.float32, device=self.device, requires_grad=True)
            for name, values in model.weights(self.fields.stop, rng).items()
        }
        self.adam = torch.optim.Adam(self.weights.values(), fused=True)
        self.adagrad = SparseAdagrad(table, model.vector_rate)
        self.drop, self.linear = dropout_of(model.dropout, rng), model.linear()
        if self.linear:
            self.linear_table, self.crossing = self.linear.start(lesson, rng), self.linear.crossing(lesson)

    def epoch(self, rng: np.random.Generator) -> None:
        for batch in shuffled_batches(self.lesson, rng, self.model.batch_size):
            self._step(batch)

    def current(self) -> Fit:
        model, lesson = self.model, self.lesson
        weights = {name: each.detach().cpu().numpy().copy() for name, each in self.weights.items()}
        network = Network(model, lesson.field_starts, lesson.side_fields, self.table[:, : model.dim].copy(), weights)
        linear = self.linear.predictor(self.linear_table, 0, lesson).terms if self.linear else ()
        return Fit(Predictor.of(network, *linear, intercept=self.base_logit), (), {})

    def _step(self, batch: Batch) -> None:
        model, weights = self.model, self.weights
        pooled = embed(self.table, model.dim, self.fields, batch.field_of_slot, *batch[:3])
        embeddings = torch.from_numpy(pooled).to(self.device).requires_grad_()
        with torch.autocast(self.device, torch.bfloat16, self.bfloat16):
            logits = model.head(weights, model.project(weights, embeddings, self.fields), self.drop)
        errors = self._errors(batch, logits.detach().cpu().numpy() + np.float32(self.base_logit))
        self.adam.zero_grad()
        logits.backward(torch.from_numpy(errors).to(self.device))  # type: ignore[no-untyped-call]
        self.adam.param_groups[0]["lr"] = model.layer_rate * batch.pace
        self.adam.step()
        assert embeddings.grad is not None
        self.adagrad.step(batch, embeddings.grad.cpu().numpy())

    def _errors(self, batch: Batch, logits: Floats) -> Floats:
        """The loss's gradient in each logit. The linear part takes its own steps on the way."""
        if self.linear is None:
            return np.asarray((logits if batch.ratings else expit(logits)) - batch.labels)
        start = 0
        for piece in self.linear.with_crosses(batch, self.crossing):
            self.linear.step_beside(self.linear_table, piece, logits[start : start + len(piece.labels)])
            start += len(piece.labels)
        return logits


def _device(wanted: str) -> str:
    found = wanted != "cpu" and torch.cuda.is_available()
    if wanted == "cuda" and not found:
        raise ModelError("device: PyTorch finds no CUDA device. Use `device: auto`.")
    return "cuda" if found else "cpu"


def _has_bfloat16(device: str) -> bool:
    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
