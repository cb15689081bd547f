"""The training loop that all sparse models share: AdaGrad, one row at a time, on one thread.

A model keeps all that belongs to a slot (vectors, weight, optimiser state) in one aligned row of a
table, and supplies the kernel that makes a pass over a batch.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from nightrank.arrays import Array, Floats, Ints, Offsets, Scalar, blocks, inlined, kernel
from nightrank.components.kernels.vector import (
    LANES,
    SCRATCH,
    Vector,
    aligned_zeros,
    first_lanes,
    gather_four,
    load,
    load_first,
    maximum,
    minimum,
    prefetch,
    scatter_four,
    sqrt,
    store,
    whole_vectors,
)
from nightrank.components.models.learner import EarlyStopping, Fit, Learner, Lesson
from nightrank.components.models.memory import Memory
from nightrank.components.scoring.predictor import Predictor

Rate = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Penalty = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Width = Annotated[int, Field(ge=1, le=SCRATCH // 2)]

WEIGHT, WEIGHT_SQUARES, VECTOR_SQUARES, PENALTY = range(4)
"""Places in the scalars that follow a slot's vector."""
LEADER = VECTOR_SQUARES
"""FTRL's z, in the place that only AdaGrad needs."""

_BATCH_SLOTS = 1 << 17
AHEAD = 48
_RECENCY = 0.5
_ROWS_A_DRAW = 4
_LAST_PACE_IN_A_LOG = 0.5
"""A log's newest rows come last, and must still count."""


class Batch(NamedTuple):
    """Offsets and slots are unsigned, which spares kernels the test for a negative index."""

    offsets: Array
    slots: Array
    values: Floats
    labels: Floats
    rows: Offsets
    """Their numbers in the training set."""
    pace: float
    """Scales the learning rates. It falls through each epoch, so the last rows leave little noise."""
    ratings: bool
    field_of_slot: Ints


class Rates(NamedTuple):
    weights: Scalar
    l2: Scalar
    vectors: Scalar


class SparseLearner(Learner):
    moves: ClassVar[tuple[dict[str, float], ...]] = ({"learning_rate": 3},)
    ranges: ClassVar[dict[str, tuple[float, float]]] = {"learning_rate": (0.003, 2), "l2": (1e-6, 0.1)}

    learning_rate: Rate = 0.05
    l2: Penalty = 0.0
    """On the weights of the slots in each row."""
    max_epochs: Annotated[int, Field(ge=1)] = 100
    warm_start: bool = False
    """Continue from the night before, on the days that it had not trained on."""

    @abstractmethod
    def start(self, lesson: Lesson, rng: np.random.Generator) -> Floats:
        """The table before training."""

    @abstractmethod
    def step(self, table: Floats, batch: Batch, base_logit: float) -> None: ...

    @abstractmethod
    def predictor(self, table: Floats, base_logit: float, lesson: Lesson) -> Predictor:
        """A copy of the model as it stands."""

    def batches(self, lesson: Lesson, rng: np.random.Generator) -> Iterator[Batch]:
        return shuffled_batches(lesson, rng)

    def resume(self, table: Floats, memory: Memory, slot_keys: Array) -> None:
        memory.restore(table, slot_keys)

    def train(self, lesson: Lesson) -> Fit:
        table, base_logit = self.start(lesson, np.random.default_rng(lesson.seed)), lesson.base_logit
        keys = lesson.naming.slot_keys if lesson.naming and (self.warm_start or lesson.memory) else None
        if lesson.memory and keys is not None:
            self.resume(table, lesson.memory, keys)
            base_logit = lesson.memory.base_logit

        def epoch(rng: np.random.Generator) -> None:
            for batch in self.batches(lesson, rng):
                self.step(table, batch, base_logit)

        def current() -> Fit:
            memory = None if keys is None else Memory(keys, table.copy(), base_logit)
            return Fit(self.predictor(table, base_logit, lesson), (), {}, memory=memory)

        return descend(lesson, self.max_epochs, epoch, current)


def descend(
    lesson: Lesson, max_epochs: int, epoch: Callable[[np.random.Generator], None], current: Callable[[], Fit]
) -> Fit:
    """`epoch` makes one pass, and `current` copies the model as it stands."""
    rng = np.random.default_rng([lesson.seed, 1])
    if not lesson.valid:
        for _ in range(lesson.rounds[-1]):
            epoch(rng)
        return replace(current(), rounds=lesson.rounds[-1:])
    stopping = EarlyStopping(lesson.valid.labels, lesson.ratings, patience=2)
    for number in range(1, 1 + max_epochs):
        epoch(rng)
        fit = current()
        if stopping.improves(number, fit.predictor.logits(lesson.valid)):
            best = fit
        if stopping.exhausted:
            break
    return replace(best, rounds=(stopping.best_round,), curve=stopping.curve)


def shuffled_batches(lesson: Lesson, rng: np.random.Generator, size: int | None = None) -> Iterator[Batch]:
    """One epoch. Newer rows tend to come later, so they have the last word."""
    rows, recency = len(lesson.train), _RECENCY * lesson.by_time
    # Of very many rows a few neighbours stay together, which spares most of the cache misses.
    together = int(np.clip(rows // 100_000, 1, 8))
    runs = np.empty(-(-rows // together), np.int64)
    _draw_order(rng.random(len(runs), np.float32), recency, np.zeros(len(runs) // _ROWS_A_DRAW + 2, np.int32), runs)
    order = (runs[:, None] * together + np.arange(together)).ravel()
    order = order[order < rows]
    for batch in batches_in(order, lesson, size):
        # Now and then a value is hidden, so that the slots for unseen values are trained too.
        slots, count = batch.slots, int(batch.offsets[-1])
        hidden = rng.integers(count, size=count // 200)
        slots[hidden] = lesson.field_starts[lesson.field_of_slot[slots[hidden]]]
        yield batch


def batches_in(order: Offsets, lesson: Lesson, size: int | None = None) -> Iterator[Batch]:
    """These rows, joined from the three sides a batch at a time so that they stay in the cache."""
    train = lesson.train
    sides = tuple(
        (side.sparse.indptr.astype(np.int64), side.sparse.indices.astype(np.int32, copy=False), side.sparse.data)
        for side in train.sides
    )
    longest = sum(int(np.diff(offsets).max()) for offsets, _, _ in sides)
    size = size or max(1, min(_BATCH_SLOTS // longest, len(train) // 32))
    slots, values = np.zeros(size * longest + AHEAD, np.uint32), np.zeros(size * longest + AHEAD, np.float32)
    fall = 1 - _LAST_PACE_IN_A_LOG * lesson.by_time
    for block in blocks(len(order), size):
        rows = order[block]
        offsets = np.zeros(len(rows) + 1, np.uint64)
        _gather(sides, np.column_stack([train.user_rows[rows], train.item_rows[rows], rows]), offsets, slots, values)
        labels = train.labels[rows].astype(np.float32)
        yield Batch(
            offsets,
            slots,
            values,
            labels,
            rows,
            1 - fall * block.start / len(order),
            lesson.ratings,
            lesson.field_of_slot,
        )


def vector_table(slots: int, dim: int, scale: float, rng: np.random.Generator) -> Floats:
    """Rows of a random vector followed by a vector's worth of scalars."""
    width = whole_vectors(dim)
    table: Floats = aligned_zeros(slots, width + LANES)
    table[:, :dim] = (rng.random((slots, dim), np.float32) - 0.5) * np.float32(scale * 12**0.5)
    table[:, width + WEIGHT_SQUARES] = 1
    table[:, width + VECTOR_SQUARES] = 0.01
    return table


def penalised(table: Floats, lesson: Lesson, l2: float, prior: float) -> Floats:
    """Write into a `vector_table` the L2 penalty that each slot's vector pays at each use.

    `prior` is paid once an epoch, shared among the uses, so it holds rare slots near zero and leaves common ones free.
    """
    table[:, PENALTY - LANES] = l2 + prior / lesson.slot_uses.clip(1)
    return table


@inlined
def fetch_ahead(table: Floats, slots: Array, at: int) -> None:
    """Ask for the ends of a row that will be needed soon. A batch's slots run on far enough for this."""
    row = slots[at + np.uint64(AHEAD)] * table.shape[1]
    prefetch(table, row)
    prefetch(table, row + table.shape[1] - 1)


@inlined
def span(batch: Batch, row: int) -> tuple[Any, Any]:
    return np.int64(batch.offsets[row]), np.int64(batch.offsets[row + 1])


@inlined
def values_from(batch: Batch, first: int, stop: int) -> tuple[Vector, Vector]:
    """Kernels update a row's scalars 16 slots at a time: their values, and ones, with zeros beyond the row's end."""
    return load_first(batch.values, first, stop - first), first_lanes(1, stop - first)


@inlined
def residual(logit: Scalar, label: Scalar) -> Scalar:
    """The gradient of log loss in the logit."""
    return np.float32(1) / (np.float32(1) + np.exp(-logit)) - label


@inlined
def loss_gradient(logit: Scalar, label: Scalar, ratings: bool) -> Scalar:
    return logit - label if ratings else residual(logit, label)


@inlined
def adagrad(weight: Vector, squares: Vector, gradient: Vector, rate: Scalar) -> tuple[Vector, Vector]:
    """The new weight and accumulator."""
    squares += gradient * gradient
    return weight - rate * gradient / sqrt(squares), squares


@inlined
def step_size(squares: Vector, rate: Scalar, penalty: Vector) -> Vector:
    """AdaGrad's, made proximal so that no L2 penalty can overshoot zero."""
    return rate / (sqrt(squares) + rate * penalty)


@inlined
def step_scalars(
    table: Floats, batch: Batch, first: int, stop: int, error: Scalar, squares: Vector, rates: Rates
) -> tuple[Vector, Vector]:
    """Step 16 slots' weights in a `vector_table`, and add `squares` to their vectors' accumulators.

    Returns the step size and the penalty of each vector.
    """
    (x, present), width = values_from(batch, first, stop), table.shape[1]
    weight, weight_squares, vector_squares, penalty = gather_four(table, width, width - LANES, batch.slots, first)
    weight, weight_squares = adagrad(weight, weight_squares, error * x + rates.l2 * present * weight, rates.weights)
    vector_squares += present * squares
    scatter_four(table, width, width - LANES, batch.slots, first, (weight, weight_squares, vector_squares, penalty))
    return step_size(vector_squares, rates.vectors, penalty), penalty


@inlined
def move_vectors(table: Floats, batch: Batch, first: int, stop: int, factors: Floats, target: Floats) -> None:
    """Each of 16 slots' vectors becomes its factor times itself, plus its second factor times `target`."""
    for lane in range(0, table.shape[1] - LANES, LANES):
        towards = load(target, lane)
        for at in range(min(LANES, stop - first)):
            place = batch.slots[np.uint64(first + at)] * table.shape[1] + lane
            store(table, place, factors[at] * load(table, place) + factors[LANES + at] * towards)


@inlined
def follow_leader(
    table: Floats, scalars: int, batch: Batch, row: int, error: Scalar, rate: Scalar, l1: Scalar, l2: Scalar
) -> None:
    """FTRL-Proximal (McMahan 2013) with β = 1, on a row's weights. The accumulator starts at one, so it holds 1 + n."""
    (start, stop), pace = span(batch, row), np.float32(1) / rate
    for first in range(start, stop, LANES):
        x, present = values_from(batch, first, stop)
        weight, before, z, spare = gather_four(table, table.shape[1], scalars, batch.slots, first)
        after = before + error * x * error * x
        root = sqrt(after - 1)
        z += error * x - (root - sqrt(before - 1)) * pace * weight
        weight = (1 - present) * weight + present * (minimum(maximum(z, -l1), l1) - z) / ((1 + root) * pace + l2)
        scatter_four(table, table.shape[1], scalars, batch.slots, first, (weight, after, z, spare))


@kernel
def _draw_order(draws: Floats, recency: float, starts: Ints, order: Offsets) -> None:
    """A counting sort by each row's draw, plus `recency` times its place in the rows."""
    scale, drift = (len(starts) - 1) / (1 + recency), recency / len(draws)
    for row in range(len(draws)):
        starts[int((draws[row] + drift * row) * scale) + 1] += 1
    for bucket in range(1, len(starts)):
        starts[bucket] += starts[bucket - 1]
    for row in range(len(draws)):
        bucket = int((draws[row] + drift * row) * scale)
        order[starts[bucket]] = row
        starts[bucket] += 1


@kernel
def _gather(
    sides: tuple[tuple[Offsets, Ints, Floats], ...],
    rows: Offsets,
    offsets: Array,
    slots: Array,
    values: Floats,
) -> None:
    end = 0
    for row in range(len(rows)):
        for side in range(len(sides)):
            starts, side_slots, side_values = sides[side]
            prefetch(starts, rows[min(row + 16, len(rows) - 1), side])
            soon = rows[min(row + 8, len(rows) - 1), side]
            for at in range(starts[soon], starts[soon + 1] + LANES - 1, LANES):
                prefetch(side_slots, at)
                prefetch(side_values, at)
            first = starts[rows[row, side]]
            count = starts[rows[row, side] + 1] - first
            for at in range(0, count, LANES):
                store(slots, end + at, load_first(side_slots, first + at, count - at))
                store(values, end + at, load_first(side_values, first + at, count - at))
            end += count
        offsets[row + 1] = end
