"""Whole nights on a simulated shop, on all cores."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq
import yaml

from benchmarks.harness import REPEATS, Bench, Outcome, median_seconds
from nightrank.components.ranking.publishing import publish_lists
from nightrank.components.ranking.shards import Arm, Lineup
from nightrank.components.recall.calendar import FitCalendar
from nightrank.components.training_set import build_splits
from nightrank.config import load_config
from nightrank.feature_store.history import load_history
from nightrank.feature_store.inputs import open_inputs
from nightrank.feature_store.workspace import open_workspace
from nightrank.flows.project import open_project
from nightrank.simulator import Shop
from nightrank.threads import in_threads

USUAL = Shop(users=100_000, items=20_000, days=30, impressions_a_day=100_000)


def night(bench: Bench) -> Outcome:
    ratio, config = _against_script(bench, models=["gbdt"]), bench.scratch / "nightrank.yaml"
    with _without_the_last_day(bench.scratch):
        _run(config)
    print(f"  nightrank on a following night, once: {_run(config, first=False)[0]:.1f} s")
    return Outcome(ratio, 2)


def night_default(bench: Bench) -> Outcome:
    return Outcome(_against_script(bench), 1)


def features_next(bench: Bench) -> Outcome:
    """The last day's file arrives in a workspace that ran the night before, and in an empty one."""
    config = load_config(_project(bench.scratch, USUAL))

    def features() -> float:
        started = time.perf_counter()
        with open_workspace(config) as db:
            inputs = open_inputs(db, config, None)
            inputs.accept()
            build_splits(FitCalendar(load_history(inputs, [])), partial(in_threads, threads=config.threads))
        return time.perf_counter() - started

    warm, cold = [], []
    for _ in range(REPEATS):
        with _without_the_last_day(bench.scratch):
            features()
        warm.append(features())
        shutil.rmtree(config.workspace_path)
        cold.append(features())
        shutil.rmtree(config.workspace_path)
    print(f"  the following night {statistics.median(warm):.1f} s; from nothing {statistics.median(cold):.1f} s")
    return Outcome(statistics.median(cold) / statistics.median(warm), 2)


def rank_threads(bench: Bench) -> Outcome:
    """Recall, ranking and publishing on two threads against one."""
    path = _project(bench.scratch, USUAL, models=["gbdt"])
    _run(path)
    with open_project(load_config(path)) as project:
        newest = project.output.latest()
        model, prerank = project.registry.load(newest.model)
        calendar = FitCalendar(load_history(open_inputs(project.db, project.config, None), []))

        def rank(threads: int) -> None:
            lineup = Lineup(calendar, Arm(model), prerank)
            publish_lists(lineup, newest, project.output, partial(in_threads, threads=threads), False)

        one, two = (median_seconds(partial(rank, threads)) for threads in (1, 2))
    print(f"  one thread {one:.1f} s; two {two:.1f} s")
    return Outcome(one / two, 1.7)


def night_tenfold(bench: Bench) -> Outcome:
    """Ten times the events, users and items. The ratio is the tighter of 12 times the time, and 8 GB."""
    large = replace(USUAL, users=1_000_000, items=200_000, impressions_a_day=1_000_000)
    _warm_up(bench, models=["gbdt"])
    (usual, _, _), (seconds, peak, _) = (
        _run(_project(bench.scratch / str(shop.users), shop, models=["gbdt"], memory_limit="8GB"))
        for shop in (USUAL, large)
    )
    print(f"  {seconds:.0f} s, which is {seconds / usual:.1f} times {usual:.1f} s; peak {peak / 1e9:.1f} GB")
    return Outcome(min(12 * usual / seconds, 8e9 / peak), 1)


def _against_script(bench: Bench, **settings: object) -> float:
    """First nights in an empty workspace, from the start of the process to its exit, in turns with the script."""
    path, ours, theirs = _project(bench.scratch, USUAL, **settings), [], []
    _warm_up(bench, **settings)
    for _ in range(REPEATS):
        seconds, peak, result = _run(path)
        started = time.perf_counter()
        peer = bench.peer("night", bench.scratch)
        ours.append(seconds)
        theirs.append(time.perf_counter() - started)
    ne = next(each["ne"] for each in result["candidates"] if each["model"] == result["champion"])
    print(
        f"  nightrank {statistics.median(ours):.1f} s, {peak / 1e9:.1f} GB, held-out NE {ne:.4f} ({result['champion']})"
    )
    print(f"  the script {statistics.median(theirs):.1f} s, held-out NE {peer['ne']:.4f}")
    rates = [_true_click_rate(each) for each in (Path(result["path"]), bench.scratch / "peer.parquet")]
    print("  the lists' true click rate: nightrank {:.3f}, the script {:.3f}".format(*rates))
    return statistics.median(theirs) / statistics.median(ours)


@contextmanager
def _without_the_last_day(folder: Path) -> Iterator[None]:
    newest = max((folder / "events").iterdir())
    newest.rename(folder / "aside")
    yield
    (folder / "aside").rename(newest)


def _true_click_rate(path: Path) -> float:
    lists = pq.read_table(path, partitioning=None)
    return USUAL.click_probability(lists["user_id"].to_numpy(), lists["item_id"].to_numpy(), USUAL.days).mean()


def _warm_up(bench: Bench, **settings: object) -> None:
    """The first night after an install compiles the kernels."""
    _run(_project(bench.scratch / "small", Shop(), **settings))


def _project(folder: Path, shop: Shop, **settings: object) -> Path:
    path = folder / "nightrank.yaml"
    written = shop.write(folder)
    path.write_text(yaml.safe_dump(written | {"ranking": {"top_n": 50}} | settings))
    return path


def _run(config: Path, first: bool = True) -> tuple[float, int, dict]:
    """A night's seconds, peak bytes and result."""
    for folder in (".nightrank", "rankings") * first:
        shutil.rmtree(config.parent / folder, ignore_errors=True)
    started, command = time.perf_counter(), [sys.executable, "-m", "nightrank", "run", "--json", "-c", config]
    with (config.parent / "run.log").open("w+") as log:
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log)
        printed, (_, status, usage) = process.stdout.read(), os.wait4(process.pid, 0)
        if status:
            raise SystemExit((config.parent / "run.log").read_text())
    unit = 1 if sys.platform == "darwin" else 1024
    return time.perf_counter() - started, usage.ru_maxrss * unit, json.loads(printed)
