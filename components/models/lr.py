"""Logistic regression: b + Σ wᵢxᵢ, with a hashed weight for each pair of values of any crossed features."""

from collections.abc import Iterator
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from nightrank.arrays import Array, Flags, Floats, Scalar, inlined, kernel
from nightrank.components.kernels.vector import LANES, aligned_zeros, gather_two, prefetch, scatter_two, splat, total
from nightrank.components.models.batches import AHEAD, Batch, span, values_from
from nightrank.components.models.descent import SparseLearner
from nightrank.components.models.learner import Lesson, Rate
from nightrank.components.models.updates import WEIGHT, WEIGHT_SQUARES, adagrad, loss_gradient
from nightrank.components.scoring.crosses import Crosses, Crossing, cross_row, crossed_fields
from nightrank.components.scoring.predictor import Predictor
from nightrank.components.scoring.quadratic import Quadratic
from nightrank.components.scoring.term import Term
from nightrank.errors import ModelError, did_you_mean


class LogisticRegression(SparseLearner):
    crosses: tuple[tuple[str, str], ...] = ()
    """Pairs of feature names, such as [user.gender, item.category]."""
    hash_bits: Annotated[int, Field(ge=8, le=28)] = 20
    """The crosses share 2 to this power of weights."""
    cross_scale: Rate = 1.0
    """Scales the crosses' values, and so how fast they learn beside the plain weights."""

    scalars: ClassVar[int] = 2

    def crossed(self, lesson: Lesson) -> Flags | None:
        if not self.crosses:
            return None
        names = lesson.naming.field_names if lesson.naming else []
        for name in (name for pair in self.crosses for name in pair if name not in names):
            raise ModelError(f'crosses: there is no feature "{name}".{did_you_mean(name, names)}')
        return crossed_fields(len(names), np.array([[names.index(name) for name in pair] for pair in self.crosses]))

    def crossing(self, lesson: Lesson) -> Crossing | None:
        crossed = self.crossed(lesson)
        if crossed is None:
            return None
        assert lesson.naming is not None
        return Crossing(lesson.field_of_slot, lesson.naming.slot_keys, crossed, 2**self.hash_bits)

    def start(self, lesson: Lesson, rng: np.random.Generator) -> Floats:
        crossing = self.crossing(lesson)
        return weight_table(lesson.field_starts[-1] + (crossing.size if crossing else 0), self.scalars)

    def batches(self, lesson: Lesson, rng: np.random.Generator) -> Iterator[Batch]:
        crossing = self.crossing(lesson)
        for batch in self.plain_batches(lesson, rng):
            yield from self.with_crosses(batch, crossing)

    def plain_batches(self, lesson: Lesson, rng: np.random.Generator) -> Iterator[Batch]:
        return super().batches(lesson, rng)

    def with_crosses(self, batch: Batch, crossing: Crossing | None) -> Iterator[Batch]:
        """The batch with its crosses as further slots, in pieces that fit the cache."""
        if crossing is None:
            yield batch
            return
        room = int(np.diff(batch.offsets).max() + 1) ** 2 // 2 + 1
        slots, values = np.zeros(2**16 + room + AHEAD, np.uint32), np.empty(2**16 + room, np.float32)
        offsets, start = np.zeros(len(batch.offsets), np.uint64), 0
        while start < len(batch.labels):
            stop = _add_crosses(batch, start, crossing, np.float32(self.cross_scale), room, offsets, slots, values)
            labels, rows = batch.labels[start:stop], batch.rows[start:stop]
            yield batch._replace(offsets=offsets, slots=slots, values=values, labels=labels, rows=rows)
            start = stop

    def step(self, table: Floats, batch: Batch, base_logit: float) -> None:
        self.step_beside(table, batch, np.full(len(batch.labels), base_logit, np.float32))

    def step_beside(self, table: Floats, batch: Batch, others: Floats) -> None:
        """`others` holds the rest of each row's logit, and is left holding the loss's gradient in it."""
        _step(table, batch, others, np.float32(batch.pace * self.learning_rate), np.float32(self.l2))

    def predictor(self, table: Floats, base_logit: float, lesson: Lesson) -> Predictor:
        slots = lesson.field_starts[-1]
        terms: list[Term] = [Quadratic.of_weights(table[:slots, WEIGHT].copy())]
        if crossing := self.crossing(lesson):
            weights = table[slots:, WEIGHT] * np.float32(self.cross_scale)
            terms.append(Crosses(lesson.field_starts, crossing.slot_keys, crossing.crossed, weights))
        return Predictor.of(*terms, intercept=base_logit)


def weight_table(slots: int, scalars: int = 2) -> Floats:
    table: Floats = aligned_zeros(slots, scalars)
    table[:, WEIGHT_SQUARES] = 1
    return table


@inlined
def linear_gradient(table: Floats, batch: Batch, row: int, logit: Scalar) -> Scalar:
    (start, stop), summed = span(batch, row), splat(0)
    for at in range(start + AHEAD, stop + AHEAD):
        prefetch(table, batch.slots[np.uint64(at)] * table.shape[1])
    for first in range(start, stop, LANES):
        summed += values_from(batch, first, stop)[0] * gather_two(table, table.shape[1], 0, batch.slots, first)[WEIGHT]
    return loss_gradient(logit + total(summed), batch.labels[row], batch.ratings)


@kernel
def _step(table: Floats, batch: Batch, others: Floats, rate: Scalar, l2: Scalar) -> None:
    """Each row is scored before the one before it is learned, so that the CPU can work on both at once."""
    others[0] = linear_gradient(table, batch, 0, others[0])
    for row in range(len(batch.labels)):
        if row + 1 < len(batch.labels):
            others[row + 1] = linear_gradient(table, batch, row + 1, others[row + 1])
        (start, stop), error = span(batch, row), others[row]
        for first in range(start, stop, LANES):
            x, present = values_from(batch, first, stop)
            weight, squares = gather_two(table, 2, 0, batch.slots, first)
            stepped = adagrad(weight, squares, error * x + l2 * present * weight, rate)
            scatter_two(table, 2, 0, batch.slots, first, stepped)


@kernel
def _add_crosses(
    batch: Batch, first: int, crossing: Crossing, scale: Scalar, room: int, offsets: Array, slots: Array, values: Floats
) -> int:
    """Takes rows from `first` on while there is room for one more, and returns where it stopped."""
    row, end = first, 0
    while row < len(batch.labels) and end + room <= len(values):
        start = end
        for at in range(batch.offsets[row], batch.offsets[row + 1]):
            slots[end], values[end] = batch.slots[at], batch.values[at]
            end += 1
        places, products = slots[end:], values[end:]
        count = cross_row(crossing, slots[start:end], values[start:end], places, products)
        for at in range(count):
            places[at] += np.uint32(len(crossing.slot_keys))
            products[at] *= scale
        row, end = row + 1, end + count
        offsets[row - first] = end
    return row
