"""Vowpal Wabbit's LR or FTRL on train.vw, from its binary cache: the seconds that further passes take."""

import json
import statistics
import sys
import time
from pathlib import Path

import numpy as np
from sklearn.metrics import log_loss
from vowpalwabbit import Workspace

name, epochs, repeats = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
options = {"lr": "--learning_rate 0.1", "ftrl": "--ftrl --ftrl_alpha 0.05 --ftrl_beta 1"}[name]


def fit(passes):
    started = time.perf_counter()
    common = "--quiet -d train.vw -c --holdout_off --loss_function logistic -b 20 -f peer.model"
    Workspace(f"{common} --passes {passes} {options}").finish()
    return time.perf_counter() - started


fit(2)
two = statistics.median(fit(2) for _ in range(repeats))
more = statistics.median(fit(2 + epochs) for _ in range(repeats))
Workspace("--quiet -t -i peer.model -d test.vw -p scores.txt --link logistic").finish()
loss = log_loss(np.loadtxt("test.vw", usecols=0), np.loadtxt("scores.txt"))
Path("result.json").write_text(json.dumps({"seconds": more - two, "loss": loss}))
