"""The rules that lists obey on every path, and logs of unusual shapes."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import nightrank
from nightrank.components.ranking.rankers import recall_on
from nightrank.components.recall.calendar import FitCalendar
from tests.projects import SMALL_SHOP, lists_of, purchases_project, shop_project, text_project

pytestmark = pytest.mark.usefixtures("prefect_server")

PATHS = {
    "recall": {},
    "catalogue": {"ranking": {"mode": "catalogue"}},
    "trending": {"selection": {"min_auc": 1}},
}


@pytest.mark.parametrize("path", PATHS)
def test_rules_apply_before_the_cut(tmp_path, path):
    settings = PATHS[path]
    rules = {
        "top_n": 12,
        "blocked": "blocked.csv",
        "max_per": {"category": 2},
        "inactive_days": 2,
        "exclude_seen": False,
    }
    config = shop_project(
        tmp_path,
        items={"where": "price < 60", "available_until": "ends"},
        ranking=rules | settings.get("ranking", {}),
        selection=settings.get("selection"),
    )
    log, items = pd.read_parquet(tmp_path / "events"), pd.read_parquet(tmp_path / "items.parquet")
    affordable = log[log.item_id.isin(items.item_id[items.price < 60])]
    withdrawn, ended, idle = affordable.groupby("item_id").clicked.sum().nlargest(3).index
    log = log[(log.item_id != idle) | (log.time < "2025-03-08")]
    for file in (tmp_path / "events").iterdir():
        file.unlink()
    log.to_parquet(tmp_path / "events/all.parquet")
    items = items[items.item_id != withdrawn].assign(ends=lambda t: t.item_id.map({ended: "2025-03-09"}))
    items.to_parquet(tmp_path / "items.parquet")
    blocked = pd.DataFrame(
        [(user, item) for user in range(0, 300, 2) for item in range(0, 120, 3)], columns=["user_id", "item_id"]
    )
    blocked.to_csv(tmp_path / "blocked.csv", index=False)

    result = nightrank.run(config)
    assert (result.champion is None) == (path == "trending")
    visitors = pd.DataFrame(json.loads((tmp_path / "rankings/_unknown_visitors.json").read_text())["items"])
    lists = pd.concat([lists_of(result), visitors.assign(user_id=-1)]).merge(items, how="left")
    assert lists.groupby("user_id").size().tolist() == [12] * 301
    assert not lists.item_id.isin([withdrawn, ended, idle]).any()
    assert lists.price.max() < 60
    assert lists.groupby(["user_id", "category"]).size().max() == 2
    assert lists.merge(blocked).empty
    assert (lists.item_id % 3 == 0).any()


def test_a_list_is_short_rather_than_padded(tmp_path):
    log = "user,item,time\n" + "".join(f"{user},{item},2024-03-01\n" for user, item in ["ua", "ub", "uc", "vd", "ve"])
    result = nightrank.run(text_project(tmp_path, log, ranking={"top_n": 10}))
    assert lists_of(result).groupby("user_id").item_id.agg("".join).to_dict() == {"u": "de", "v": "abc"}
    assert (result.short_lists, result.champion) == (2, None)
    assert "too small" in result.reason


def test_both_availability_dates_are_included(tmp_path, history_of):
    items = (
        "item,first,last\nstarts,2024-03-02,\nsoon,2024-03-03,\nends,,2024-03-02\nover,,2024-03-01\nopen,,9999-12-31\n"
    )
    dates = {"path": "items.csv", "available_from": "first", "available_until": "last"}
    history = history_of(
        text_project(tmp_path, "user,item,time\nu,over,2024-03-01\n", {"items.csv": items}, items=dates)
    )
    eligible = recall_on(FitCalendar(history), history.day).snapshot.eligible
    assert history.items.ids.filter(eligible[:-1]).to_pylist() == ["ends", "open", "starts"]


def test_rules_work_without_an_items_table(tmp_path, history_of):
    log = "user,item,time\nu,old,2024-03-01\nu,POST,2024-03-09\nu,fine,2024-03-07\n"
    history = history_of(text_project(tmp_path, log, items={"where": "item <> 'POST'"}, ranking={"inactive_days": 3}))
    eligible = recall_on(FitCalendar(history), history.day).snapshot.eligible
    assert history.items.ids.filter(eligible[:-1]).to_pylist() == ["fine"]


@pytest.mark.parametrize("days", [1, 2])
def test_a_log_of_one_or_two_days_gets_a_model(tmp_path, days):
    result = nightrank.run(shop_project(tmp_path, replace(SMALL_SHOP, days=days, impressions_a_day=10_000)))
    assert (result.champion is not None, result.rows) == (True, 300 * 20)


@pytest.mark.parametrize(("mode", "ratio"), [("recall", 1.05), ("catalogue", 0.97)])
def test_lists_from_a_log_with_no_label_beat_trending_with_pair_features_and_match_it_without(tmp_path, mode, ratio):
    shop = replace(SMALL_SHOP, days=20, impressions_a_day=6000)
    config = purchases_project(
        tmp_path, shop, models=["fm", "gbdt"], ranking={"mode": mode, "horizon_days": 2, "exclude_seen": False}
    )
    result = nightrank.run(config)
    assert result.relative_scores
    assert result.champion
    assert result.ndcg["model"] > ratio * result.ndcg["trending"]


def test_a_channel_ranks_when_it_clearly_beats_the_model(tmp_path):
    """Every user takes the same three items daily. A model of one tiny stump cannot order them as history does."""
    rng = np.random.default_rng(0)
    rows = [
        f"u{user},i{(user * 7 + habit) % 60},2024-03-{day:02}\n"
        for user in range(150)
        for day in range(1, 15)
        for habit, chance in enumerate([0.9, 0.6, 0.3, 0.1, 0.1, 0.1])
        if rng.random() < chance
    ]
    stump = {"type": "gbdt", "max_trees": 1, "max_depth": 1}
    result = nightrank.run(
        text_project(
            tmp_path, "user,item,time\n" + "".join(rows), models=[stump], ranking={"exclude_seen": False, "top_n": 10}
        )
    )
    lists = lists_of(result)
    assert (result.channel, result.model_version, result.rows) == ("history", None, 1500)
    assert set(lists.source[lists["rank"] == 1]) == {"history"}
    assert set(lists.source[lists["rank"] == 10]) == {"trending"}


def test_published_vectors_reproduce_the_recall_channel_in_faiss(tmp_path, history_of):
    import faiss

    config = purchases_project(tmp_path, models=["lr"], recall={"vectors": "vectors"}, ranking={"exclude_seen": False})
    nightrank.run(config)
    users, items = (
        pd.read_parquet(tmp_path / f"vectors/date=2025-03-10/{side}.parquet") for side in ("users", "items")
    )
    index = faiss.IndexFlatIP(33)
    index.add(np.stack(items.vector))
    found = items.item_id.to_numpy()[index.search(np.stack(users.vector[:50]), 1)[1][:, 0]]

    history = history_of(config)
    recall, codes = recall_on(FitCalendar(history), history.day), np.arange(50, dtype=np.int32)
    best = recall.proposals("fm", codes, recall.rules.allowed(codes))[:, 0]
    assert history.items.ids_as_given.take(best).to_pylist() == found.tolist()
