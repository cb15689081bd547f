"""The contract that every model keeps."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, softmax

from nightrank.components.candidates import train_candidate
from nightrank.components.encoding import Examples
from nightrank.components.metrics.prediction import measure
from nightrank.components.model import Model
from nightrank.components.model_erasure import erase_from_model
from nightrank.components.models.boosting import grow
from nightrank.components.models.catalog import MODELS
from nightrank.components.models.learner import Learner
from nightrank.components.scoring.predictor import Predictor
from nightrank.components.scoring.rows import Side
from nightrank.components.training_set import Splits, encode_splits
from nightrank.components.windows import keep_negatives
from nightrank.config import load_config
from nightrank.config.schema import DEFAULT_MODELS
from nightrank.errors import ModelError
from nightrank.feature_store.frame import Frame
from tests.tables import allowed_of, lesson_of, planted, slot_matrix, words

LEARNERS = [name for name, model in MODELS.items() if issubclass(model, Learner)]
CONFIG = load_config({"events": {"path": "-", "user": "u", "item": "i", "time": "t", "label": "y"}})


@pytest.fixture(scope="module")
def examples():
    return planted()


@pytest.fixture(scope="module")
def fitted(examples):
    encoder, lesson = lesson_of(examples)
    fits = {name: MODELS[name]().fit(lesson) for name in LEARNERS}
    return encoder, lesson, fits


def brief(name, **settings):
    """For the checks that do not need a model at its best."""
    short = {"max_epochs": 2, "trees": 10}
    return MODELS[name](**{key: short[key] for key in short if key in MODELS[name].model_fields}, **settings)


def ne(predictor, rows):
    return measure(predictor.logits(rows), rows.labels, rows.user_rows).ne


@pytest.mark.parametrize("name", sorted(set(LEARNERS) - {"lr", "ftrl"}))
def test_a_planted_interaction_is_learned(fitted, name):
    _, lesson, fits = fitted
    assert ne(fits[name].predictor, lesson.valid) < ne(fits["lr"].predictor, lesson.valid) - 0.1 < 0.87


@pytest.mark.parametrize("name", LEARNERS)
def test_fitting_again_for_the_chosen_rounds_on_more_threads_gives_the_same_scores(fitted, name):
    _, lesson, fits = fitted
    again = fits[name].chosen(MODELS[name]()).fit(replace(lesson, valid=None, rounds=fits[name].rounds, threads=3))
    np.testing.assert_array_equal(again.predictor.logits(lesson.valid), fits[name].predictor.logits(lesson.valid))


@pytest.mark.parametrize("name", LEARNERS)
def test_a_saved_model_scores_the_same(examples, fitted, name, tmp_path):
    encoder, _, fits = fitted
    model = Model(name, encoder, fits[name].predictor)
    model.save(tmp_path)
    np.testing.assert_array_equal(Model.load(tmp_path).logits(examples), model.logits(examples))


def test_a_model_of_a_newer_format_is_refused(fitted, tmp_path):
    Model("lr", fitted[0], fitted[2]["lr"].predictor).save(tmp_path)
    path = tmp_path / "model.json"
    path.write_text(path.read_text().replace('"format": 1', '"format": 99'))
    with pytest.raises(ModelError, match="Upgrade"):
        Model.load(tmp_path)


@pytest.mark.parametrize("name", LEARNERS)
def test_unseen_values_and_no_rows_are_scored(examples, fitted, name):
    encoder, _, fits = fitted
    model, one = Model(name, encoder, fits[name].predictor), np.zeros(1, np.int32)
    user = Frame.of(1, {"age": np.array([1e12]), "user_id": words(["new"]), "segment": words(["new"])})
    item = Frame.of(1, {"price": np.array([np.inf]), "category": words(["new"]), "tags": words([["new", "t1"]])})
    strange = Examples(user, item, Frame.of(1, {"match": np.array([np.nan])}), one, one, one, one)
    assert np.isfinite(model.logits(strange)).all()
    assert len(model.logits(examples.take(one[:0]))) == 0


def test_the_slot_for_unseen_values_is_trained_even_when_no_value_is_rare(fitted):
    encoder, _, fits = fitted
    assert np.all(fits["lr"].predictor.terms[0].linear[encoder.field_starts[:-1]] != 0)


@pytest.mark.parametrize("name", LEARNERS)
def test_extreme_constant_and_empty_columns_leave_training_finite(name):
    examples = planted(rows=3000)
    wild = np.resize([1e12, np.nan, np.inf, -np.inf, 3e38, 0.5], 3000)
    pairs = Frame.of(3000, {"wild": wild, "constant": np.ones(3000), "empty": np.full(3000, np.nan)})
    _, lesson = lesson_of(replace(examples, pairs=pairs))
    assert ne(MODELS[name]().fit(lesson).predictor, lesson.valid) < 1


@pytest.mark.parametrize("name", LEARNERS)
def test_down_sampling_is_undone_inside_the_model(name):
    examples = planted(rows=150_000, base=-4.8)
    train, valid, test = (examples.take(rows) for rows in np.split(np.arange(150_000), [90_000, 120_000]))
    train = train.take(np.flatnonzero(keep_negatives(train.labels, 0.1, np.random.default_rng(0))))
    splits = Splits(train, valid, test, 0.1, [], {})
    candidate = train_candidate(name, MODELS[name](), encode_splits(splits, CONFIG), splits, CONFIG, 1)
    assert test.labels.mean() == pytest.approx(0.02, abs=0.003)
    assert expit(candidate.members[0].test_logits).mean() == pytest.approx(0.02, abs=0.004)
    assert expit(candidate.model.logits(test)).mean() == pytest.approx(0.02, abs=0.003)


def plain_logits(term, x):
    """The model's equation, pair by pair."""
    if hasattr(term, "gates"):
        p = (softmax(x @ term.gates, axis=1) * expit(x @ term.experts)).sum(axis=1)
        return np.log(p / (1 - p))
    pairs = np.triu((term.vectors * term.signs) @ term.vectors.T, k=1)
    return x @ term.linear + ((x @ pairs) * x).sum(axis=1)


@pytest.mark.parametrize(
    ("name", "settings"),
    [("lr", {}), ("fm", {}), ("fm", {"dim": 21}), ("lorentz_fm", {}), ("mlr", {}), ("mlr", {"regions": 20})],
)
def test_fast_scores_equal_the_plain_equation(name, settings):
    _, lesson = lesson_of(planted(rows=5000))
    predictor = MODELS[name](**settings).fit(lesson).predictor
    plain = plain_logits(predictor.terms[0], slot_matrix(lesson.valid)) + predictor.intercept
    np.testing.assert_allclose(predictor.logits(lesson.valid), plain, atol=1e-4)


@pytest.mark.parametrize("depth", [1, 6, 9])
def test_masks_find_the_leaves_that_xgboost_does(examples, depth):
    _, lesson = lesson_of(examples)
    settings = MODELS["gbdt"](max_depth=depth, min_child_weight=0, l2=1).xgboost_settings()
    grown = grow(replace(lesson, valid=None, rounds=(37,)), settings, 37)
    forest = grown.forest()
    assert (len(forest.leaves) > 37) == (depth > 6)
    plain = grown.booster.inplace_predict(lesson.valid.joined(slice(None)), predict_type="margin")
    np.testing.assert_allclose(Predictor.of(forest).logits(lesson.valid), plain, atol=1e-5)


@pytest.mark.parametrize("names", [*([name] for name in LEARNERS), ["gbdt", "mlr", "fm"]], ids="+".join)
def test_the_catalogue_scorer_gives_the_top_n_of_scoring_every_pair(names):
    examples = planted(rows=20_000, users=70, items=2200, pair_features=False)
    encoder, lesson = lesson_of(examples)
    members = [(brief(name) if name not in DEFAULT_MODELS else MODELS[name]()).fit(lesson).predictor for name in names]
    predictor = Predictor.weighted(members, [0.9 / len(names)] * len(names), 0.3)
    users, items = np.array(list(itertools.product(range(70), range(2200))), np.int32).T
    every = Examples(examples.users, examples.items, Frame.of(len(users), {}), users, items, users, users)
    plain = Model("", encoder, predictor).logits(every).reshape(70, 2200)
    excluded = [set(np.argsort(-row)[:6:2]) for row in plain]
    eligible = np.arange(2200) % 50 != 0
    plain[:, ~eligible] = -np.inf
    for row, gone in zip(plain, excluded, strict=True):
        row[list(gone)] = -np.inf

    user_parts, item_parts = (
        predictor.parts(side, encoder.encode_side(side, frame))
        for side, frame in ((Side.USER, examples.users), (Side.ITEM, examples.items))
    )
    scorer = predictor.catalogue(item_parts, np.flatnonzero(eligible).astype(np.int32))
    listed, scores = scorer.top(user_parts, allowed_of(excluded, eligible), 25)
    np.testing.assert_allclose(scores, -np.sort(-plain)[:, :25], atol=1e-4)
    np.testing.assert_allclose(np.take_along_axis(plain, listed, axis=1), scores, atol=1e-4)


@pytest.mark.parametrize("name", [name for name in LEARNERS if MODELS[name].predicts_ratings])
def test_ratings_are_learned(name):
    examples = planted(rows=8000, ratings=True)
    _, lesson = lesson_of(examples)
    scores = MODELS[name]().fit(replace(lesson, ratings=True, by_time=False)).predictor.logits(lesson.valid)
    unexplained = np.mean((scores - lesson.valid.labels) ** 2) / lesson.valid.labels.var()
    assert unexplained < (0.85 if name in ("lr", "ftrl") else 0.5)


def test_the_l21_penalty_removes_whole_features(fitted):
    _, lesson, _ = fitted
    mixture = MODELS["mlr"](l21=0.05, l1=0.001).fit(lesson).predictor.terms[0]
    removed = ~np.hstack([mixture.gates, mixture.experts]).any(axis=1)
    assert 0.1 < removed.mean() < 1


@pytest.mark.parametrize("name", LEARNERS)
def test_an_erased_user_scores_like_a_stranger_and_nobody_else_changes(examples, fitted, name, tmp_path):
    encoder, _, fits = fitted
    model = Model(name, encoder, fits[name].predictor)
    model.save(tmp_path)
    assert erase_from_model(tmp_path, lambda user: user == "7") == 1
    erased, own = Model.load(tmp_path), examples.user_codes == 7
    np.testing.assert_array_equal(erased.logits(examples)[~own], model.logits(examples)[~own])
    ids = words(np.where(np.arange(150) == 7, "stranger", np.arange(150).astype(str)))
    renamed = replace(examples, users=replace(examples.users, categories={**examples.users.categories, "user_id": ids}))
    np.testing.assert_array_equal(erased.logits(examples), model.logits(renamed))
    slot = np.setdiff1d(*(each.encode(examples).users.sparse[[7]].indices for each in (encoder, erased.encoder)))
    for table in (table for term in erased.predictor.terms for table in term.arrays().values()):
        if len(table) == encoder.field_starts[-1]:
            np.testing.assert_array_equal(table[slot[0]], table[encoder.field_starts[2]])
