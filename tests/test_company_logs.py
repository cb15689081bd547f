"""Separate outcomes, late labels, kinds, position, own features, arms and erasure, each planted in the simulator."""

import io
import zipfile
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import nightrank
from nightrank.components.ranking.arms import in_other_arm
from nightrank.components.recall.calendar import FitCalendar
from nightrank.components.training_set import build_splits
from nightrank.config.operations import Experiment
from nightrank.simulator import Shop
from tests.projects import SMALL_SHOP, cli, lists_of, reconfigure, shop_project, stored_events, text_project
from tests.test_features import FIRST, features_of

pytestmark = pytest.mark.usefixtures("prefect_server")


def log_of(shop):
    log = pd.concat([shop.log(day).to_pandas().assign(day=day) for day in range(shop.days)], ignore_index=True)
    return log.assign(impression=log.index)


def project_with(folder, shop, files, events, **settings):
    config = shop_project(folder, replace(shop, days=0), **settings)
    for name, table in files.items():
        table.to_parquet(folder / f"{name}.parquet")
    return reconfigure(config, events={"path": "log.parquet", **events})


def split_project(folder, shop, log, delays, within, **settings):
    clicks = log.assign(at=log.time + delays).query("clicked == 1")[["impression", "at"]]
    outcomes = {"path": "clicks.parquet", "key": "impression", "time": "at", "within": within}
    files = {"log": log.drop(columns="clicked"), "clicks": pd.concat([clicks, clicks[::3]])}
    config = project_with(folder, shop, files, {"label": None}, **settings)
    return reconfigure(config, outcomes=outcomes)


def true_rate(lists, shop, day):
    return shop.click_probability(lists.user_id.to_numpy(), lists.item_id.to_numpy(), day)


def test_separate_files_give_the_same_lists_as_the_joined_log(tmp_path):
    log = log_of(SMALL_SHOP).loc[lambda rows: rows.time.dt.hour < 23]
    joined = nightrank.run(project_with(tmp_path / "joined", SMALL_SHOP, {"log": log}, {}))
    apart = nightrank.run(split_project(tmp_path / "apart", SMALL_SHOP, log, pd.Timedelta("5min"), "1h"))
    pd.testing.assert_frame_equal(lists_of(apart), lists_of(joined))


def test_an_outcome_counts_once_for_the_last_impression_and_an_open_window_is_no_negative(tmp_path, inputs_of):
    log = "user,item,time\nu,a,2024-03-01 10:00\nu,a,2024-03-01 10:20\nu,b,2024-03-01 10:00\nu,c,2024-03-01 23:30\nu,d,2024-03-01 23:30\n"
    clicks = "user,item,ts\nu,a,2024-03-01 10:21\nu,a,2024-03-01 10:22\nu,b,2024-03-01 11:01\nu,x,2024-03-01 11:00\nu,c,2024-03-02 00:10\n"
    outcomes = {"path": "clicks.csv", "key": ["user", "item"], "time": "ts", "within": "1h"}
    config = text_project(tmp_path, log, {"clicks.csv": clicks}, outcomes=outcomes)
    inputs = inputs_of(config, "2024-03-02")
    assert [row[2] for row in stored_events(inputs, "item, time::VARCHAR, label")] == ["0", "1", "0", None, None]
    assert (inputs.counts.read, inputs.counts.kept, inputs.counts.duplicate, inputs.counts.orphan) == (9, 6, 1, 2)
    assert [row[2] for row in stored_events(inputs_of(config, "2024-03-03"), "item, time::VARCHAR, label")][3:] == [
        "1",
        "0",
    ]


def test_three_day_delays_leave_calibration_right_and_the_future_unseen(tmp_path, history_of):
    shop = replace(SMALL_SHOP, users=1000, items=1000, days=24, impressions_a_day=8000)
    log, night = log_of(shop), shop.date(22)
    delays = pd.to_timedelta(np.random.default_rng(0).integers(3 * 86400, size=len(log)), "s")
    config = split_project(tmp_path / "all", shop, log, delays, "3d", models=["lr"])
    result = nightrank.run(config, night)
    log.query("day >= 22").to_parquet(tmp_path / "next.parquet")
    scored = nightrank.predict(config, tmp_path / "next.parquet").to_pandas()
    assert scored.score.mean() / scored.clicked.mean() == pytest.approx(1, abs=0.05)

    known = log.assign(clicked=log.clicked * (log.time + delays < str(night)))
    then = nightrank.run(split_project(tmp_path / "then", shop, known, delays, "3d", models=["lr"]), night)
    pd.testing.assert_frame_equal(lists_of(then), lists_of(result))
    periods = build_splits(FitCalendar(history_of(config, night)), map).periods
    assert periods["valid"][0] - periods["train"][1] == periods["test"][0] - periods["valid"][1] == 4


def test_declaring_the_position_raises_the_true_click_rate(tmp_path):
    """Each item has its own habitual place, whatever its quality, and lower places are seldom looked at."""
    shop, rng = replace(SMALL_SHOP, impressions_a_day=10_000, base_logit=-1), np.random.default_rng(0)
    log = log_of(shop)
    log["slot"] = np.clip(rng.integers(1, 11, shop.items)[log.item_id] + rng.integers(-2, 3, len(log)), 1, 10)
    log["clicked"] *= rng.random(len(log)) < 1 / log.slot
    blind, aware = (
        true_rate(
            lists_of(nightrank.run(project_with(tmp_path / str(at), shop, {"log": log}, events))), shop, shop.days
        ).mean()
        for at, events in enumerate([{}, {"position": "slot"}])
    )
    assert aware > 1.05 * blind


def funnel(shop):
    """Clicks are views, and one view in five leads to a purchase of that item a day or two later."""
    rng = np.random.default_rng(0)
    views = log_of(shop).query("clicked == 1")[["user_id", "item_id", "time", "device"]]
    purchases = views[rng.random(len(views)) < 0.2]
    return views, purchases.assign(time=purchases.time + pd.to_timedelta(rng.integers(1, 3, len(purchases)), "D"))


def test_adding_views_raises_purchase_ndcg_and_a_viewed_item_can_be_listed(tmp_path):
    shop = replace(SMALL_SHOP, users=600, days=16, impressions_a_day=6000)
    (views, purchases), night, models = funnel(shop), shop.date(16), [{"type": "gbdt", "max_trees": 40}]
    plain = project_with(tmp_path / "plain", shop, {"log": purchases, "views": views}, {"label": None}, models=models)
    alone = nightrank.run(plain, night)
    sourced = nightrank.run(reconfigure(plain, sources=[{"kind": "view", "path": "views.parquet"}]), night)
    assert sourced.ndcg["model"] > 2 * max(alone.ndcg.values())

    both = pd.concat([views.assign(type="view"), purchases.assign(type="purchase")])
    events = {"label": ["purchase"], "kind": "type"}
    config = project_with(
        tmp_path / "typed", shop, {"log": both}, events, models=models, ranking={"exclude_seen": ["purchase"]}
    )
    lists, pair = lists_of(nightrank.run(config, night)), ["user_id", "item_id"]
    pd.testing.assert_frame_equal(lists[pair], lists_of(sourced)[pair])
    assert lists.merge(purchases[purchases.time < str(night)]).empty
    assert not lists.merge(views).empty


def test_users_own_features_see_only_earlier_days(tmp_path, history_of):
    log = "user,item,time,paid\nu,a,2024-03-01 09:00,5\nu,a,2024-03-03 09:00,7.5\nu,b,2024-03-03 09:00,\nv,a,2024-03-03 09:00,1\nu,a,2024-03-04 22:00,100\n"
    features = [
        {"name": "spend", "sql": "paid", "by": "user", "days": 2},
        {"name": "dearest", "sql": "paid", "by": "item", "aggregate": "max"},
        {"name": "usual", "sql": "paid * 2", "by": "pair", "aggregate": "mean"},
        {"name": "big", "sql": "paid > 6", "by": "user"},
        {"name": "hour", "sql": "hour(time::TIMESTAMP)"},
        {"name": "margin", "sql": "price - cost", "table": "items"},
    ]
    config = text_project(
        tmp_path, log, {"items.csv": "item,price,cost\na,10,4\nb,3,1\n"}, items={"path": "items.csv"}, features=features
    )
    row = features_of(history_of(config), FIRST + 3, ["u"], ["a"]).iloc[0]
    assert row[["own.spend", "own.dearest", "own.usual", "own.big", "context.hour", "item.margin"]].tolist() == [
        7.5,
        7.5,
        12.5,
        1,
        "9",
        6,
    ]
    with pytest.raises(nightrank.ConfigError, match='"paid" may not be known before the impression'):
        nightrank.validate(reconfigure(config, features=[{"name": "leak", "sql": "paid > 0"}]))


@pytest.mark.parametrize("arm", ["trending", "lr"])
def test_a_truly_worse_arm_is_found_and_equal_arms_are_not_told_apart(tmp_path, arm):
    shop = Shop(users=1500, items=200, days=10, impressions_a_day=15_000, base_logit=-1.8)
    config = shop_project(
        tmp_path, shop, models=["fm" if arm == "trending" else "lr"], experiment={"arm": arm, "share": 0.4}
    )
    lists = lists_of(nightrank.run(config))
    other = in_other_arm(pa.array(lists.user_id.astype(str), pa.string()), Experiment(share=0.4))
    assert lists.arm.tolist() == np.where(other, arm, "champion").tolist()
    assert other.mean() == pytest.approx(0.4, abs=0.04)
    assert lists.model_version.isna().tolist() == (other & (arm == "trending")).tolist()

    clicked = np.random.default_rng(0).random(len(lists)) < true_rate(lists, shop, 10)
    shown = lists[["user_id", "item_id"]].assign(time=pd.Timestamp(shop.date(10)), device="mobile", clicked=clicked)
    shown.to_parquet(tmp_path / "events/served.parquet")
    arms = nightrank.run(config).arms
    assert arms.champion == pytest.approx(clicked[~other].mean(), rel=0.01)
    assert (arms.high < 0) if arm == "trending" else (arms.low < 0 < arms.high)


def files_holding(folder, text):
    def content(path):
        if path.suffix == ".parquet":
            return str(pq.read_table(path, partitioning=None).to_pydict()).encode() + path.read_bytes()
        if path.suffix == ".npz":
            archive = zipfile.ZipFile(io.BytesIO(path.read_bytes()))
            return b"".join(map(archive.read, archive.namelist()))
        return path.read_bytes()

    written = [path for name in (".nightrank", "rankings", "vectors") for path in (folder / name).rglob("*")]
    return [path for path in written if path.is_file() and text.encode() in content(path)]


def test_after_forget_no_file_holds_the_id_and_nothing_brings_it_back(tmp_path):
    log = log_of(SMALL_SHOP).astype({"user_id": str})
    busiest, name = log.user_id.mode()[0], "erase-me-4711"
    log["user_id"] = log.user_id.replace(busiest, name)
    users = SMALL_SHOP.user_table().to_pandas().astype({"user_id": str}).replace({"user_id": {busiest: name}})
    config = project_with(
        tmp_path,
        SMALL_SHOP,
        {"log": log, "users": users},
        {"path": "log.*"},
        models=["fm"],
        recall={"vectors": "vectors"},
    )
    (tmp_path / "log.csv").write_text(log.head(20).to_csv(index=False) + f"1,2,{name},mobile,0,0,0\n")
    nightrank.backfill(config, "2025-03-09", "2025-03-10")
    log.query("user_id != @name").head(50).to_parquet(tmp_path / "others.parquet")
    before = pd.read_parquet(tmp_path / "rankings")
    assert {path.suffix for path in files_holding(tmp_path, name)} == {".parquet", ".json"}

    source = (tmp_path / "log.parquet").read_bytes()
    (tmp_path / "ids.txt").write_bytes(f"{name}\r\n\r\nnever-seen\r\n".encode("utf-8-sig"))
    done = cli("forget", tmp_path / "ids.txt", "-c", config)
    assert "list rows: 40" in done.stdout, done.stderr
    assert files_holding(tmp_path, name) == []
    assert (tmp_path / "log.parquet").read_bytes() == source
    after = pd.read_parquet(tmp_path / "rankings")
    pd.testing.assert_frame_equal(after, before.query("user_id != @name").reset_index(drop=True))
    assert nightrank.predict(config, tmp_path / "others.parquet")["score"].null_count == 0

    assert not any(nightrank.forget(config, tmp_path / "ids.txt").removed.values())
    log.iloc[::-1].to_parquet(tmp_path / "log.parquet")
    nightrank.backfill(config, "2025-03-10", "2025-03-10", force=True)
    nightrank.rollback(config, to="2025-03-09")
    assert files_holding(tmp_path, name) == []
