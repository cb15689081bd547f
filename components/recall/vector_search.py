"""Finding each user's best items by a_user + b_item + ⟨p_user, q_item⟩."""

import logging
from typing import Any, Protocol

import numpy as np

from nightrank.arrays import Floats, Ints
from nightrank.components.kernels.top_n import Allowed, Lists, empty_lists, offer_runs
from nightrank.components.scoring.catalogue import CatalogueScorer
from nightrank.components.scoring.quadratic import Products

APPROXIMATE_FROM_ITEMS = 200_000
APPROXIMATE_FROM_PAIRS = 10**11
"""Below either, the exact kernel finishes before an index would pay for itself."""

MIN_RECALL = 0.95
_MAX_SHARE_PROBED = 1 / 16
_SAMPLE_DEPTH = 50

log = logging.getLogger(__name__)


class VectorSearch(Protocol):
    def top(self, users: Floats, allowed: Allowed, length: int) -> Lists: ...


class ExactSearch:
    def __init__(self, item_parts: Floats, codes: Ints, sample: Floats) -> None:
        # First the items that are likeliest to top a list, for users like the sample's: few later ones are inserted.
        own, vectors = item_parts[:, 0], item_parts[:, 1:]
        usual = np.einsum("id,d->i", vectors, sample.mean(0))
        spread = np.einsum("id,id,d->i", vectors, vectors, sample.var(0))
        codes = codes[np.argsort(-(own + usual + 2.5 * np.sqrt(spread))[codes])]
        self._scorer = CatalogueScorer([Products()], [1.0], 0.0, [item_parts], codes)

    def top(self, users: Floats, allowed: Allowed, length: int) -> Lists:
        return self._scorer.top([np.pad(users, ((0, 0), (1, 0)))], allowed, length)


class ApproximateSearch:
    """A Faiss inverted file, probed just deeply enough to match exact search on a sample of users."""

    def __init__(self, item_parts: Floats, codes: Ints, sample: Floats, seed: int) -> None:
        import faiss

        self._faiss: Any = faiss
        faiss.omp_set_num_threads(1)
        cells = max(1, int(np.sqrt(len(codes))) // 2)
        self._index = self._faiss.index_factory(item_parts.shape[1], f"IVF{cells},Flat", faiss.METRIC_INNER_PRODUCT)
        self._index.cp.seed, self._index.cp.min_points_per_centroid = seed, 1
        self._index.cp.max_points_per_centroid = 64
        self._index.train(item_parts[codes])
        self._index.add_with_ids(item_parts[codes], codes.astype(np.int64))

        size = len(item_parts)
        nothing = np.zeros(len(sample) + 1, np.int64), np.empty(0, np.int32)
        anything = Allowed(np.ones(size, bool), *nothing, np.full(size, -1, np.int32), 0)
        exact = ExactSearch(item_parts, codes, sample).top(sample, anything, min(_SAMPLE_DEPTH, len(codes)))
        while True:
            found = self.top(sample, anything, exact.items.shape[1]).scores
            self.recall = float((found >= exact.scores[:, -1:] - 1e-4).mean())
            if self.recall >= MIN_RECALL or self._index.nprobe >= cells:
                break
            self._index.nprobe = min(2 * self._index.nprobe, cells)
        self.share_probed: float = self._index.nprobe / cells

    def top(self, users: Floats, allowed: Allowed, length: int) -> Lists:
        self._faiss.omp_set_num_threads(1)
        depth = length + min(length, int(np.diff(allowed.excluded_offsets).max(initial=0)))
        scores, items = self._index.search(np.pad(users, ((0, 0), (1, 0)), constant_values=1), depth)
        lists = empty_lists(len(users), length)
        offer_runs(lists, allowed, np.arange(len(users) + 1) * depth, items.astype(np.int32).ravel(), scores.ravel())
        return lists


def build_search(item_parts: Floats, codes: Ints, sample: Floats, users: int, index: str, seed: int) -> VectorSearch:
    large = len(codes) >= APPROXIMATE_FROM_ITEMS and len(codes) * users >= APPROXIMATE_FROM_PAIRS
    if len(codes) and len(sample) and (index == "approximate" or (index == "auto" and large)):
        search = ApproximateSearch(item_parts, codes, sample, seed)
        if index == "approximate" or search.share_probed <= _MAX_SHARE_PROBED:
            log.info("Approximate vector search finds %.1f%% of what exact search does", 100 * search.recall)
            return search
    return ExactSearch(item_parts, codes, sample)
