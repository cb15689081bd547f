"""Faults that users of similar systems report, where no other file's subject covers them."""

import tracemalloc
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import nightrank
from nightrank.components.candidates import train_candidate
from nightrank.components.models.catalog import MODELS
from nightrank.components.ranking.output import Night, Output
from nightrank.components.ranking.publishing import publish_lists
from nightrank.components.ranking.shards import Arm, Lineup
from nightrank.components.recall.calendar import FitCalendar
from nightrank.components.training_set import build_splits, encode_splits
from tests.projects import SMALL_SHOP, lists_of, reconfigure, shop_project, text_project


def test_one_user_with_two_items_in_one_second_gives_two_rows(tmp_path, history_of):
    log = "user,item,time,y\nu,a,2024-03-01 10:00:00,1\nu,b,2024-03-01 10:00:00,0\n"
    history = history_of(text_project(tmp_path, log, events={"label": "y"}))
    assert (history.timeline.shown.tolist(), history.timeline.taken.tolist()) == ([1, 1], [1, 0])


def ranking_costs(history, folder):
    """The rows written, the number of shards, and the most memory that was in use at one time."""
    calendar, config = FitCalendar(history), history.config
    splits = build_splits(calendar, map)
    model = train_candidate("lr", MODELS["lr"](), encode_splits(splits, config), splits, config, 1).model
    lineup, held = Lineup(calendar, Arm(model, 1)), []
    night = Night(date=date(2025, 3, 10), model=None, standing=None, predecessor=None, reason="", fingerprint="")
    publish_lists(lineup, night, Output(folder / "warm-up"), map, False)
    before = pa.total_allocated_bytes()

    def watched(work, shards):
        for shard in map(work, shards):
            held.append(pa.total_allocated_bytes() - before)
            yield shard

    tracemalloc.start()
    try:
        rows = publish_lists(lineup, night, Output(folder / "lists"), watched, False).rows
        return rows, len(held), tracemalloc.get_traced_memory()[1] + max(held)
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("mode", ["recall", "catalogue"])
def test_ten_times_the_users_take_ten_times_the_work_and_the_same_memory_to_rank(tmp_path, history_of, mode):
    costs = []
    for users in (8192, 81_920):
        folder, ranking = tmp_path / str(users), {"mode": mode, "top_n": 50, "exclude_seen": False}
        config = shop_project(folder, replace(SMALL_SHOP, users=users, days=4), ranking=ranking)
        costs.append(ranking_costs(history_of(config), folder))
    (rows, shards, memory), (more_rows, more_shards, more_memory) = costs
    assert (more_rows, more_shards) == (10 * rows, 10 * shards)
    assert more_memory < 1.25 * memory


@pytest.mark.usefixtures("prefect_server")
def test_a_user_and_an_item_that_training_never_saw_are_ranked_by_the_model(tmp_path):
    config = shop_project(tmp_path, models=["lr"], ranking={"mode": "catalogue", "top_n": 200})
    for name, new in (("users", {"user_id": 9000, "segment": "new"}), ("items", {"item_id": 9000, "category": "new"})):
        table = pd.read_parquet(tmp_path / f"{name}.parquet")
        pd.concat([table, table.head(1).assign(**new)]).to_parquet(tmp_path / f"{name}.parquet")
    lists = lists_of(nightrank.run(config)).query("user_id == 9000")
    assert 9000 in set(lists.item_id)
    assert np.isfinite(lists.score).all() and lists.model_version.eq(1).all()


@pytest.mark.usefixtures("prefect_server")
@pytest.mark.parametrize("change", ["dropped", "retyped"])
def test_a_champion_whose_feature_is_dropped_or_retyped_cannot_block_the_night(tmp_path, change):
    config = shop_project(tmp_path, models=["lr"], items={"types": {"price": "category"}})
    first = nightrank.run(config, "2025-03-09")
    if change == "dropped":
        pd.read_parquet(tmp_path / "items.parquet").drop(columns="price").to_parquet(tmp_path / "items.parquet")
    second = nightrank.run(reconfigure(config, items={"types": None}, selection={"min_auc": 1}), "2025-03-10")
    assert second.rows == first.rows
    assert "Version 1 (lr) is retired" in second.reason and "item.price" in second.reason


@pytest.mark.usefixtures("prefect_server")
def test_a_first_night_on_which_every_candidate_fails_has_reasons_and_lists(tmp_path):
    result = nightrank.run(shop_project(tmp_path, models=[{"type": "fm", "vector_rate": 1e30}]))
    assert "diverged" in result.candidates[0].objection and "No candidate passed" in result.reason
    assert (result.champion, set(lists_of(result).source), result.users) == (None, {"trending"}, SMALL_SHOP.users)
