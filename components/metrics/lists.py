"""How good top-N lists are, against everything that users went on to take."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse

from nightrank.arrays import Array, Ints

CUTOFF = 10


@dataclass(frozen=True)
class ListQuality:
    """Means over the users who took something."""

    ndcg: float
    hit_rate: float
    recall: float
    mrr: float
    coverage: float
    """The share of the catalogue that appears in some list."""


@dataclass(frozen=True)
class Hits:
    """Lists beside the truth. Each row is a user who took at least one item."""

    items: Ints
    found: Array
    taken: Array

    @classmethod
    def of(cls, items: Ints, truth: scipy.sparse.csr_array) -> "Hits":
        """An item of -1 is an empty place."""
        rows, columns = truth.nonzero()
        places = np.arange(len(items))[:, None] * truth.shape[1] + items
        found = np.isin(places, rows.astype(np.int64) * truth.shape[1] + columns) & (items >= 0)
        return cls(items, found, np.bincount(rows, minlength=len(items)))

    @classmethod
    def concat(cls, parts: "list[Hits]") -> "Hits":
        return cls(*(np.concatenate(columns) for columns in zip(*(vars(p).values() for p in parts), strict=True)))

    def ndcg(self, cutoff: int = CUTOFF) -> Array:
        """For each user."""
        found = self.found[:, :cutoff]
        gains = 1 / np.log2(np.arange(found.shape[1]) + 2)
        ideal: Array = np.cumsum(gains)[np.minimum(self.taken, found.shape[1]) - 1]
        return (found * gains).sum(axis=1) / ideal  # type: ignore[no-any-return]

    def recall(self, cutoff: int | None = None) -> float:
        return float((self.found[:, :cutoff].sum(axis=1) / self.taken).mean())

    def quality(self, catalogue: int, cutoff: int = CUTOFF) -> ListQuality:
        found, listed = self.found[:, :cutoff], self.items[:, :cutoff]
        hit = found.any(axis=1)
        return ListQuality(
            ndcg=float(self.ndcg(cutoff).mean()),
            hit_rate=float(hit.mean()),
            recall=self.recall(cutoff),
            mrr=float((hit / (found.argmax(axis=1) + 1)).mean()),
            coverage=len(np.unique(listed[listed >= 0])) / max(catalogue, 1),
        )
