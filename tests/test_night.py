"""Whole nights, with real Prefect and MLflow."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from dataclasses import replace

import duckdb
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import nightrank
from nightrank.simulator import Shop
from tests.projects import (
    SMALL_SHOP,
    champion_of,
    cli,
    lists_of,
    mlflow_of,
    purchases_project,
    reconfigure,
    shop_project,
)

pytestmark = pytest.mark.usefixtures("prefect_server")

SHOP = Shop(users=800, items=300, days=12, impressions_a_day=6000)
MODELS = ["lr", "fm", "gbdt", "gbdt_lr", "mlr", "lorentz_fm", "blend"]


@pytest.fixture(scope="module")
def first_night(tmp_path_factory, prefect_server):
    config = shop_project(tmp_path_factory.mktemp("shop"), SHOP, models=None)
    return config, nightrank.run(config)


def true_click_rate(result, shop):
    lists = lists_of(result)
    return shop.click_probability(lists.user_id.to_numpy(), lists.item_id.to_numpy(), shop.days).mean()


def test_every_user_gets_a_full_list_of_unseen_released_items(first_night):
    config, result = first_night
    lists, log = lists_of(result), pd.read_parquet(config.parent / "events")
    assert list(lists.columns) == ["user_id", "item_id", "rank", "score", "source", "model_version"]
    assert (result.date, result.users, result.rows) == (SHOP.date(12), 800, 16_000)
    assert lists.groupby("user_id")["rank"].agg(list).tolist() == [list(range(1, 21))] * 800
    assert lists.groupby("user_id").score.is_monotonic_decreasing.all()
    assert not lists.duplicated(["user_id", "item_id"]).any()
    assert lists.merge(log[log.clicked == 1]).empty
    assert SHOP.click_probability(lists.user_id.to_numpy(), lists.item_id.to_numpy(), 12).min() > 0
    assert set(lists.source) == {"trending", "covisitation", "fm", "new_items", "prerank"}


@pytest.mark.parametrize("mode", ["recall", "catalogue"])
def test_the_lists_true_click_rate_beats_trendings(first_night, tmp_path, mode):
    trending = nightrank.run(shop_project(tmp_path / "trending", SHOP, models=["lr"], selection={"min_auc": 1}))
    assert (trending.champion, trending.channel) == (None, "trending")
    result = first_night[1]
    if mode == "catalogue":
        result = nightrank.run(
            shop_project(tmp_path / mode, SHOP, models=["fm", "gbdt", "blend"], ranking={"mode": mode})
        )
        assert set(lists_of(result).source) == {"catalogue"}
    assert true_click_rate(result, SHOP) > 1.15 * true_click_rate(trending, SHOP)


def test_mlflow_holds_the_night_its_candidates_and_the_champion(first_night):
    config, result = first_night
    client, version = mlflow_of(config), champion_of(config)
    runs = {run.info.run_name: run for run in client.search_runs([client.get_experiment_by_name("shop").experiment_id])}
    parent = runs.pop("2025-03-13")
    assert sorted(runs) == sorted(f"2025-03-13 {model}" for model in MODELS)
    for candidate in result.candidates:
        child = runs[f"2025-03-13 {candidate.model}"].data
        assert child.tags["mlflow.parentRunId"] == parent.info.run_id
        assert (child.metrics["ne"], child.metrics["auc"]) == (candidate.ne, candidate.auc)
        assert candidate.objection is None
    best = min(result.candidates, key=lambda candidate: candidate.ne)
    assert (version.tags["model"], int(version.version), version.tags["refitted"]) == (
        best.model,
        result.model_version,
        "true",
    )
    assert float(version.tags["ne"]) == pytest.approx(best.ne, abs=1e-6)
    assert version.tags["data_fingerprint"] == parent.data.params["data_fingerprint"]
    assert parent.data.tags["mlflow.note.content"] == result.reason
    assert [name for name, run in runs.items() if "champion" in run.data.tags] == [f"2025-03-13 {best.model}"]
    for model in set(MODELS) - {"blend"}:
        assert len(client.get_metric_history(runs[f"2025-03-13 {model}"].info.run_id, "valid_ne")) > 1
    assert {"lists_ndcg_at_10", "trending_coverage_at_10", "recalled_fm", "recalled_all"} <= set(parent.data.metrics)
    assert not list((config.parent / ".nightrank").rglob("*.p*kl*"))


def test_prefect_holds_a_task_run_for_each_candidate(first_night):
    from prefect import get_client

    from nightrank.flows.runtime import settle

    settle()
    with get_client(sync_client=True) as client:
        finished = {run.name for run in client.read_task_runs() if run.state.is_completed()}
    assert {"train lr", "train mlr", "validate", "rank and publish", "rank and publish, part 1 of 1"} <= finished
    with get_client(sync_client=True) as client:
        assert "shop 2025-03-13" in {run.name for run in client.read_flow_runs()}


def test_predict_gives_the_published_scores_and_pyfunc_gives_them_in_a_new_process(first_night, tmp_path):
    config, result = first_night
    listed = lists_of(result).sample(300, random_state=0)
    rows = pd.concat(
        [listed[["item_id", "user_id"]].astype(str), pd.DataFrame({"item_id": ["new", "007"], "user_id": ["1", None]})]
    )
    rows.to_csv(tmp_path / "rows.csv", index=False)
    done = cli(
        "predict",
        tmp_path / "rows.csv",
        "-c",
        config,
        "--date",
        result.date,
        "--out",
        tmp_path / "out.parquet",
        "--features",
    )
    assert done.returncode == 0, done.stderr
    scored = pd.read_parquet(tmp_path / "out.parquet")
    assert scored.item_id.tolist() == rows.item_id.tolist()
    np.testing.assert_allclose(scored.score[:300], listed.score, rtol=1e-4)
    assert scored.score.between(0, 1).all()

    moved = shutil.copytree(config.parent, tmp_path / "moved here")
    nightrank.predict(moved / "nightrank.yaml", tmp_path / "rows.csv", out=tmp_path / "out.csv")
    assert list(pd.read_csv(tmp_path / "out.csv").columns) == ["item_id", "user_id", "score"]
    assert "moved%20here" in champion_of(moved / "nightrank.yaml").source
    script = """
import mlflow.pyfunc, pandas
rows = pandas.read_parquet("../out.parquet")
print(abs(mlflow.pyfunc.load_model("models:/shop@champion").predict(rows) - rows.score).max())
"""
    env = os.environ | {"MLFLOW_TRACKING_URI": "sqlite:///.nightrank/mlflow.db"}
    assert float(subprocess.check_output([sys.executable, "-c", script], cwd=moved, env=env)) < 1e-6


def test_the_output_folder_reads_as_one_hive_data_set(first_night):
    config, result = first_night
    folder = config.parent / "rankings"
    assert len(pd.read_parquet(folder)) == result.rows
    assert duckdb.sql(f"SELECT date, count(*) FROM '{folder}/**/*.parquet' GROUP BY date").fetchall() == [
        (result.date, result.rows)
    ]
    latest = {"date": "2025-03-13", "model_version": 1, "file": "date=2025-03-13/lists.parquet", "rows": 16_000}
    assert json.loads((folder / "_latest.json").read_text()) == latest
    assert len(json.loads((folder / "_unknown_visitors.json").read_text())["items"]) == 20


@pytest.mark.parametrize("project", [shop_project, purchases_project])
def test_later_events_row_order_and_threads_change_no_list(tmp_path, project):
    night, models = SMALL_SHOP.date(SMALL_SHOP.days), [{"type": "gbdt", "max_trees": 30}, "fm", "blend"]
    plain = nightrank.run(project(tmp_path / "plain", models=models, threads=1), night)

    config = project(tmp_path / "longer", replace(SMALL_SHOP, days=12), models=models, threads=5)
    events = config.parent / "events"
    log = pd.read_parquet(events).sample(frac=1, random_state=0)
    shutil.rmtree(events)
    events.mkdir()
    log.to_parquet(events / "all.parquet")
    (events / "future.csv").write_text(f"user_id,item_id,time,device,clicked\nnew,thing,{night} 00:00:00,watch,1\n")
    longer = nightrank.run(config, night)
    assert plain.champion
    pd.testing.assert_frame_equal(lists_of(plain), lists_of(longer), check_exact=True)


def test_rerunning_an_earlier_night_restates_it_and_moves_nothing_back(tmp_path):
    config = shop_project(tmp_path)
    late = (tmp_path / "events/2025-03-07.parquet").rename(tmp_path / "late.parquet")
    first = nightrank.run(config, "2025-03-09")
    lists = lists_of(first)
    assert nightrank.run(config, "2025-03-09").model_version == first.model_version
    pd.testing.assert_frame_equal(lists_of(first), lists)

    late.rename(tmp_path / "events/late.parquet")
    second = nightrank.run(config, "2025-03-10")
    restated = nightrank.run(config, "2025-03-09")
    assert (second.events["kept"], restated.events["kept"], first.events["kept"]) == (27_000, 24_000, 21_000)
    assert not lists_of(restated).item_id.equals(lists.item_id)
    assert int(champion_of(config).version) == second.model_version < restated.model_version
    assert json.loads((tmp_path / "rankings/_latest.json").read_text())["date"] == "2025-03-10"
    assert json.loads(pq.read_metadata(second.path).metadata[b"nightrank"])["predecessor"] == "2025-03-09"
    nights = [run.data for run in mlflow_of(config).search_runs(["1"]) if "predecessor" in run.data.tags]
    assert [night.tags.get("inputs_changed") for night in nights] == ["true", None, "false", None]
    assert 0 < nights[1].metrics["published_ndcg_at_10"] < 1


def test_bad_data_leaves_the_last_lists_and_the_champion(tmp_path):
    config = shop_project(tmp_path)
    good = nightrank.run(config)
    before = {path: path.read_bytes() for path in (tmp_path / "rankings").rglob("*.*")}
    SMALL_SHOP.log(9).to_pandas().assign(clicked=0).to_parquet(tmp_path / "events/stalled.parquet")
    done = cli("run", "-c", config, "--json")
    assert (done.returncode, done.stdout) == (1, "")
    assert "label_collapse" in done.stderr
    assert "Traceback" not in done.stderr
    assert {path: path.read_bytes() for path in (tmp_path / "rankings").rglob("*.*")} == before
    assert int(champion_of(config).version) == good.model_version


def test_when_no_candidate_passes_the_standing_champion_ranks_until_its_features_are_gone(tmp_path):
    config = shop_project(tmp_path, models=["lr", {"type": "fm", "vector_rate": 1e30}])
    first = nightrank.run(config, "2025-03-08")
    assert first.champion == "lr"
    assert "diverged" in first.candidates[1].objection

    second = nightrank.run(reconfigure(config, selection={"min_auc": 1}), "2025-03-09")
    assert (second.champion, second.model_version, second.rows) == ("lr", 1, first.rows)
    assert "No candidate passed" in second.reason

    items = tmp_path / "items.parquet"
    pd.read_parquet(items).rename(columns={"price": "cost"}).to_parquet(items)
    third = nightrank.run(config, "2025-03-10")
    assert "Version 1 (lr) is retired" in third.reason
    assert "item.price" in third.reason
    lists = lists_of(third)
    assert (len(lists), set(lists.source), lists.model_version.isna().all()) == (first.rows, {"trending"}, True)
    assert int(champion_of(config).version) == 1


def test_a_crash_after_the_commit_is_repaired_by_the_next_run(tmp_path):
    config = shop_project(tmp_path, models=["lr"])
    nightrank.run(config)
    (tmp_path / "rankings/_latest.json").unlink()
    mlflow_of(config).delete_registered_model_alias("shop", "champion")
    with pytest.raises(nightrank.DataError, match="none before 2020-01-01"):
        nightrank.run(config, "2020-01-01")
    assert (tmp_path / "rankings/_latest.json").exists()
    assert int(champion_of(config).version) == 1


def test_the_demo_runs_with_a_server_of_its_own_and_no_chatter(tmp_path):
    env = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT")}
    done = cli("demo", tmp_path / "shop", env=env)
    assert done.returncode == 0, done.stderr
    assert all(model in done.stdout for model in MODELS)
    assert all(line.endswith(" s)") for line in done.stderr.splitlines()), done.stderr
    states = sqlite3.connect(tmp_path / "shop/.nightrank/prefect/prefect.db").execute("SELECT state_type FROM task_run")
    states = [state for (state,) in states]
    assert set(states) == {"COMPLETED"}
    assert len(states) > len(done.stderr.splitlines())


def test_the_demo_overwrites_nothing(tmp_path):
    (tmp_path / "nightrank.yaml").write_text("mine")
    assert cli("demo", tmp_path).returncode == 2
    assert (tmp_path / "nightrank.yaml").read_text() == "mine"
