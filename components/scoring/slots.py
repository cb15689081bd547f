"""Terms whose part for a user or an item is simply its active slots."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse

from nightrank.arrays import Array, Floats, Ints, blocks, owners_of
from nightrank.components.scoring.rows import Encoded, Side
from nightrank.components.scoring.term import Term

_PAIRS_AT_A_TIME = 4096


@dataclass(frozen=True)
class SlotTerm(Term):
    field_starts: Ints

    @abstractmethod
    def score(self, rows: scipy.sparse.csr_array) -> Floats: ...

    @cached_property
    def field_of_slot(self) -> Ints:
        return owners_of(self.field_starts.astype(np.int64))

    def parts(self, side: Side, rows: Encoded) -> Array:
        """Pairs of a slot and its value, padded with zeros."""
        sparse = rows.sparse
        counts = np.diff(sparse.indptr)
        packed = np.zeros((len(rows), counts.max(initial=0)), [("slot", np.int32), ("value", np.float32)])
        filled = np.arange(packed.shape[1]) < counts[:, None]
        packed["slot"][filled], packed["value"][filled] = sparse.indices, sparse.data
        return packed

    def unpacked(self, parts: Array) -> scipy.sparse.csr_array:
        offsets = np.arange(len(parts) + 1, dtype=np.int32) * parts.shape[1]
        arrays = parts["value"].flatten(), parts["slot"].flatten(), offsets
        rows = scipy.sparse.csr_array(arrays, (len(parts), int(self.field_starts[-1])))
        rows.eliminate_zeros()
        rows.sum_duplicates()
        return rows

    def pair_logits(self, users: Array, items: Array, pairs: Encoded, user_rows: Ints, item_rows: Ints) -> Floats:
        logits = np.empty(len(pairs), np.float32)
        for block in blocks(len(pairs), _PAIRS_AT_A_TIME):
            sides = users[user_rows[block]], items[item_rows[block]], self.parts(Side.PAIR, pairs.take(block))
            logits[block] = self.score(self.unpacked(np.hstack(sides)))
        return logits
