"""Trees on more rows than choose their splits, and the two ways of scoring them."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from nightrank.components.encoding import Examples
from nightrank.components.metrics.prediction import measure
from nightrank.components.model import Model
from nightrank.components.models.boosting import grow
from nightrank.components.models.gbdt import Trees
from nightrank.components.models.leaf_values import with_leaves_fitted
from nightrank.components.scoring.forest import Forest
from nightrank.components.scoring.predictor import Predictor
from nightrank.components.scoring.rows import Encoded, Side
from nightrank.feature_store.frame import Frame
from tests.tables import allowed_of, lesson_of, planted


@pytest.fixture(scope="module")
def lesson():
    return lesson_of(planted())[1]


def quality(predictor, rows):
    return measure(predictor.logits(rows), rows.labels, rows.user_rows)


def test_a_sample_holds_both_labels_alike(lesson):
    size = lesson.rarer_label
    labels = lesson.sample(size).train.labels
    assert len(labels) == pytest.approx(size, rel=0.05)
    assert labels.mean() == pytest.approx(0.5, abs=0.02)
    assert lesson.sample(len(lesson.train)) is lesson


def test_fitting_leaves_on_the_rows_that_grew_them_gives_xgboosts_values(lesson):
    trees, fixed = Trees(max_depth=4), replace(lesson, valid=None, rounds=(20,))
    forest = grow(fixed, trees.xgboost_settings(), 20).forest()
    again = with_leaves_fitted(replace(forest, leaves=0 * forest.leaves), fixed, trees.learning_rate, trees.l2)
    np.testing.assert_allclose(again.leaves, forest.leaves, atol=1e-4)


def test_trees_split_on_a_sample_are_calibrated_and_nearly_as_good(lesson):
    whole, sampled = (Trees(split_rows=len(lesson.train) // share).fit(lesson).predictor for share in (1, 2))
    assert quality(sampled, lesson.valid).ne < quality(whole, lesson.valid).ne + 0.02
    assert quality(sampled, lesson.train).calibration == pytest.approx(1, abs=0.02)


def test_the_refit_of_sampled_trees_keeps_the_splits_and_learns_from_the_new_rows(lesson):
    trees = Trees(split_rows=2000, max_trees=30)
    first = trees.fit(lesson)
    flipped = replace(lesson.train, labels=1 - lesson.train.labels)
    second = trees.fit(replace(lesson, train=flipped, valid=None, rounds=first.rounds, earlier=first))
    np.testing.assert_array_equal(second.predictor.terms[0].split_masks, first.predictor.terms[0].split_masks)
    assert quality(second.predictor, lesson.valid).auc < 0.5 < quality(first.predictor, lesson.valid).auc


def test_a_column_may_have_255_thresholds():
    stumps, left = np.arange(255), ~np.uint64(2)
    leaves = np.zeros((255, 65), np.float32)
    leaves[:, 1] = 1
    masks = np.tile([left, ~np.uint64(1)], (255, 1))
    forest = Forest(np.array([0, 0, 1]), leaves, stumps, 0 * stumps, stumps.astype(np.float32), masks)
    values, nobody = np.arange(-1, 256, 0.5, np.float32), np.zeros(514, np.int32)
    nothing = [forest.parts(side, Encoded.empty(1, 1)) for side in (Side.USER, Side.ITEM)]
    passed = forest.pair_logits(*nothing, Encoded(values[:, None], None), nobody, nobody)
    np.testing.assert_array_equal(passed, np.floor(values + 1).clip(0, 255))


def test_trees_of_several_words_score_a_catalogue_as_they_score_pairs():
    examples = planted(rows=20_000, users=70, items=300, pair_features=False)
    encoder, lesson = lesson_of(examples)
    settings = Trees(max_depth=10, min_child_weight=0, l2=1).xgboost_settings()
    predictor = Predictor.of(grow(replace(lesson, valid=None, rounds=(9,)), settings, 9).forest())
    assert len(predictor.terms[0].leaves) > 18
    users, items = np.divmod(np.arange(70 * 300, dtype=np.int32), 300)
    every = Examples(examples.users, examples.items, Frame.of(len(users), {}), users, items, users, users)
    plain = Model("", encoder, predictor).logits(every).reshape(70, 300)
    user_parts, item_parts = (
        predictor.parts(at, side) for at, side in zip(Side, encoder.encode(every).sides[:2], strict=False)
    )
    top = predictor.catalogue(item_parts, np.arange(300, dtype=np.int32)).top(
        user_parts, allowed_of([set()] * 70, [True] * 300), 300
    )
    np.testing.assert_allclose(top.scores, -np.sort(-plain), atol=1e-5)


def test_trees_score_alike_when_compiled_for_a_plain_cpu(tmp_path):
    test = f"{__file__}::{test_trees_of_several_words_score_a_catalogue_as_they_score_pairs.__name__}"
    plain = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-m", "pytest", test], env=plain, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
