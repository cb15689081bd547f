"""Crashes, full disks and dead services, with real processes."""

import itertools
import json
import os
import re
import shutil
import subprocess
import time
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import nightrank
from nightrank.config import load_config
from nightrank.feature_store.workspace import open_workspace
from nightrank.simulator import Shop
from tests.processes import NIGHTRANK, free_port, own_env, running, wait_for
from tests.projects import DATA, champion_of, cli, lists_of, needs_data, reconfigure, shop_project, write_config

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("prefect_server")]


@pytest.fixture(scope="module")
def yesterday(tmp_path_factory, prefect_server):
    """A project with one night done and one to do, and what an undisturbed run of that one gives."""
    config = shop_project(tmp_path_factory.mktemp("yesterday"))
    nightrank.run(config, "2025-03-09")
    twin = shutil.copytree(config.parent, tmp_path_factory.mktemp("twin") / "shop")
    done = cli("run", "-c", twin / "nightrank.yaml")
    return config.parent, pd.read_parquet(twin / "rankings"), done.stderr.count(" s)\n")


def assert_recovers(folder, undisturbed):
    result = nightrank.run(folder / "nightrank.yaml")
    pd.testing.assert_frame_equal(pd.read_parquet(folder / "rankings"), undisturbed)
    assert int(champion_of(folder / "nightrank.yaml").version) == result.model_version
    assert json.loads((folder / "rankings/_latest.json").read_text())["model_version"] == result.model_version
    assert not list(folder.rglob("*.staging"))


@pytest.mark.parametrize("half", [0, 1])
def test_a_kill_in_any_step_is_never_seen_and_a_rerun_gives_the_same_lists(yesterday, tmp_path, half):
    """The kill comes as each step in turn reports that it is done, and once while the lists are being written."""
    origin, undisturbed, steps = yesterday
    for finished in [*range(1, steps + 1), None][half::2]:
        folder = shutil.copytree(origin, tmp_path / str(finished))
        with running([*NIGHTRANK, "run"], tmp_path / "log", cwd=folder, stderr=subprocess.PIPE) as process:
            for _ in range(finished or 0):
                assert process.stderr.readline().endswith(" s)\n")
            while not finished and not list(folder.glob("rankings/*.staging")):
                assert process.poll() is None
                time.sleep(0.001)
            process.kill()
        assert len(pd.read_parquet(folder / "rankings")) in (len(undisturbed) // 2, len(undisturbed))
        assert_recovers(folder, undisturbed)


def test_a_forced_backfill_resumes_after_a_kill(yesterday, tmp_path):
    folder = shutil.copytree(yesterday[0], tmp_path / "shop")
    arguments = ["backfill", "--from", "2025-03-08", "--to", "2025-03-10", "--force", "--json"]
    with running([*NIGHTRANK, *arguments], tmp_path / "log", cwd=folder) as process:
        wait_for(lambda: "Night 2025-03-09" in (tmp_path / "log").read_text(), "the second night")
        process.kill()
    result = json.loads(cli(*arguments, cwd=folder).stdout)
    assert (result["skipped"], len(result["published"])) == (["2025-03-08"], 2)


@pytest.mark.parametrize("full", ["rankings", ".nightrank"])
def test_a_full_disk_is_named_and_loses_nothing(yesterday, tmp_path, full):
    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"], check=False).returncode:
        pytest.skip("a private mount namespace is needed for a small file system")
    folder = shutil.copytree(yesterday[0], tmp_path / "shop")
    script = """
        full=$1; shift
        cp -a $full ../before && mount -t tmpfs -o size=30m tmpfs $full && cp -a ../before/. $full
        cat /dev/zero > $full/ballast 2>/dev/null
        "$@" run; status=$?
        rm $full/ballast; cp -a $full ../after; exit $status
    """
    done = subprocess.run(
        ["unshare", "-rm", "sh", "-c", script, "-", full, *NIGHTRANK],
        cwd=folder,
        capture_output=True,
        text=True,
        check=False,
    )
    assert (done.returncode, "disk is full" in done.stderr, "Traceback" in done.stderr) == (1, True, False), done.stderr
    shutil.rmtree(folder / full)
    (tmp_path / "after").rename(folder / full)
    assert_recovers(folder, yesterday[1])


def test_a_corrupt_file_and_an_unreachable_mlflow_are_named_and_lose_nothing(yesterday, tmp_path):
    folder = shutil.copytree(yesterday[0], tmp_path / "shop")
    path = folder / "events/2025-03-05.parquet"
    whole = path.read_bytes()
    path.write_bytes(whole[:500])
    corrupt = cli("run", cwd=folder)
    path.write_bytes(whole)
    address = f"http://127.0.0.1:{free_port()}"
    unreachable = cli(
        "run", cwd=folder, env=os.environ | {"MLFLOW_TRACKING_URI": address, "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0"}
    )
    for done, message in (
        (corrupt, "2025-03-05.parquet cannot be read"),
        (unreachable, f"MLflow at {address} cannot be reached"),
    ):
        assert (done.returncode, message in done.stderr, "Traceback" in done.stderr) == (1, True, False), done.stderr
    assert_recovers(folder, yesterday[1])


def test_two_first_runs_at_once_take_turns(tmp_path):
    config, logs = load_config(shop_project(tmp_path)), [tmp_path / "a.log", tmp_path / "b.log"]
    with ExitStack() as stack:
        with open_workspace(config):
            runs = [stack.enter_context(running([*NIGHTRANK, "run"], log, cwd=tmp_path, env=own_env())) for log in logs]
            wait_for(lambda: all("Waiting for another" in log.read_text() for log in logs), "both to wait")
        assert [run.wait(240) for run in runs] == [0, 0]
    assert all("from version 1:" in log.read_text() for log in logs)


def test_a_default_run_opens_no_connection_beyond_loopback(tmp_path):
    """strace follows every process of the run, and sees native code as well as Python."""
    if not shutil.which("strace"):
        pytest.skip("strace is not installed")
    shop_project(tmp_path)
    quiet = re.compile("TELEMETRY|ANALYTICS|DO_NOT_TRACK|CATALOG|^CI$|PYTEST")
    env = {name: value for name, value in own_env().items() if not quiet.search(name)}
    trace = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", "trace=connect,bind,sendto,sendmmsg", "-o", "trace"]
    subprocess.run([*trace, *NIGHTRANK, "run"], cwd=tmp_path, env=env, check=True, capture_output=True)
    addresses = set(re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]+)"', (tmp_path / "trace").read_text()))
    assert "127.0.0.1" in addresses
    assert addresses <= {"127.0.0.1", "::1"}


def test_over_thirty_nights_the_champion_does_not_flap_and_ne_recovers_from_a_shift(tmp_path):
    before = Shop(users=400, items=120, days=37, impressions_a_day=5000, base_logit=-1.8)
    after = replace(before, seed=1)
    config = shop_project(tmp_path, before, models=["lr", "fm", "lorentz_fm"], training={"max_windows": 12})
    for day in range(22, 37):
        # The same users are shown the same items, but every hidden taste and quality is new.
        log = before.log(day).to_pandas()
        chances = after.click_probability(log.user_id.to_numpy(), log.item_id.to_numpy(), 60)
        log.assign(clicked=np.random.default_rng(day).random(len(log)) < chances).to_parquet(
            tmp_path / f"events/{before.date(day)}.parquet"
        )
    nights = nightrank.backfill(config, before.date(8), before.date(37)).published
    ne = [min(candidate.ne for candidate in night.candidates) for night in nights]
    changes = sum(a.champion != b.champion for a, b in itertools.pairwise(nights))
    assert (len(nights), all(night.champion for night in nights)) == (30, True)
    assert changes <= 3
    assert max(ne[15:18]) > np.mean(ne[10:15]) + 0.04

    # It has recovered when nine tenths of the gap to a project that never saw the old tastes is closed.
    fresh = reconfigure(
        config,
        workspace="fresh",
        output="fresh-lists",
        events={"ignore": {"periods": [{"from": before.date(0), "to": before.date(21)}]}},
    )
    best = min(candidate.ne for candidate in nightrank.run(fresh).candidates)
    assert ne[-1] - best < 0.1 * (max(ne) - best)


@needs_data("online_retail")
def test_a_backfill_through_a_christmas_closure_needs_no_waiver(tmp_path):
    events = {"user": "CustomerID", "item": "StockCode", "time": "InvoiceDate", "where": "Quantity > 0"}
    events["path"] = str(DATA / "online_retail/online_retail.csv.gz")
    settings = {"events": events, "models": ["lr"], "ranking": {"exclude_seen": False, "horizon_days": 7, "top_n": 10}}
    result = nightrank.backfill(write_config(tmp_path, settings), "2010-12-22", "2011-01-06")
    assert (len(result.published), result.failed) == (16, {})
    assert len(lists_of(result.published[-1])) == 10 * result.published[-1].users
