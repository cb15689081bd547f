from collections import Counter

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nightrank.components.kernels.top_n import BLOCK, empty_lists, offer_ranking, offer_runs, offer_tile
from nightrank.components.kernels.vector import exp, load, log, store
from nightrank.components.ranking.list_checks import check_lists
from nightrank.components.ranking.rankers import Ranked
from nightrank.errors import NightrankError
from tests.tables import allowed_of


@numba.njit
def exp_and_log(values):
    exps, logs = np.empty_like(values), np.empty_like(values)
    for at in range(0, len(values), 16):
        store(exps, at, exp(load(values, at)))
        store(logs, at, log(load(exps, at)))
    return exps, logs


def test_vector_exp_and_log_equal_numpys():
    values = np.linspace(-50, 50, 1600, dtype=np.float32)
    exps, logs = exp_and_log(values)
    np.testing.assert_allclose(exps, np.exp(values), rtol=1e-5)
    np.testing.assert_allclose(logs, values, atol=1e-5)


def walk_down(scores, excluded, eligible, groups, cap, length):
    chosen, members = [], Counter()
    for item in sorted(range(len(scores)), key=lambda item: (-scores[item], item)):
        if eligible[item] and item not in excluded and (groups[item] < 0 or members[groups[item]] < cap):
            chosen.append(item)
            members[groups[item]] += 1
    return (chosen + [-1] * length)[:length]


@given(
    st.integers(0, 10_000),
    st.integers(1, 400),
    st.integers(1, 20) | st.integers(1, 300),
    st.sampled_from([0, 1, 2, 3, 40]),
)
def test_every_way_of_selecting_equals_walking_down_the_sorted_catalogue(seed, items, length, cap):
    rng, users = np.random.default_rng(seed), 5
    scores = rng.integers(rng.choice([8, 1000]), size=(users, items)).astype(np.float32)
    excluded = [set(np.flatnonzero(rng.random(items) < 0.2)) for _ in range(users)]
    eligible = rng.random(items) < 0.9
    groups = rng.integers(-1, 4, items) if cap else np.full(items, -1)
    allowed, order = allowed_of(excluded, eligible, groups, cap), rng.permutation(items).astype(np.int32)

    tiled, runs, shared = (empty_lists(users, length) for _ in range(3))
    tile = np.zeros((items, BLOCK), np.float32)
    tile[:, :users] = scores.T[order]
    offer_tile(tiled, allowed, 0, tile, order, 0.0)
    offer_runs(runs, allowed, np.arange(users + 1) * items, np.tile(order, users), scores[:, order].ravel())
    offer_ranking(shared, allowed, np.argsort(-scores[0], kind="stable").astype(np.int32), scores[0].copy())

    for user in range(users):
        rules = excluded[user], eligible, groups, cap, length
        assert tiled.items[user].tolist() == runs.items[user].tolist() == walk_down(scores[user], *rules)
        assert shared.items[user].tolist() == walk_down(scores[0], *rules)
    check_lists(Ranked(np.arange(users), *tiled, None), allowed)


@pytest.mark.parametrize(
    ("items", "scores", "fault"),
    [
        ([0, 0], [0.5, 0.4], "twice"),
        ([0, 1], [0.5, 0.4], "excluded"),
        ([0, 4], [0.5, 0.4], "not available"),
        ([0, 2], [np.nan, 0.4], "not finite"),
        ([0, 2], [0.3, 0.4], "out of order"),
        ([2, 3], [0.5, 0.4], "share an attribute"),
        ([0, -1], [0.5, 0], "shorter"),
    ],
)
def test_faulty_lists_are_refused(items, scores, fault):
    allowed = allowed_of([{1}], [True, True, True, True, False], [-1, -1, 0, 0, -1], cap=1)
    with pytest.raises(NightrankError, match=fault):
        check_lists(Ranked(np.arange(1), np.array([items]), np.array([scores]), None), allowed)
