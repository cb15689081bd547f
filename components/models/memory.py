"""A sparse model's weights and optimiser state, kept so that a later fit can continue from them."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from nightrank.arrays import Array, Floats
from nightrank.files import replacing


@dataclass(frozen=True)
class Memory:
    slot_keys: Array
    """Slots are matched by key, because they are numbered afresh as the vocabulary changes."""
    table: Floats
    """A row for each slot, then any rows of hashed crosses."""
    base_logit: float

    def restore(self, table: Floats, slot_keys: Array) -> None:
        """Slots that are new keep their starting values."""
        _, now, then = np.intersect1d(slot_keys, self.slot_keys, return_indices=True)
        table[now] = self.table[then]
        table[len(slot_keys) :] = self.table[len(self.slot_keys) :]

    def save(self, path: Path) -> None:
        with replacing(path) as draft, draft.open("wb") as file:
            np.savez(file, allow_pickle=False, **asdict(self))

    @classmethod
    def load(cls, path: Path) -> "Memory":
        with np.load(path, allow_pickle=False) as arrays:
            return cls(arrays["slot_keys"], arrays["table"], float(arrays["base_logit"]))
