import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from sklearn import metrics

from nightrank.components.calibration import fit_calibrator
from nightrank.components.metrics.lists import Hits
from nightrank.components.metrics.prediction import measure


@given(st.integers(0, 1000), st.sampled_from([0, 1, 6]))
def test_prediction_metrics_equal_scikit_learns(seed, decimals):
    rng = np.random.default_rng(seed)
    logits = rng.normal(-1, 1.5, 400).round(decimals)
    labels = (rng.random(400) < expit(logits)).astype(np.uint8)
    users = rng.integers(30, size=400)
    quality = measure(logits, labels, users)

    loss = metrics.log_loss(labels, expit(logits))
    mixed = [users == user for user in range(30) if len(set(labels[users == user])) == 2]
    aucs = [metrics.roc_auc_score(labels[rows], logits[rows]) for rows in mixed]
    assert quality.log_loss == pytest.approx(loss)
    assert quality.ne == pytest.approx(loss / metrics.log_loss(labels, np.full(400, labels.mean())))
    assert quality.auc == pytest.approx(metrics.roc_auc_score(labels, logits))
    assert quality.gauc == pytest.approx(np.average(aucs, weights=[rows.sum() for rows in mixed]))
    assert quality.calibration == pytest.approx(expit(logits).mean() / labels.mean())


def test_a_constant_never_scores_below_one_and_matching_its_intercept_gives_one():
    labels, users = np.array([1, 0, 0, 0] * 25), np.arange(100)
    assert measure(np.full(100, 2.0), labels, users).ne > 1
    matched = measure(np.full(100, 2.0), labels, users, match_rate=True)
    assert matched.ne == pytest.approx(1)
    assert matched.ece == pytest.approx(expit(2.0) - 0.25)


def test_ndcg_equals_scikit_learns():
    rng = np.random.default_rng(0)
    scores, truth = rng.random((50, 40)), rng.random((50, 40)) < np.linspace(0.02, 0.5, 50)[:, None]
    truth[:, 0] = True
    hits = Hits.of(np.argsort(-scores)[:, :10], scipy.sparse.csr_array(truth))
    assert hits.quality(40).ndcg == pytest.approx(metrics.ndcg_score(truth, scores, k=10))


def test_list_metrics_of_a_small_table():
    truth = scipy.sparse.csr_array(np.array([[0, 1, 0, 1], [0, 0, 0, 1]]))
    quality = Hits.of(np.array([[0, 1], [2, -1]]), truth).quality(4)
    assert (quality.hit_rate, quality.recall, quality.mrr, quality.coverage) == (0.5, 0.25, 0.25, 0.75)


def test_the_calibrator_recovers_a_distortion_and_never_reverses_an_order():
    rng = np.random.default_rng(0)
    logits = rng.normal(-2, 1, 100_000)
    labels = rng.random(len(logits)) < expit(logits)
    calibrator = fit_calibrator((2 * logits + 3)[None], labels)
    assert (*calibrator.slopes, calibrator.shift) == pytest.approx((0.5, -1.5), abs=0.03)
    assert fit_calibrator(-logits[None], labels).slopes[0] > 0
