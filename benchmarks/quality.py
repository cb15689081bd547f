"""Quality on three public logs, from the example configs as they stand."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import logit

import nightrank
from benchmarks.harness import Bench, Outcome
from benchmarks.peers.list_protocol import load, ndcg
from nightrank.components.metrics.prediction import measure

_ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("NIGHTRANK_DATA", _ROOT.parent / "shared" / "data")).absolute()


def kuairand(bench: Bench) -> Outcome | None:
    """The ratio is the best peer's NE over ours."""
    if not (config := _project(bench, "kuairand", "night")):
        return None
    night = nightrank.run(config, "2022-05-08")
    log = pd.read_csv(DATA / "kuairand" / "log.csv.gz").query("is_rand == 0")
    day = log[log.time_ms >= pd.Timestamp("2022-05-08", tz="Asia/Shanghai").timestamp() * 1000]
    day.to_parquet(bench.scratch / "day.parquet")
    scores = nightrank.predict(config, bench.scratch / "day.parquet", night.date)["score"].to_numpy()
    ours = measure(logit(scores), day.is_click.to_numpy(), day.user_id.to_numpy())
    figures = f"NE {ours.ne:.5f}, AUC {ours.auc:.5f}, calibration {ours.calibration:.3f}"
    print(f"  nightrank ({night.champion}) on {len(day):,} rows: {figures}")
    peers = bench.peer("clicks", DATA / "kuairand")
    for name, figures in peers.items():
        print(f"  {name}: NE {figures['ne']:.4f}, AUC {figures['auc']:.4f}")
    return Outcome(min(figures["ne"] for figures in peers.values()) / ours.ne, 1.004)


def online_retail(bench: Bench) -> Outcome | None:
    return _lists(bench, "online_retail", target=1.15)


def movietweetings(bench: Bench) -> Outcome | None:
    return _lists(bench, "movietweetings", target=1.03)


def _lists(bench: Bench, name: str, target: float) -> Outcome | None:
    """Each date is a first night in a project of its own."""
    configs = [_project(bench, name, str(at)) for at in range(3 if (DATA / name).exists() else 1)]
    if not all(configs):
        return None
    protocol, figures = load(name, DATA), []
    for config, date in zip(configs, protocol.dates, strict=True):
        night = nightrank.run(config, date)
        lists = pd.read_parquet(night.path).groupby("user_id").item_id.agg(list)
        figures.append(ndcg(lists, protocol.truth(date)))
        print(f"  {date} ({night.champion or night.channel}): {figures[-1]:.4f}", flush=True)
    print(f"  nightrank: NDCG@10 {np.mean(figures):.4f}", flush=True)
    peers = bench.peer("lists", name, DATA)
    for method, figure in peers.items():
        print(f"  {method}: {figure:.4f}")
    return Outcome(float(np.mean(figures)) / max(peers.values()), target)


def _project(bench: Bench, name: str, folder: str) -> Path | None:
    if not (DATA / name).exists():
        print(f"  skipped: {name} is not in NIGHTRANK_DATA ({DATA})")
        return None
    (bench.scratch / folder).mkdir()
    for file in (DATA / name).iterdir():
        (bench.scratch / folder / file.name).symlink_to(file)
    return Path(shutil.copy(_ROOT / "examples" / f"{name}.yaml", bench.scratch / folder))
