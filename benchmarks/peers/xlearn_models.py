"""xLearn on one thread: `epochs MODEL EPOCHS REPEATS` times further epochs, and `fit` goes from the file to a model."""

import json
import statistics
import sys
import time
from pathlib import Path

import numpy as np
import xlearn
from sklearn.metrics import log_loss

MODELS = {
    "lr": (xlearn.create_linear, "svm", {}),
    "ftrl": (xlearn.create_linear, "svm", {"opt": "ftrl"}),
    "fm": (xlearn.create_fm, "svm", {"k": 16}),
    "ffm": (xlearn.create_ffm, "ffm", {"k": 4}),
}


def fit(name, epochs, **settings):
    create, form, own = MODELS[name]
    model = create()
    model.setTrain(f"train.{form}")
    model.setQuiet()
    started = time.perf_counter()
    model.fit({"task": "binary", "epoch": epochs, "nthread": 1, **own, **settings}, "peer.model")
    seconds = time.perf_counter() - started
    model.setTest(f"test.{form}")
    model.setSigmoid()
    model.predict("peer.model", "scores.txt")
    return seconds, log_loss(np.loadtxt(f"test.{form}", usecols=0), np.loadtxt("scores.txt"))


def further_epochs(name, epochs, repeats):
    fit(name, 1)  # Leaves the binary cache that the timed fits read.
    one = statistics.median(fit(name, 1)[0] for _ in range(int(repeats)))
    fits = [fit(name, 1 + int(epochs)) for _ in range(int(repeats))]
    return {"seconds": statistics.median(seconds for seconds, _ in fits) - one, "loss": fits[0][1]}


def from_file(repeats):
    """Its best optimiser and number of epochs are found first, and the search is not timed."""
    tried = []
    for optimiser in ("adagrad", "ftrl"):
        losses = [fit("fm", 1, opt=optimiser)[1]]
        while len(losses) < 30 and (loss := fit("fm", len(losses) + 1, opt=optimiser)[1]) < losses[-1] - 1e-4:
            losses.append(loss)
        tried.append((losses[-1], len(losses), optimiser))
    (loss, epochs, optimiser), times = min(tried), []
    for _ in range(int(repeats)):
        Path("train.svm.bin").unlink()
        times.append(fit("fm", epochs, opt=optimiser)[0])
    return {"seconds": statistics.median(times), "loss": loss, "epochs": epochs, "optimiser": optimiser}


Path("result.json").write_text(json.dumps({"epochs": further_epochs, "fit": from_file}[sys.argv[1]](*sys.argv[2:])))
