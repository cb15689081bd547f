"""Backfills, interventions and retention."""

import http.server
import json
import shutil
import threading
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest

import nightrank
from nightrank.components.ranking.output import Output
from tests.projects import SMALL_SHOP, champion_of, cli, lists_of, mlflow_of, reconfigure, shop_project

pytestmark = pytest.mark.usefixtures("prefect_server")


def published(config):
    return pd.read_parquet(config.parent / "rankings").astype({"date": str})


def newest(config):
    return pd.read_parquet(
        config.parent / "rankings" / json.loads((config.parent / "rankings/_latest.json").read_text())["file"]
    )


@pytest.fixture(scope="module")
def three_nights(tmp_path_factory, prefect_server):
    config = shop_project(tmp_path_factory.mktemp("nights"), models=["lr"])
    for day in (7, 8, 9):
        nightrank.run(config, f"2025-03-0{day}")
    return config


@pytest.fixture
def project(three_nights, tmp_path):
    """A copy, which must work as the original does."""
    return shutil.copytree(three_nights.parent, tmp_path / "copy") / "nightrank.yaml"


def test_a_backfill_equals_night_by_night_and_skips_what_is_done(three_nights, tmp_path):
    config = shop_project(tmp_path, models=["lr"])
    nightrank.backfill(config, "2025-03-07", "2025-03-07")
    done = cli("backfill", "-c", config, "--from", "2025-03-07", "--to", "2025-03-09", "--json")
    assert json.loads(done.stdout)["skipped"] == ["2025-03-07"]
    pd.testing.assert_frame_equal(published(config), published(three_nights))


def test_a_backfill_retrains_every_k_nights_or_only_ranks_and_never_looks_ahead(project):
    result = nightrank.backfill(project, "2025-03-06", "2025-03-08", force=True, rank_only=True)
    assert [night.model_version for night in result.published] == [None, None, None]
    result = nightrank.backfill(reconfigure(project, seed=1), "2025-03-06", "2025-03-08", force=True, retrain_every=2)
    assert [night.model_version for night in result.published] == [4, 4, 5]
    assert "prerank" in set(lists_of(result.published[1]).source)
    assert int(champion_of(project).version) == 3


def test_a_backfill_passes_over_a_night_that_its_data_stops_and_a_waiver_is_recorded(project):
    SMALL_SHOP.log(8).to_pandas().assign(clicked=0).to_parquet(project.parent / "events/2025-03-09.parquet")
    SMALL_SHOP.log(9).to_pandas().to_parquet(project.parent / "events/2025-03-10.parquet")
    result = nightrank.backfill(project, "2025-03-10", "2025-03-11")
    assert ([str(night) for night in result.failed], len(result.published)) == (["2025-03-10"], 1)
    with pytest.raises(nightrank.ConfigError, match='Did you mean "label_collapse"'):
        nightrank.run(project, "2025-03-10", ["collapse"])
    night = nightrank.run(project, "2025-03-10", ["label_collapse"])
    assert Output(project.parent / "rankings").night(night.date).waived == ["label_collapse"]
    assert mlflow_of(project).search_runs(["1"], "tags.waived = 'label_collapse'")


def test_lists_whose_coverage_collapses_are_not_published(project):
    reconfigure(project, items={"where": "item_id < 8"})
    with pytest.raises(nightrank.DataError, match="coverage: the lists hold"):
        nightrank.run(project)
    assert not (project.parent / "rankings/date=2025-03-10").exists()
    assert int(champion_of(project).version) == 3
    assert "failed" in "".join(nightrank.status(project).problems)
    assert nightrank.run(project, accept=["coverage"]).rows


def test_rollback_pins_the_earlier_model_until_it_is_released(project):
    assert "Version 2" in cli("rollback", "-c", project).stdout
    assert (set(newest(project).model_version), int(champion_of(project).version)) == ({2}, 2)
    assert nightrank.run(project, "2025-03-10").model_version == 2
    status = nightrank.status(project)
    assert (status.pinned, status.waiting) == (True, "version 4 (lr)")
    assert nightrank.run(project, "2025-03-07").model_version == 1
    nightrank.rollback(project, release=True)
    assert nightrank.run(project, "2025-03-10").model_version == int(champion_of(project).version) == 4


def test_an_earlier_nights_lists_are_restored_under_todays_exclusions(project):
    old = published(project).query("date == '2025-03-07'")
    withdrawn = old.item_id.mode()[0]
    pd.read_parquet(project.parent / "items.parquet").query(f"item_id != {withdrawn}").to_parquet(
        project.parent / "items.parquet"
    )
    nightrank.rollback(project, to="2025-03-07")

    log = pd.read_parquet(project.parent / "events").query("clicked == 1 and time < '2025-03-09'")
    unseen = old.merge(log[["user_id", "item_id", "clicked"]], how="left").query(
        "clicked != 1 and item_id != @withdrawn"
    )
    lists, pair = newest(project), ["user_id", "item_id", "score"]
    assert sorted(lists.query("source == 'restored'")[pair].itertuples(index=False)) == sorted(
        unseen[pair].itertuples(index=False)
    )
    assert (len(lists), set(lists.model_version), int(champion_of(project).version)) == (len(old), {1}, 1)
    assert lists.merge(log).empty


def test_manual_promotion_holds_a_new_kind_of_model(tmp_path):
    weak = {"type": "gbdt", "max_trees": 1, "max_depth": 2}
    config = shop_project(tmp_path, models=[weak], promotion="manual")
    nightrank.run(config, "2025-03-09")
    night = nightrank.run(reconfigure(config, models=[weak, "lr"]), "2025-03-10")
    assert (night.champion, night.model_version) == ("gbdt", 2)
    assert "lr waits" in night.reason
    nightrank.promote(config)
    assert (set(newest(config).model_version), champion_of(config).tags["model"]) == ({3}, "lr")
    assert nightrank.run(config, "2025-03-11").champion == "lr"


def test_retention_spares_the_last_two_champions_and_other_peoples_files(project):
    mine = project.parent / "rankings/date=2025-03-07/notes.txt"
    mine.write_text("mine")
    keep = {"events_days": 6, "lists_days": 1, "features_days": 1, "model_versions": 2}
    assert not nightrank.run(reconfigure(project, retention=keep)).warnings
    assert [str(date) for date in Output(project.parent / "rankings").dates] == ["2025-03-09", "2025-03-10"]
    assert mine.exists()
    assert sorted(path.name for path in (project.parent / ".nightrank/reports").iterdir()) == [
        "2025-03-09",
        "2025-03-10",
    ]
    assert len(list((project.parent / ".nightrank/artifacts").rglob("*.html"))) == 4
    assert sorted(int(each.version) for each in mlflow_of(project).search_model_versions()) == [3, 4]
    assert len(list((project.parent / ".nightrank/artifacts").rglob("MLmodel"))) == 2
    assert min(path.name for path in (project.parent / ".nightrank/events").rglob("day=*")) == "day=2025-03-04"
    assert not list((project.parent / ".nightrank/recall").iterdir())
    assert nightrank.validate(project).events["kept"] == 6 * SMALL_SHOP.impressions_a_day


def test_status_is_healthy_only_while_lists_and_data_are_fresh(three_nights, tmp_path):
    done = cli("status", "-c", three_nights)
    assert (done.returncode, "days old" in done.stdout, "Champion: lr, version 3" in done.stdout) == (1, True, True)
    config = shop_project(tmp_path, replace(SMALL_SHOP, start=datetime.now(UTC).date() - timedelta(9)), models=["lr"])
    assert nightrank.status(config).problems == ["No lists are published."]
    nightrank.run(config)
    assert nightrank.status(config).problems == []


def test_a_quiet_day_publishes_and_a_stale_feed_fails_a_scheduled_night_and_notifies(project):
    from prefect.blocks.notifications import CustomWebhookNotificationBlock

    from nightrank.flows.deployments import nightly

    assert "quiet_days" in "".join(nightrank.run(project, "2025-03-20").warnings)
    received = []

    class Hook(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        CustomWebhookNotificationBlock(name="hook", url=url, json_data={"text": "{{body}}"}).save(
            "on-call", overwrite=True
        )
        with pytest.raises(nightrank.DataError, match="stale_feed"):
            nightly(str(reconfigure(project, notify=["custom-webhook/on-call"])))
        server.shutdown()
    assert ["stale_feed" in each["text"] for each in received] == [True]


@pytest.mark.parametrize(("error", "tries"), [(ConnectionResetError, 2), (nightrank.DataError, 1)])
def test_a_transient_fault_is_retried_and_bad_data_is_not(error, tries):
    from prefect import flow

    from nightrank.flows.steps import step

    calls = []

    def fails_once():
        calls.append(1)
        if len(calls) == 1:
            raise error

    state = flow(lambda: step("flaky", fails_once), name="flaky")(return_state=True)
    assert (len(calls), state.is_completed()) == (tries, tries == 2)
