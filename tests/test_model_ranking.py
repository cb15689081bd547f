"""Every model ranks a project's lists in both modes, after a trip through its files."""

import numpy as np
import pytest
from scipy.special import expit

from nightrank.components.candidates import train_candidate
from nightrank.components.model import Model
from nightrank.components.ranking.rankers import model_ranker, recall_on
from nightrank.components.recall.calendar import FitCalendar
from nightrank.components.training_set import build_splits, encode_splits
from nightrank.simulator import Shop
from tests.projects import shop_project
from tests.test_models import LEARNERS, brief


@pytest.mark.parametrize("mode", ["recall", "catalogue"])
def test_lists_hold_the_models_own_scores(tmp_path, history_of, mode):
    shop = Shop(users=200, items=80, days=6, impressions_a_day=1500)
    history = history_of(shop_project(tmp_path, shop, ranking={"mode": mode, "top_n": 5}))
    calendar, config, users = FitCalendar(history), history.config, np.arange(70, dtype=np.int32)
    splits, recall = build_splits(calendar, map), recall_on(calendar, history.day)
    data = encode_splits(splits, config)
    for name in LEARNERS:
        train_candidate(name, brief(name), data, splits, config, 1).model.save(tmp_path / name)
        model = Model.load(tmp_path / name)
        ranked = model_ranker(model, recall).rank(users, recall.rules.allowed(users), 5)
        contexts = recall.snapshot.usual_contexts(users)
        best = recall.examples(users, ranked.items[:, 0].copy(), np.zeros(len(users), np.uint8), contexts)
        np.testing.assert_allclose(ranked.scores[:, 0], expit(model.logits(best)), atol=1e-4, err_msg=name)
        assert (ranked.items >= 0).all() and (np.diff(ranked.scores) <= 0).all()
