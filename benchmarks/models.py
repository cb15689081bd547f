"""The table in docs/models.md: every model on one KuaiRand night, two at a time on one thread each.

python -m benchmarks.models [MODEL ...]
"""

import sys
import tempfile
from dataclasses import replace
from datetime import date
from functools import partial
from pathlib import Path

import numpy as np
import yaml

from benchmarks.quality import DATA
from nightrank.components.candidates import Failure, blend_candidates, train_candidate
from nightrank.components.models.blend import Blend
from nightrank.components.models.catalog import MODELS
from nightrank.components.recall.calendar import FitCalendar
from nightrank.components.training_set import build_splits, encode_splits
from nightrank.config import load_config
from nightrank.feature_store.history import load_history
from nightrank.feature_store.inputs import open_inputs
from nightrank.feature_store.workspace import open_workspace
from nightrank.threads import in_threads

NIGHT = date(2022, 5, 8)


def main(names: list[str]) -> None:
    settings = yaml.safe_load((Path(__file__).parents[1] / "examples" / "kuairand.yaml").read_text())
    for table in ("events", "users", "items"):
        settings[table]["path"] = str(DATA / "kuairand" / settings[table]["path"])
    with tempfile.TemporaryDirectory() as workspace:
        config = load_config(settings | {"workspace": workspace})
        with open_workspace(config) as db:
            history = load_history(open_inputs(db, config, NIGHT), [])
            splits = build_splits(FitCalendar(history), partial(in_threads, threads=config.threads))
    data = encode_splits(splits, config)

    # Each model first trains on a few rows, so that its time holds no import and no compilation.
    few = replace(data, train=data.train.take(np.arange(300)), valid=data.valid.take(np.arange(300)))
    few = replace(few, test=few.valid)

    def train(name: str):
        train_candidate(name, MODELS[name](), few, splits, config, 1)
        return train_candidate(name, MODELS[name](), data, splits, config, 1)

    print(f"{len(data.train):,} rows, {len(data.encoder.field_names) - 1} features, {len(data.test):,} test rows\n")
    print("| Model | NE | AUC | Parameters | Training (s) |\n|---|---|---|---|---|")
    trained = []
    for candidate in in_threads(train, [name for name in names if name != "blend"], min(2, config.threads)):
        trained.append(candidate)
        print(_line(candidate), flush=True)
    if "blend" in names:
        print(_line(blend_candidates("blend", Blend(), trained, data, splits, config)))


def _line(each) -> str:
    if isinstance(each, Failure):
        raise SystemExit(f"{each.name} failed: {each.reason}")
    members = f" of {', '.join(member.name for member in each.members)}" if len(each.members) > 1 else ""
    figures = (
        f"{each.quality.ne:.4f} | {each.quality.auc:.4f} | {each.model.predictor.parameters:,} | {each.seconds:.1f}"
    )
    return f"| `{each.name}`{members} | {figures} |"


if __name__ == "__main__":
    main(sys.argv[1:] or list(MODELS))
