"""Speed of training, on one thread each.

Rows a second come from the time that further epochs take, so that neither side pays for loading.
"""

import itertools

from benchmarks.clicks import Clicks
from benchmarks.harness import REPEATS, Bench, Outcome, median_seconds
from nightrank.components.encoding import Encoder, Examples
from nightrank.components.metrics.prediction import log_losses
from nightrank.components.model import Model
from nightrank.components.models.catalog import MODELS
from nightrank.components.models.learner import Learner, Lesson
from nightrank.components.table_models import table_scores
from nightrank.config.loading import default_config
from nightrank.feature_store.flat_table import FlatTable
from nightrank.flows.tables import TableFiles, load_tables

EPOCHS = 4
_USUAL = 1_000_000, 20, 160_000


def train_fm(bench: Bench) -> Outcome:
    """The worse of two shapes."""
    ratios = []
    for shape in (_USUAL, (500_000, 40, 800_000)):
        clicks = Clicks.draw(*shape)
        clicks.write(bench.scratch, "svm")
        ratios.append(_against(clicks, MODELS["fm"](dim=16), {"xLearn": _xlearn(bench, clicks, "fm")}))
    return Outcome(min(ratios), 6)


def fit_fm(bench: Bench) -> Outcome:
    """Each side's optimiser and epochs are found first. Reading the file, encoding and those epochs are timed."""
    clicks, config = Clicks.draw(*_USUAL), default_config(threads=1)
    clicks.write(bench.scratch, "svm")
    peer = bench.peer("xlearn_models", "fit", REPEATS)
    train, test = bench.scratch / "train.svm", bench.scratch / "test.svm"

    def fit(table: FlatTable, epochs: int, optimiser: str) -> Model:
        encoder = Encoder.fit_flat(table.features, min_count=1)
        rows = encoder.encode(Examples.flat(table.features, table.labels))
        lesson = Lesson(rows, encoder.field_starts, rounds=(epochs,), by_time=False)
        return Model("fm", encoder, MODELS["fm"](dim=16, optimizer=optimiser).fit(lesson).predictor)

    tables = load_tables(config, TableFiles(train, test=test))
    for epochs, optimiser in itertools.product(range(1, 9), ("adagrad", "ftrl")):
        scores = table_scores(fit(tables.train, epochs, optimiser), tables.test.features)
        if (loss := log_losses(scores, tables.test.labels).mean()) <= peer["loss"]:
            break
    seconds = median_seconds(lambda: fit(load_tables(config, TableFiles(train)).train, epochs, optimiser))
    print(f"  {clicks}")
    print(f"  nightrank {seconds:.1f} s for {epochs} epochs of {optimiser}, loss {loss:.4f}")
    print(
        f"  xLearn {peer['seconds']:.1f} s for {peer['epochs']} epochs of {peer['optimiser']}, loss {peer['loss']:.4f}"
    )
    return Outcome(float(peer["seconds"] / seconds * (loss <= peer["loss"])), 3)


def train_lr(bench: Bench) -> Outcome:
    """The worse of LR and FTRL."""
    clicks, ratios = Clicks.draw(*_USUAL), []
    for form in ("svm", "vw"):
        clicks.write(bench.scratch, form)
    for name in ("lr", "ftrl"):
        vowpal = _per_row(bench.peer("vowpal", name, EPOCHS, REPEATS), clicks)
        ratios.append(
            _against(clicks, MODELS[name](), {"xLearn": _xlearn(bench, clicks, name), "Vowpal Wabbit": vowpal})
        )
    return Outcome(min(ratios), 4)


def train_ffm(bench: Bench) -> Outcome:
    clicks = Clicks.draw(500_000, 20, 160_000)
    clicks.write(bench.scratch, "ffm")
    return Outcome(_against(clicks, MODELS["ffm"](dim=4), {"xLearn": _xlearn(bench, clicks, "ffm")}), 2)


def train_lorentz_fm(bench: Bench) -> Outcome:
    return Outcome(_against_torch(bench, MODELS["lorentz_fm"](dim=16), "lorentz_fm"), 50)


def train_mlr(bench: Bench) -> Outcome:
    return Outcome(_against_torch(bench, MODELS["mlr"](regions=12), "mlr"), 10)


def train_deepfm(bench: Bench) -> Outcome:
    return Outcome(_against_torch(bench, MODELS["deepfm"](dim=16, hidden=(256, 128)), "FuxiCTR", "torchfm"), 3)


def _against_torch(bench: Bench, learner: Learner, *peers: str) -> float:
    clicks = Clicks.draw(500_000, 20, 160_000)
    clicks.save(bench.scratch)
    return _against(clicks, learner, {f"PyTorch, {name}": bench.peer("networks", name, 2) for name in peers}, epochs=1)


def _against(clicks: Clicks, learner: Learner, peers: dict[str, dict[str, float]], epochs: int = EPOCHS) -> float:
    """Our rows a second over the fastest peer's. Our loss is the lowest over as many epochs as theirs, at most."""
    train, test = clicks.rows("train"), clicks.rows("test")

    def fit(rounds: int):
        return learner.fit(Lesson(train, clicks.starts, rounds=(rounds,), by_time=False)).predictor

    seconds = (median_seconds(lambda: fit(1 + epochs)) - median_seconds(lambda: fit(1))) / (epochs * len(clicks))
    loss = min(log_losses(fit(rounds).logits(test), test.labels).mean() for rounds in (1, 1 + epochs))
    print(f"  {type(learner).__name__}: {clicks}")
    for name, each in itertools.chain([("nightrank", {"seconds_a_row": seconds, "loss": loss})], peers.items()):
        print(f"    {name}: {1e-6 / each['seconds_a_row']:.3f}M rows/s, held-out loss {each['loss']:.4f}")
    return min(each["seconds_a_row"] for each in peers.values()) / seconds


def _xlearn(bench: Bench, clicks: Clicks, model: str) -> dict[str, float]:
    return _per_row(bench.peer("xlearn_models", "epochs", model, EPOCHS, REPEATS), clicks)


def _per_row(result: dict[str, float], clicks: Clicks) -> dict[str, float]:
    return result | {"seconds_a_row": result["seconds"] / (EPOCHS * len(clicks))}
