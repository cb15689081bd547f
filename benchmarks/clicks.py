"""Synthetic click rows with planted pairs, in the forms that we and each peer read."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse
from scipy.special import expit

from nightrank.arrays import blocks, offsets_of
from nightrank.components.scoring.rows import Encoded, Rows

HELD_OUT = 100_000


@dataclass(frozen=True)
class Clicks:
    starts: np.ndarray
    """The first slot of the bias and of each field."""
    parts: dict[str, tuple[np.ndarray, np.ndarray]]
    """Slots and labels, for train and test."""

    @classmethod
    def draw(cls, rows: int, fields: int, largest: int) -> "Clicks":
        """Fields have from 8 to `largest` values, some far commoner than others."""
        rng, sizes = np.random.default_rng(0), np.geomspace(8, largest, fields).astype(int)
        starts = offsets_of(np.append(1, sizes)).astype(np.int32)
        slots = starts[1:-1] + (sizes * rng.random((rows + HELD_OUT, fields)) ** 3).astype(np.int32)
        scale = (20 / fields) ** 0.5
        weights, vectors = rng.normal(0, 0.25 * scale, starts[-1]), rng.normal(0, 0.12 * scale, (starts[-1], 4))
        logits = weights[slots].sum(axis=1) - 1.5
        for block in blocks(len(slots), 100_000):
            own = vectors[slots[block]]
            logits[block] += ((own.sum(axis=1) ** 2).sum(axis=1) - (own**2).sum(axis=(1, 2))) / 2
        labels = (rng.random(len(slots)) < expit(logits)).astype(np.uint8)
        return cls(starts, {"train": (slots[:rows], labels[:rows]), "test": (slots[rows:], labels[rows:])})

    def __len__(self) -> int:
        return len(self.parts["train"][1])

    def __str__(self) -> str:
        return f"{len(self):,} rows, {len(self.starts) - 2} fields, {self.starts[-1]:,} features"

    def rows(self, part: str) -> Rows:
        """Every field on the pair side, beside one user that holds the bias and one empty item."""

        def side(matrix: np.ndarray) -> Encoded:
            offsets = np.arange(len(matrix) + 1, dtype=np.int32) * matrix.shape[1]
            arrays = np.ones(matrix.size, np.float32), matrix.ravel(), offsets
            sparse = scipy.sparse.csr_array(arrays, (len(matrix), self.starts[-1]))
            return Encoded.of(sparse, np.empty((len(matrix), 0), np.float32))

        slots, labels = self.parts[part]
        first, bias = np.zeros(len(labels), np.int32), np.zeros((1, 1), np.int32)
        return Rows(side(bias), side(bias[:, :0]), side(slots), first, first, labels)

    def write(self, folder: Path, form: str) -> None:
        """As train.<form> and test.<form>, for svm, ffm or vw."""
        for part, (slots, labels) in self.parts.items():
            words = [pa.array(["-1 |", "1 |"] if form == "vw" else ["0", "1"]).take(labels)]
            for field, column in enumerate(slots.T):
                before, after = f"{field}:" * (form == "ffm"), ":1" * (form != "vw")
                words.append(pc.binary_join_element_wise(before, pa.array(column).cast(pa.string()), after, ""))
            lines = pc.binary_join_element_wise(*words, " ").to_pylist()
            (folder / f"{part}.{form}").write_text("\n".join(lines) + "\n")

    def save(self, folder: Path) -> None:
        slots = {part: slots for part, (slots, _) in self.parts.items()}
        labels = {f"{part}_labels": labels for part, (_, labels) in self.parts.items()}
        np.savez(folder / "rows.npz", starts=self.starts, **slots, **labels)
