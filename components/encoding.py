"""From raw feature rows to what models take: slots for the sparse ones, raw numbers for trees.

Each feature owns a run of slots. The first stands for values that are missing, rare or unseen.
A number falls in a bin between two knots and is shared between their slots by nearness. Hard bins
would need many more slots for the same detail, and each slot is one more weight to overfit.
Slot 0 belongs to no feature and is active in every row: it is the bias.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse
from pydantic import BaseModel

from nightrank.arrays import Array, Floats, Ints, kernel, offsets_of, owners_of
from nightrank.components.kernels.vector import count_up_to
from nightrank.components.scoring.rows import MISSING, Encoded, Rows, Side
from nightrank.components.vocabulary import Vocabulary as Vocabulary
from nightrank.components.vocabulary import slot_rows, without_weights
from nightrank.errors import ModelError
from nightrank.feature_store.frame import Frame, memberships

MAX_KNOTS = 16
_QUANTILE_ROWS = 50_000
_IDS = ("user_id", "item_id")
_TREE_CATEGORIES = 100
"""Trees leave features with more values than this to their counters."""
_TREE_TAGS = 128
"""In a flat table, trees get a column for each of this many of a feature's commonest tags."""


@dataclass(frozen=True)
class Examples:
    """Raw rows, as a user part, an item part and a pair part."""

    users: Frame
    items: Frame
    pairs: Frame
    user_rows: Ints
    item_rows: Ints
    labels: Array
    user_codes: Ints
    """For each row, whose it is."""

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: Array) -> "Examples":
        users, user_rows = np.unique(self.user_rows[rows], return_inverse=True)
        items, item_rows = np.unique(self.item_rows[rows], return_inverse=True)
        frames = self.users.take(users), self.items.take(items), self.pairs.take(rows)
        pointers = user_rows.astype(np.int32), item_rows.astype(np.int32)
        return Examples(*frames, *pointers, self.labels[rows], self.user_codes[rows])

    @classmethod
    def flat(cls, features: Frame, labels: Array) -> "Examples":
        """A table with no users or items: every feature is the pair's."""
        nobody, first = Frame.of(1, {}), np.zeros(len(labels), np.int32)
        return cls(nobody, nobody, features, first, first, labels, first)

    @classmethod
    def concat(cls, parts: Sequence["Examples"]) -> "Examples":
        user_starts = offsets_of(np.array([len(part.users) for part in parts])).tolist()
        item_starts = offsets_of(np.array([len(part.items) for part in parts])).tolist()
        return cls(
            Frame.concat([part.users for part in parts]),
            Frame.concat([part.items for part in parts]),
            Frame.concat([part.pairs for part in parts]),
            np.concatenate([part.user_rows + user_starts[at] for at, part in enumerate(parts)]),
            np.concatenate([part.item_rows + item_starts[at] for at, part in enumerate(parts)]),
            np.concatenate([part.labels for part in parts]),
            np.concatenate([part.user_codes for part in parts]),
        )


class SideEncoder(BaseModel):
    knots: dict[str, list[float]]
    vocabularies: dict[str, Vocabulary]

    @classmethod
    def fit(
        cls, frame: Frame, rows: Ints, sample: Ints, knots: int, min_count: int, counters: bool = True
    ) -> "SideEncoder":
        """`rows` points to the frame from every training row, and `sample` from some.

        Without `counters` to stand in for features of many values, trees see them all.
        """
        sampled = frame.numbers.take(sample, axis=0).T
        numbers = {name: _knots(values, knots) for name, values in zip(frame.names, sampled, strict=True)}
        uses = np.bincount(rows, minlength=len(frame))
        vocabularies = {}
        for name, column in frame.categories.items():
            offsets, codes, dictionary = memberships(without_weights(column)[0])
            counts = np.bincount(codes, uses[owners_of(offsets)], len(dictionary))
            kept = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= min_count)]
            tags = pa.types.is_list(column.type)
            vocabularies[name] = Vocabulary(
                values=dictionary.take(kept).to_pylist(),
                tags=tags,
                for_trees=not counters or (name not in _IDS and len(kept) <= _TREE_CATEGORIES),
                tree_tags=min(len(kept), _TREE_TAGS) if tags and not counters else 0,
            )
        return cls(knots=numbers, vocabularies=vocabularies)

    @property
    def sizes(self) -> list[int]:
        """How many slots each feature owns."""
        bins = [len(knots) + 1 for knots in self.knots.values()]
        return bins + [len(vocabulary.values) + 1 for vocabulary in self.vocabularies.values()]

    @property
    def dense_names(self) -> list[str]:
        return [
            *self.knots,
            *(name for name, vocabulary in self.vocabularies.items() if vocabulary.for_trees),
            *(f"{name}={tag}" for name, each in self.vocabularies.items() for tag in each.values[: each.tree_tags]),
        ]

    @property
    def slot_keys(self) -> list[Array]:
        """For each feature, a hash of what each of its slots stands for."""
        meanings = {name: [f"{at} of {len(knots)}" for at in range(len(knots))] for name, knots in self.knots.items()}
        meanings |= {name: vocabulary.values for name, vocabulary in self.vocabularies.items()}
        keys = []
        for name, values in meanings.items():
            hashes = np.append(np.uint64(0), pd.util.hash_array(np.array(values, object), categorize=False))
            keys.append(pd.util.hash_array(hashes ^ np.uint64(zlib.crc32(name.encode()) + 1)))
        return keys

    @cached_property
    def knot_matrix(self) -> Floats:
        matrix = np.full((len(self.knots), MAX_KNOTS), np.nan, np.float32)
        for row, knots in zip(matrix, self.knots.values(), strict=True):
            row[: len(knots)] = knots
        return matrix

    def encode(self, frame: Frame, first_slot: int, all_slots: int, bias: bool) -> Encoded:
        self.require(frame)
        starts = (first_slot + offsets_of(np.array(self.sizes))).astype(np.int32)
        columns = np.array([frame.names.index(name) for name in self.knots], np.int32)
        slots = np.zeros((len(frame), 2 * len(columns) + bias), np.int32)
        weights = np.ones(slots.shape, np.float32)
        dense = np.empty((len(frame), len(self.dense_names)), np.float32)
        _bin(frame.numbers, columns, self.knot_matrix, starts, slots, weights, dense)
        offsets = np.arange(len(frame) + 1) * slots.shape[1]
        sparse = slot_rows(
            weights.ravel(), slots.ravel(), offsets, starts[len(columns)] if self.vocabularies else all_slots
        )
        if not self.vocabularies:
            return Encoded(sparse, dense)

        fields = {name: each.encode(frame.categories[name]) for name, each in self.vocabularies.items()}
        # Of several tags, trees see the rarest.
        for_trees = [
            np.maximum.reduceat(fields[name].indices, fields[name].indptr[:-1])
            for name, each in self.vocabularies.items()
            if each.for_trees
        ]
        for_trees += [
            fields[name][:, 1 : 1 + each.tree_tags].toarray()
            for name, each in self.vocabularies.items()
            if each.tree_tags
        ]
        if for_trees:
            dense[:, len(columns) :] = np.column_stack(for_trees)
        sparse = scipy.sparse.hstack([sparse, *fields.values()], format="csr")
        return Encoded(slot_rows(sparse.data, sparse.indices, sparse.indptr, all_slots), dense)

    def require(self, frame: Frame) -> None:
        missing = (self.knots.keys() - frame.names) | (self.vocabularies.keys() - frame.categories.keys())
        if missing:
            raise ModelError(f"it needs features that are gone or have changed type: {', '.join(sorted(missing))}")


class Encoder(BaseModel):
    sides: tuple[SideEncoder, SideEncoder, SideEncoder]

    @classmethod
    def fit(cls, examples: Examples, min_count: int) -> "Encoder":
        # Positives get half of the sample, so that the bins are fine where the top of a list is decided.
        by_label = [np.flatnonzero(examples.labels == label) for label in (0, 1)]
        picks = np.linspace(0, 1, _QUANTILE_ROWS // 2, endpoint=False)
        sample = np.concatenate([rows[(picks * len(rows)).astype(int)] for rows in by_label if len(rows)])
        knots = int(np.clip(min(map(len, by_label)) ** (1 / 3) / 6, 5, MAX_KNOTS))
        users, items = examples.user_rows, examples.item_rows
        return cls(
            sides=(
                SideEncoder.fit(examples.users, users, users[sample], knots, min_count),
                SideEncoder.fit(examples.items, items, items[sample], knots, min_count),
                SideEncoder.fit(examples.pairs, sample, sample, knots, min_count),
            )
        )

    @classmethod
    def fit_flat(cls, features: Frame, min_count: int) -> "Encoder":
        """For `Examples.flat`."""
        rows, nothing = np.arange(len(features), dtype=np.int32), SideEncoder(knots={}, vocabularies={})
        knots = int(np.clip(len(rows) ** (1 / 3) / 3, 5, MAX_KNOTS))
        sample = rows[:: -(-len(rows) // _QUANTILE_ROWS)]
        return cls(sides=(nothing, nothing, SideEncoder.fit(features, rows, sample, knots, min_count, counters=False)))

    @cached_property
    def field_starts(self) -> Ints:
        """The first slot of the bias and of each feature, then the number of slots."""
        return offsets_of(np.array([1, *(size for side in self.sides for size in side.sizes)])).astype(np.int32)

    @property
    def field_names(self) -> list[str]:
        return ["", *(name for side in self.sides for name in (*side.knots, *side.vocabularies))]

    @cached_property
    def slot_keys(self) -> Array:
        """They stay the same from one encoder to the next, where slot numbers do not."""
        return np.concatenate([np.zeros(1, np.uint64), *(keys for side in self.sides for keys in side.slot_keys)])

    @property
    def dense_names(self) -> list[str]:
        return [name for side in self.sides for name in side.dense_names]

    def encode_side(self, side: Side, frame: Frame) -> Encoded:
        first = self.field_starts[1 + sum(len(earlier.sizes) for earlier in self.sides[:side])]
        return self.sides[side].encode(frame, first, self.field_starts[-1], bias=side == Side.USER)

    def encode(self, examples: Examples) -> Rows:
        users, items, pairs = map(self.encode_side, Side, (examples.users, examples.items, examples.pairs))
        return Rows(users, items, pairs, examples.user_rows, examples.item_rows, examples.labels)


def _knots(values: Floats, count: int) -> list[float]:
    """Quantiles, closer together in the tails. No single value takes more than one bin's share of the rows."""
    distinct, rows = np.unique(values[np.isfinite(values)].clip(MISSING / 10, -MISSING), return_counts=True)
    if len(distinct) > MAX_KNOTS:
        rows = np.minimum(rows, rows.sum() // count)
        levels = np.sin(np.linspace(0.04, np.pi / 2 - 0.04, count)) ** 2
        distinct = np.unique(distinct[np.searchsorted(np.cumsum(rows), rows.sum() * levels)])
    return distinct.tolist() or [0.0]


@kernel
def _bin(
    numbers: Floats, columns: Ints, knots: Floats, starts: Ints, slots: Ints, weights: Floats, dense: Floats
) -> None:
    zero, one = np.float32(0), np.float32(1)
    for row in range(len(numbers)):
        for at in range(len(columns)):
            value = numbers[row, np.uint32(columns[at])]
            known, last = np.isfinite(value), starts[at + 1] - starts[at] - 2
            below = count_up_to(knots, at * MAX_KNOTS, (at + 1) * MAX_KNOTS, value)
            low, high = np.uint32(max(below - 1, 0)), np.uint32(min(below, last))
            share = (value - knots[at, low]) / (knots[at, high] - knots[at, low]) if known and high > low else zero
            slots[row, 2 * at], weights[row, 2 * at] = starts[at] + known * (1 + low), one - share
            slots[row, 2 * at + 1], weights[row, 2 * at + 1] = starts[at] + 1 + high, share
            dense[row, at] = min(max(value, MISSING / 10), -MISSING) if known else MISSING
