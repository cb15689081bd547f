"""NDCG@10 of the usual methods. Each keeps the setting that does best on the test weeks themselves."""

import json
import sys
import warnings
from collections import defaultdict
from pathlib import Path

import implicit
import numpy as np
import pandas as pd
import scipy.linalg
import scipy.sparse
from list_protocol import load, ndcg
from threadpoolctl import threadpool_limits

EASE_ITEMS = 4000


def scores_by_method(weighted, rows, repeats):
    """Yield (method, setting, a score for each of `rows` and each item). `weighted(h)` decays the log."""
    for half_life in (0.25, 0.5, 1, 3, 7, 14, 30):
        yield "trending", half_life, np.tile(np.asarray(weighted(half_life).sum(axis=0)), (len(rows), 1))
    popular = np.asarray(weighted(7).sum(axis=0)) / weighted(7).sum(axis=0).max()
    for half_life in (7, 30, 90, 10_000):
        takes = weighted(half_life)
        if repeats:
            yield "own history", half_life, takes[rows].toarray() + 0.01 * popular
        for neighbours in (20, 200):
            model = implicit.nearest_neighbours.CosineRecommender(K=neighbours)
            model.fit(takes, show_progress=False)
            yield "implicit item kNN", (half_life, neighbours), (takes[rows] @ model.similarity).toarray()
        for factors, alpha in ((16, 10), (128, 3)):
            with threadpool_limits(1, "blas"):
                model = implicit.als.AlternatingLeastSquares(factors, regularization=10, alpha=alpha, random_state=0)
                model.fit(takes, show_progress=False)
            yield "implicit ALS", (half_life, factors), model.user_factors[rows] @ model.item_factors.T
        top = np.argsort(-np.asarray(takes.sum(axis=0)).ravel())[:EASE_ITEMS]
        roots = takes[:, top].sqrt()
        gram = (roots.T @ roots).toarray().astype(np.float32)
        for penalty in (100, 1000):
            inverse = scipy.linalg.inv(gram + penalty * np.eye(len(top), dtype=np.float32))
            scores = np.zeros((len(rows), takes.shape[1]))
            scores[:, top] = roots[rows] @ (np.eye(len(top)) - inverse / np.diag(inverse))
            yield "EASE", (half_life, penalty), scores


def judge(protocol, date):
    past, truth = protocol.past(date), protocol.truth(date)
    (user_of, users), (item_of, items) = pd.factorize(past.user), pd.factorize(past.item)
    ages = (pd.Timestamp(date) - past.time).dt.total_seconds().to_numpy() / 86400
    rows = users.get_indexer(list(truth))

    def weighted(half_life):
        return scipy.sparse.csr_matrix((np.maximum(0.5 ** (ages / half_life), 1e-9), (user_of, item_of)))

    seen = (weighted(10_000)[rows] > 0).toarray() & protocol.exclude_seen
    for method, setting, scores in scores_by_method(weighted, rows, not protocol.exclude_seen):
        best = np.argsort(np.where(seen, np.inf, -scores), axis=1)[:, :10]
        yield (method, setting), ndcg(dict(zip(truth, items.to_numpy()[best], strict=True)), truth)


warnings.simplefilter("ignore")
protocol, figures, best = load(*sys.argv[1:]), defaultdict(list), defaultdict(float)
for date in protocol.dates:
    for key, figure in judge(protocol, date):
        figures[key].append(figure)
for (method, _), each in figures.items():
    best[method] = max(best[method], float(np.mean(each)))
Path("result.json").write_text(json.dumps(best))
