"""The crossed, field-aware and deep models against their papers' equations, written out slowly."""

import itertools
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from nightrank.components.metrics.prediction import measure
from nightrank.components.models.catalog import MODELS
from nightrank.components.scoring.predictor import Predictor
from nightrank.errors import ModelError
from tests.tables import lesson_of, planted, slot_matrix


@pytest.fixture(scope="module")
def lesson():
    return lesson_of(planted(rows=12_000))[1]


def ne(learner, lesson):
    return measure(learner.fit(lesson).predictor.logits(lesson.valid), lesson.valid.labels, lesson.valid.user_rows).ne


def term_and_rows(learner, lesson, at):
    term, rows = learner.fit(lesson).predictor.terms[at], lesson.valid.take(slice(40))
    return term, slot_matrix(rows), Predictor.of(term).logits(rows)


def test_poly2(lesson):
    term, x, fast = term_and_rows(MODELS["poly2"](max_epochs=1), lesson, 1)
    weights = term.weights[(term.slot_keys[:, None] + term.slot_keys) % len(term.weights)]
    np.testing.assert_allclose(
        fast, ((x @ np.triu(weights, 1)[:, 1:]) * x[:, 1:]).sum(1) - x[:, 1:] @ weights[0, 1:], atol=1e-5
    )


@pytest.mark.parametrize(("dim", "fields"), [(3, 48), (8, 3)])
def test_ffm(lesson, dim, fields):
    term, x, fast = term_and_rows(MODELS["ffm"](dim=dim, max_fields=fields, max_epochs=2), lesson, 1)
    facing = term.vectors[:, term.field_of_slot]
    np.testing.assert_allclose(fast, ((x @ np.triu(np.einsum("ijk,jik->ij", facing, facing), 1)) * x).sum(1), atol=1e-5)


def mlp(w, inputs):
    hidden = np.maximum(np.maximum(inputs @ w["w0"] + w["b0"], 0) @ w["w1"] + w["b1"], 0)
    return (hidden @ w["w2"] + w["b2"])[0]


def pairs(fields):
    return sum(a * b for a, b in itertools.combinations(fields, 2))


def cross_network(w, x0):
    x = x0
    for layer in range(3):
        x = x0 * (x @ w["cross"][:, layer]) + w["cross_bias"][:, layer] + x
    return x @ w["cross"][:, -1]


def interaction_network(w, x0):
    maps = [x0]
    for layer in range(2):
        maps.append(np.einsum("jhi,id,jd->hd", w[f"cin{layer}"], maps[-1], x0))
    return np.concatenate(maps[1:]).sum(axis=1) @ w["cin_out"]


EQUATIONS = {
    "fnn": lambda w, e: mlp(w, e.ravel()),
    "wide_deep": lambda w, e: mlp(w, e.ravel()),
    "nfm": lambda w, e: mlp(w, pairs(e)),
    "deepfm": lambda w, e: pairs(e).sum() + mlp(w, e.ravel()),
    "dcn": lambda w, e: cross_network(w, e.ravel()) + mlp(w, e.ravel()),
    "xdeepfm": lambda w, e: interaction_network(w, e) + mlp(w, e.ravel()),
}


@pytest.mark.parametrize("name", EQUATIONS)
def test_networks(lesson, name):
    term, x, fast = term_and_rows(MODELS[name](dim=6, max_epochs=2), lesson, 0)
    embeddings = np.add.reduceat(x[:, :, None] * term.vectors, lesson.field_starts[:-1], axis=1)
    np.testing.assert_allclose(fast, [EQUATIONS[name](term.weights, each) for each in embeddings], atol=1e-4)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("lr", {"crosses": [["segment", "category"]]}),
        ("ftrl", {"crosses": [["category", "segment"]]}),
        ("wide_deep", {"crosses": [["segment", "category"]], "hidden": []}),
        ("nfm", {"hidden": []}),
        ("fm", {"optimizer": "ftrl"}),
        ("lorentz_fm", {"optimizer": "riemannian"}),
        ("lorentz_fm", {"optimizer": "riemannian", "linear": False}),
    ],
)
def test_other_forms_learn_the_planted_interaction(lesson, name, settings):
    assert ne(MODELS[name](**settings), lesson) < ne(MODELS["lr"](), lesson) - 0.1


def test_the_papers_lorentz_fm_has_no_linear_part(lesson):
    predictor = MODELS["lorentz_fm"](optimizer="riemannian", linear=False, max_epochs=2).fit(lesson).predictor
    [term] = predictor.terms
    assert predictor.intercept == 0 and not term.linear.any() and not term.vectors[0].any()


def test_a_cross_of_an_unknown_feature_is_named(lesson):
    with pytest.raises(ModelError, match=r'no feature "segmnt"\. Did you mean "segment"'):
        MODELS["lr"](crosses=[["segmnt", "category"]]).fit(lesson)


def test_ftrl_gives_exact_zeros(lesson):
    weights = [MODELS["ftrl"](l1=l1, max_epochs=1).fit(lesson).predictor.terms[0].linear for l1 in (0, 5)]
    assert np.mean(weights[0] == 0) < 0.1 < 0.5 < np.mean(weights[1] == 0)


def test_a_search_moves_only_the_settings_that_were_left_unset(lesson):
    searching, learner = replace(lesson, search=True), MODELS["fm"](vector_rate=0.002, max_epochs=5)
    plain, searched = learner.fit(lesson), learner.fit(searching)
    assert min(searched.curve.values()) < min(plain.curve.values())
    assert searched.chosen(learner).vector_rate == 0.002


def test_a_deep_model_without_pytorch_names_the_extra(tmp_path):
    code = "import sys; sys.modules['torch'] = None; from nightrank.cli.main import main; main()"
    command = [sys.executable, "-c", code, "compare", "absent.csv", "--models", "lr,dcn"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 2
    assert (
        done.stderr
        == "error: models: dcn needs PyTorch, the extra nightrank[deep]. From the clone, run: pip install '.[deep]'\n"
    )
