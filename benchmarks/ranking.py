"""Speed of ranking, on one thread each."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from benchmarks.harness import REPEATS, Bench, Outcome, median_seconds
from nightrank.components.encoding import Encoder, Examples
from nightrank.components.kernels.top_n import Allowed, empty_lists, offer_runs
from nightrank.components.models.boosting import grow
from nightrank.components.models.gbdt import Trees
from nightrank.components.models.learner import Lesson
from nightrank.components.recall.vector_search import ExactSearch
from nightrank.components.scoring.predictor import Predictor
from nightrank.components.scoring.rows import Side
from nightrank.feature_store.frame import Frame

TOP_N, TREES = 50, 200


def rank_gbdt_catalogue(bench: Bench) -> Outcome:
    """Ours from raw features to each user's top 50, set-up included; the peer only predicts ready rows."""
    examples, encoder, booster, predictor = _forest(users=4096, items=20_000, pair_features=0)
    users, items = len(examples.users), len(examples.items)

    def rank() -> np.ndarray:
        user_parts, item_parts = _parts(predictor, encoder, examples)
        scorer = predictor.catalogue(item_parts, np.arange(items, dtype=np.int32))
        return scorer.top(user_parts, _anything(users, items), TOP_N).scores

    some = np.repeat(np.arange(20, dtype=np.int32), items), np.tile(np.arange(items, dtype=np.int32), 20)
    ready = _joined(encoder, examples, *some, Frame.of(20 * items, {}))
    return _against_xgboost(rank, users * items, booster, ready, items, target=60)


def rank_gbdt_candidates(bench: Bench) -> Outcome:
    examples, encoder, booster, predictor = _forest(users=4096, items=20_000, pair_features=12)
    rng, users, items, each = np.random.default_rng(1), len(examples.users), len(examples.items), 300
    user_rows = np.repeat(np.arange(users, dtype=np.int32), each)
    item_rows = np.concatenate([rng.choice(items, each, replace=False) for _ in range(users)]).astype(np.int32)
    pairs = _numbers("pair", len(user_rows), 12, rng)

    def rank() -> np.ndarray:
        parts, lists = _parts(predictor, encoder, examples), empty_lists(users, TOP_N)
        logits = predictor.pair_logits(*parts, encoder.encode_side(Side.PAIR, pairs), user_rows, item_rows)
        offer_runs(lists, _anything(users, items), np.arange(users + 1) * each, item_rows, logits)
        return lists.scores

    some = np.arange(1000 * each)
    ready = _joined(encoder, examples, user_rows[some], item_rows[some], pairs.take(some))
    return _against_xgboost(rank, len(user_rows), booster, ready, each, target=10)


def rank_fm(bench: Bench) -> Outcome:
    """From ready vectors to each user's top 50."""
    rng, users, items = np.random.default_rng(0), 4096, 100_000
    vectors = [rng.standard_normal((rows, 32), np.float32) for rows in (users, items)]

    def rank() -> np.ndarray:
        search = ExactSearch(np.pad(vectors[1], ((0, 0), (1, 0))), np.arange(items, dtype=np.int32), vectors[0][:256])
        return search.top(vectors[0], _anything(users, items), TOP_N).scores

    np.savez(bench.scratch / "vectors.npz", users=vectors[0], items=vectors[1], expected=rank())
    seconds = {"nightrank": median_seconds(rank)} | bench.peer("vectors", REPEATS)
    print(
        "  the same scores;",
        "; ".join(f"{name} {users * items / each / 1e9:.2f}G pairs/s" for name, each in seconds.items()),
    )
    ours = seconds.pop("nightrank")
    return Outcome(min(seconds.values()) / ours, 2)


def _against_xgboost(rank, pairs: int, booster, ready: np.ndarray, each: int, target: float) -> Outcome:
    booster.set_param({"nthread": 1})
    expected = -np.sort(-booster.inplace_predict(ready).reshape(-1, each))[:, :TOP_N]
    np.testing.assert_allclose(rank()[: len(expected)], expected, atol=1e-4)
    ours, theirs = pairs / median_seconds(rank), len(ready) / median_seconds(lambda: booster.inplace_predict(ready))
    print(f"  {TREES} trees of depth 6, the same scores")
    print(f"  nightrank {ours / 1e6:.1f}M pairs/s; XGBoost inplace_predict {theirs / 1e6:.2f}M pairs/s")
    return Outcome(ours / theirs, target)


def _forest(users: int, items: int, pair_features: int):
    """Trees on a label that mixes the sides, so that every path splits on all of them."""
    rng, rows = np.random.default_rng(0), 200_000
    frames = (
        _numbers("user", users, 20, rng),
        _numbers("item", items, 20, rng),
        _numbers("pair", rows, pair_features, rng),
    )
    user_rows, item_rows = (
        rng.integers(users, size=rows, dtype=np.int32),
        rng.integers(items, size=rows, dtype=np.int32),
    )
    user, item, scales = frames[0].numbers[user_rows], frames[1].numbers[item_rows], 0.85 ** np.arange(20)
    logits = ((user * item + 0.5 * (user + item)) * scales).sum(axis=1) + 0.25 * frames[2].numbers.sum(axis=1)
    labels = (rng.random(rows) < expit(logits - 1)).astype(np.uint8)
    examples = Examples(*frames, user_rows, item_rows, labels, user_rows)
    encoder = Encoder.fit(examples, min_count=5)
    lesson = Lesson(encoder.encode(examples), encoder.field_starts, rounds=(TREES,), threads=2)
    grown = grow(lesson, Trees(max_depth=6).xgboost_settings(), TREES)
    return examples, encoder, grown.booster, Predictor.of(grown.forest())


def _numbers(side: str, rows: int, columns: int, rng: np.random.Generator) -> Frame:
    return Frame(tuple(f"{side}{at}" for at in range(columns)), rng.standard_normal((rows, columns), np.float32))


def _parts(predictor: Predictor, encoder: Encoder, examples: Examples):
    sides = (Side.USER, examples.users), (Side.ITEM, examples.items)
    return [predictor.parts(side, encoder.encode_side(side, frame)) for side, frame in sides]


def _joined(encoder: Encoder, examples: Examples, user_rows, item_rows, pairs: Frame) -> np.ndarray:
    chosen = replace(examples, user_rows=user_rows, item_rows=item_rows, pairs=pairs)
    return encoder.encode(chosen).joined(slice(None))


def _anything(users: int, items: int) -> Allowed:
    nothing = np.zeros(users + 1, np.int64), np.empty(0, np.int32)
    return Allowed(np.ones(items, bool), *nothing, np.full(items, -1, np.int32), 0)
