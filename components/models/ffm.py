"""The field-aware factorisation machine (Juan 2016): b + Σ wᵢxᵢ + Σ_{i<j} ⟨v_{i,field(j)}, v_{j,field(i)}⟩xᵢxⱼ."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
from pydantic import Field

from nightrank.arrays import Floats, Ints, Scalar, kernel, owners_of
from nightrank.components.kernels.vector import (
    LANES,
    load,
    load_first,
    prefetch,
    scratch,
    splat,
    store,
    total,
)
from nightrank.components.models.batches import AHEAD, Batch, span, values_from
from nightrank.components.models.fm import VectorLearner
from nightrank.components.models.learner import Lesson, Rate, Width
from nightrank.components.models.updates import WEIGHT, Rates, loss_gradient, step_scalars
from nightrank.components.scoring.field_aware import QUAD, FieldAware, FieldSums, field_pairs
from nightrank.components.scoring.predictor import Predictor
from nightrank.components.scoring.quadratic import Quadratic


class FieldAwareFM(VectorLearner):
    dim: Width = 4
    init_scale: Rate = 0.03
    max_fields: Annotated[int, Field(ge=1)] = 48
    """With more features than this, neighbours on the same side share a field. The cost grows with its square."""

    def suited(self, lesson: Lesson) -> dict[str, float]:
        """A table of few fields has few pairs, so each needs longer vectors and can afford them."""
        fields = len(lesson.field_starts) - 2
        dim = self.dim if lesson.by_time or fields > 24 else 16 if fields <= 12 else 8
        return super().suited(lesson) | {"dim": dim}

    def start(self, lesson: Lesson, rng: np.random.Generator) -> Floats:
        """A row holds a vector for each field, then the scalars."""
        fields = len(self._fields(lesson)[0]) - 1
        table = super().start(lesson, rng)
        self._vectors(table, fields)[:, :, self.dim :] = 0
        return table

    def row_width(self, lesson: Lesson) -> int:
        return (len(self._fields(lesson)[0]) - 1) * self._padded_dim

    def batches(self, lesson: Lesson, rng: np.random.Generator) -> Iterator[Batch]:
        field_of_slot = owners_of(self._fields(lesson)[0].astype(np.int64))
        return (batch._replace(field_of_slot=field_of_slot) for batch in super().batches(lesson, rng))

    def step(self, table: Floats, batch: Batch, base_logit: float) -> None:
        _step(table, batch, FieldSums.of(batch.field_of_slot, self.dim), np.float32(base_logit), self.rates(batch.pace))

    def predictor(self, table: Floats, base_logit: float, lesson: Lesson) -> Predictor:
        field_starts, side_fields = self._fields(lesson)
        pairs = FieldAware(
            field_starts, side_fields, self._vectors(table, len(field_starts) - 1)[:, :, : self.dim].copy()
        )
        return Predictor.of(Quadratic.of_weights(table[:, WEIGHT - LANES].copy()), pairs, intercept=base_logit)

    def _fields(self, lesson: Lesson) -> tuple[Ints, Ints]:
        """The first slot of each field, and the first field of each side."""
        sides = lesson.side_fields
        firsts = np.union1d(np.arange(0, sides[-1], -(-sides[-1] // self.max_fields)), sides)
        return lesson.field_starts[firsts], np.searchsorted(firsts, sides).astype(np.int32)

    @property
    def _padded_dim(self) -> int:
        return self.dim + -self.dim % QUAD

    def _vectors(self, table: Floats, fields: int) -> Floats:
        return table[:, : fields * self._padded_dim].reshape(len(table), fields, -1)


@kernel
def _step(table: Floats, batch: Batch, room: FieldSums, base_logit: Scalar, rates: Rates) -> None:
    slots, values, turned, work = batch.slots, batch.values, room.turned, scratch(np.float32)
    stride, width = table.shape[1], turned.shape[1]
    for row in range(len(batch.labels)):
        start, stop = span(batch, row)
        logit = base_logit + field_pairs(table, room, slots[start:stop], values[start:stop])
        for at in range(np.uint64(start), np.uint64(stop)):
            logit += values[at] * table[slots[at], width + WEIGHT]
        error = loss_gradient(logit, batch.labels[row], batch.ratings)
        for first in range(start, stop, LANES):
            these, x = slots[first : min(first + LANES, stop)], values_from(batch, first, stop)[0]
            for at, slot in enumerate(these):
                squares, facing = splat(0), room.field_of_slot[slot] * width
                for lane in range(0, width, LANES):
                    squares += load(turned, facing + lane) * load(turned, facing + lane)
                work[at] = total(squares)
            squares = error * error / np.float32(width) * x * x * load_first(work, 0, len(these))
            size, penalty = step_scalars(table, batch, first, stop, error, squares, rates)
            store(work, 0, 1 - size * penalty)
            store(work, LANES, size * error * x)
            for at, slot in enumerate(these):
                facing, soon, value = (
                    room.field_of_slot[slot] * width,
                    slots[first + at + AHEAD // 2],
                    values[first + at],
                )
                keep, pull = work[at], work[LANES + at]
                prefetch(table, soon * stride + width)
                prefetch(room.field_of_slot, soon)
                for lane in range(0, width, LANES):
                    prefetch(table, soon * stride + lane)
                    # `turned` holds the slot's pairing with itself, which is no part of the score.
                    kept = (keep + pull * value * load(room.own, facing + lane)) * load(table, slot * stride + lane)
                    store(table, slot * stride + lane, kept - pull * load(turned, facing + lane))
