from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit

from nightrank.components.candidates import Candidate, Failure
from nightrank.components.metrics.lists import ListQuality
from nightrank.components.metrics.prediction import measure
from nightrank.components.ranking.evaluation import ListReport
from nightrank.components.selection import Choice, choose
from nightrank.components.verdict import Standing, decide
from nightrank.config import load_config

RNG = np.random.default_rng(0)
TRUTH, NOISE = RNG.normal(-1, 1, 40_000), RNG.normal(size=40_000)
LABELS = (RNG.random(40_000) < expit(TRUTH)).astype(np.uint8)


def config_of(label, **settings):
    return load_config({"events": {"path": "-", "user": "u", "item": "i", "time": "t", "label": label}, **settings})


def chosen(scores, predecessor=None, label="y", rows=40_000, **selection):
    config = config_of(label, selection=selection)
    part = SimpleNamespace(labels=LABELS[:rows], user_codes=np.arange(rows) // 8)
    candidates = [
        Failure(name, "it broke")
        if logits is None
        else Candidate(name, (), None, None, logits[:rows], measure(logits[:rows], *vars(part).values(), not label), 0)
        for name, logits in scores.items()
    ]
    return choose(candidates, SimpleNamespace(valid=part, test=part), predecessor, config)


def test_gates_come_first():
    choice = chosen({"high": TRUTH + 0.3, "blind": NOISE - 1, "broken": None, "weak": TRUTH + 0.4 * NOISE})
    assert choice.winner.name == "weak"
    assert [objection.split()[0] for objection in choice.objections.values()] == ["calibration", "NE", "failed:"]
    assert "AUC" in chosen({"good": TRUTH}, min_auc=0.9).reason


def test_the_calibration_gate_widens_with_sampling_error_and_is_off_without_true_negatives():
    assert chosen({"high": TRUTH + 0.3}).winner is None
    assert chosen({"high": TRUTH + 0.3}, rows=400).winner
    assert chosen({"high": TRUTH + 2, "weak": TRUTH + 0.4 * NOISE}, label=None).winner.name == "high"


@pytest.mark.parametrize("metric", ["ne", "auc"])
def test_the_previous_champion_is_replaced_only_by_a_clear_gain(metric):
    close, far = {"new": TRUTH, "old": TRUTH + 0.05 * NOISE}, {"new": TRUTH, "old": TRUTH + 0.4 * NOISE}
    assert chosen(close, metric=metric).winner.name == "new"
    assert chosen(close, "old", metric=metric).winner.name == "old"
    assert chosen(far, "old", metric=metric).winner.name == "new"
    assert chosen(far, "old", metric=metric, margin=0.2).winner.name == "old"


def test_a_channel_overrules_a_model_only_on_a_log_with_no_label():
    quality = {"model": ListQuality(0.1, 0, 0, 0, 0), "history": ListQuality(0.3, 0, 0, 0, 0)}
    arguments = Choice("winner", "", {}), ListReport(quality, {}, "history"), Standing()
    assert decide(*arguments, config_of("y")).winner == "winner"
    verdict = decide(*arguments, config_of(None))
    assert (verdict.winner, verdict.channel) == (None, "history")
