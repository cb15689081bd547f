from dataclasses import replace
from datetime import date

import numpy as np
import pytest

from nightrank.components.candidates import refit_member, train_candidate
from nightrank.components.encoding import Encoder
from nightrank.components.models.catalog import MODELS
from nightrank.components.models.learner import Lesson
from nightrank.components.models.memory import Memory
from nightrank.components.training_set import Splits, encode_everything, encode_splits
from nightrank.components.warm_starts import WarmStarts
from nightrank.config import load_config
from tests.tables import planted

DAY = 2000


def lesson_on(examples, encoder, **more):
    return Lesson(encoder.encode(examples), encoder.field_starts, rounds=(1,), naming=encoder, **more)


@pytest.mark.parametrize("crosses", [[], [["segment", "category"]]])
def test_ftrl_saved_and_resumed_equals_one_pass(tmp_path, crosses):
    both, learner = planted(rows=6000), MODELS["ftrl"](warm_start=True, crosses=crosses)
    encoder = Encoder.fit(both, min_count=5)
    first, second = (both.take(rows) for rows in np.split(np.arange(6000), [2500]))
    learner.fit(lesson_on(first, encoder)).memory.save(tmp_path / "a.npz")
    saved = Memory.load(tmp_path / "a.npz")
    resumed = learner.fit(lesson_on(second, encoder, memory=saved))
    whole = learner.fit(lesson_on(both, encoder, memory=replace(saved, table=0 * saved.table + [0, 1, 0, 0])))
    rows = encoder.encode(both)
    np.testing.assert_array_equal(resumed.predictor.logits(rows), whole.predictor.logits(rows))


def night(tmp_path, learner, number, predecessor):
    """Four days to train on, then one each to validate and test on. Users keep arriving."""
    examples = planted(rows=9 * DAY, users=400)
    examples = examples.take(np.argsort(examples.user_rows / 200 + np.random.default_rng(0).random(9 * DAY)))
    events = {"path": "-", "user": "u", "item": "i", "time": "t", "label": "y"}
    config = load_config({"events": events, "workspace": str(tmp_path)})
    periods = {"train": (number, number + 3), "valid": (number + 4,) * 2, "test": (number + 5,) * 2}
    parts = [examples.take(np.arange(first * DAY, (last + 1) * DAY)) for first, last in periods.values()]
    splits = Splits(*parts, 1.0, [], periods)
    warm = WarmStarts(config, splits, date(2024, 1, 1 + number), predecessor and date(2024, 1, predecessor))
    return train_candidate("m", learner, encode_splits(splits, config), splits, config, 1, warm), splits, config


@pytest.mark.parametrize("name", ["ftrl", "poly2", "fm", "ffm", "mlr", "lorentz_fm"])
def test_a_night_continues_from_its_predecessor_as_the_vocabulary_grows(tmp_path, name):
    learner = MODELS[name](warm_start=True, max_epochs=3)
    first, *_ = night(tmp_path, learner, 0, None)
    second, splits, config = night(tmp_path, learner, 1, 1)
    before, after = (each.members[0].fit.memory for each in (first, second))
    assert len(np.setdiff1d(after.slot_keys, before.slot_keys)) > 10
    _, then, now = np.intersect1d(before.slot_keys, after.slot_keys, return_indices=True)
    untouched = (before.table[then] == after.table[now]).all(axis=1) & (then != now)
    assert untouched.sum() > 10, "users with no new rows keep their weights under their new numbers"
    assert second.quality.ne < 1
    np.testing.assert_array_equal(night(tmp_path, learner, 1, 1)[0].test_logits, second.test_logits)
    assert refit_member(
        second.members[0], encode_everything(splits, second.model.encoder, config), config, 1, len(splits.train)
    )


def test_weights_that_have_seen_tonights_held_out_days_are_not_used(tmp_path):
    learner = MODELS["lr"](warm_start=True)
    cold, *_ = night(tmp_path / "cold", learner, 1, None)
    night(tmp_path, learner, 3, None)
    np.testing.assert_array_equal(night(tmp_path, learner, 1, 4)[0].test_logits, cold.test_logits)


def test_nothing_is_kept_unless_asked(tmp_path):
    night(tmp_path, MODELS["lr"](), 0, None)
    assert not (tmp_path / "warm").exists()
