"""From raw feature rows to what models take: slots for the sparse ones, raw numbers for trees.

Each feature owns a run of slots. The first stands for values that are missing, rare or unseen.
Slot 0 belongs to no feature and is active in every row: it is the bias.
"""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse
from pydantic import BaseModel

from nightrank.arrays import Array, Floats, Ints, blocks, compressed_rows, distinct_codes, offsets_of
from nightrank.components.knots import MAX_KNOTS, Knots, bound, choose_knots, with_number_slots
from nightrank.components.scoring.rows import Encoded, Rows, Side
from nightrank.components.vocabulary import Vocabulary, without_weights
from nightrank.errors import ModelError
from nightrank.feature_store.frame import Frame, memberships

_QUANTILE_ROWS = 50_000
_ROWS_IN_CACHE = 16384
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
        (users, user_rows), (items, item_rows) = map(distinct_codes, (self.user_rows[rows], self.item_rows[rows]))
        frames = self.users.take(users), self.items.take(items), self.pairs.take(rows)
        return Examples(*frames, user_rows, item_rows, self.labels[rows], self.user_codes[rows])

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
        numbers = {name: choose_knots(values, knots) for name, values in zip(frame.names, sampled, strict=True)}
        uses = np.bincount(rows, minlength=len(frame)).astype(np.int32)
        vocabularies = {}
        for name, column in frame.categories.items():
            offsets, codes, dictionary = memberships(without_weights(column)[0])
            counts = uses @ compressed_rows(np.ones(len(codes), np.int32), codes, offsets, len(dictionary))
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
    def knot_table(self) -> Knots:
        return Knots.of(list(self.knots.values()))

    def continuing(self, earlier: "SideEncoder") -> "SideEncoder":
        vocabularies = {name: each.continuing(earlier.vocabularies[name]) for name, each in self.vocabularies.items()}
        return SideEncoder(knots=self.knots, vocabularies=vocabularies)

    def encode(self, frame: Frame, first_slot: int, all_slots: int, bias: bool) -> Encoded:
        self.require(frame)
        columns = np.array([frame.names.index(name) for name in self.knots], np.int32)
        fields = {
            name: each.encode(frame.categories[name]) for name, each in self.vocabularies.items() if each.for_trees
        }
        dense = self._dense(frame, columns, fields)
        return Encoded(dense, partial(self._sparse, dense, frame.categories, fields, first_slot, all_slots, bias))

    def _dense(self, frame: Frame, columns: Ints, fields: Mapping[str, scipy.sparse.csr_array]) -> Floats:
        dense = np.empty((len(frame), len(self.dense_names)), np.float32)
        bound(frame.numbers, columns, dense)
        # Of several tags, trees see the rarest.
        added = [
            field.indices if field.nnz == len(frame) else np.maximum.reduceat(field.indices, field.indptr[:-1])
            for field in fields.values()
        ]
        added += [
            field[:, 1 : 1 + count].toarray()
            for name, field in fields.items()
            if (count := self.vocabularies[name].tree_tags)
        ]
        if added:
            for block in blocks(len(frame), _ROWS_IN_CACHE):
                dense[block, len(columns) :] = np.column_stack([each[block] for each in added])
        return dense

    def _sparse(
        self,
        dense: Floats,
        categories: Mapping[str, pa.Array],
        fields: Mapping[str, scipy.sparse.csr_array],
        first_slot: int,
        all_slots: int,
        bias: bool,
    ) -> scipy.sparse.csr_array:
        """`fields` holds the categories that were encoded for trees."""
        starts = (first_slot + offsets_of(np.array(self.sizes))[:-1]).astype(np.int32)
        named = [
            fields[name] if name in fields else each.encode(categories[name])
            for name, each in self.vocabularies.items()
        ]
        return compressed_rows(*with_number_slots(named, dense, self.knot_table, starts, bias), all_slots)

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

    def continuing(self, earlier: "Encoder") -> "Encoder":
        """With the same dense columns and codes as `earlier`, so that its trees still apply."""
        return Encoder(sides=tuple(map(SideEncoder.continuing, self.sides, earlier.sides)))  # type: ignore[arg-type]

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
