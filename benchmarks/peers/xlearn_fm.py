"""xLearn's FM on train.svm, on one thread: the seconds that further epochs take, and the loss on test.svm."""

import json
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import xlearn
from sklearn.metrics import log_loss


def fit(epochs):
    model = xlearn.create_fm()
    model.setTrain("train.svm")
    model.setQuiet()
    started = time.perf_counter()
    model.fit({"task": "binary", "k": 16, "epoch": epochs, "nthread": 1}, "fm.model")
    return time.perf_counter() - started, model


epochs, repeats = map(int, sys.argv[1:])
fit(1)  # Leaves the binary cache that the timed fits read.
one = statistics.median(fit(1)[0] for _ in range(repeats))
fits = [fit(1 + epochs) for _ in range(repeats)]
model = fits[-1][1]
model.setTest("test.svm")
model.setSigmoid()
model.predict("fm.model", "scores.txt")
loss = log_loss(np.loadtxt("test.svm", usecols=0), np.loadtxt("scores.txt"))
Path("result.json").write_text(
    json.dumps({"seconds": statistics.median(seconds for seconds, _ in fits) - one, "loss": loss})
)
