import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from nightrank.components.kernels.top_n import empty_lists, offer_runs
from nightrank.components.ranking.rankers import recall_on
from nightrank.components.recall.calendar import FitCalendar
from nightrank.components.recall.vector_search import ApproximateSearch, ExactSearch, build_search
from nightrank.components.training_set import build_splits
from nightrank.components.windows import examples_of, windows_of
from tests.projects import purchases_project, shop_project, text_project
from tests.tables import allowed_of


def two_tastes(users=300):
    """Even users take only a-items and odd users only b-items. The two "new" items have no events."""
    rng = np.random.default_rng(0)
    rows = [
        f"u{user},{'ab'[user % 2]}{item},2024-03-{rng.integers(1, 8):02}\n"
        for user in range(users)
        for item in rng.choice(30, 8, replace=False)
    ]
    items = [f"{kind}{item},{kind}\n" for kind in "ab" for item in [*range(30), "-new"]]
    return "user,item,time\n" + "".join(rows), {"items.csv": "item,kind\n" + "".join(items)}


def proposed(history, channel, users, length):
    recall, codes = recall_on(FitCalendar(history), history.day), history.users.codes_of(pa.array(users))
    items = recall.proposals(channel, codes, recall.rules.allowed(codes))[:, :length]
    return [history.items.ids.take(row[row >= 0]).to_pylist() for row in items]


@pytest.mark.parametrize(("channel", "length"), [("covisitation", 10), ("fm", 10), ("new_items", 1)])
def test_personal_channels_find_a_users_taste(tmp_path, history_of, channel, length):
    history = history_of(text_project(tmp_path, *two_tastes(), items={"path": "items.csv"}), "2024-03-14")
    for user, items in enumerate(proposed(history, channel, [f"u{user}" for user in range(20)], length)):
        assert [item[0] for item in items] == ["ab"[user % 2]] * length
        assert channel != "new_items" or items[0].endswith("new")


def test_new_behaviour_moves_a_vector_without_retraining(tmp_path, history_of):
    log, _ = two_tastes()
    history = history_of(text_project(tmp_path, log + "".join(f"late,b{item},2024-03-15\n" for item in range(4))))
    assert FitCalendar(history).cutoff(history.day) < history.users.first_day[-1]
    assert {item[0] for item in proposed(history, "fm", ["late"], 10)[0]} == {"b"}


def test_history_and_trending_favour_the_frequent_and_the_recent(tmp_path, history_of):
    log = "user,item,time\nu,once,2024-03-01\nu,twice,2024-03-01\nu,twice,2024-03-02\nv,today,2024-03-09\n"
    history = history_of(text_project(tmp_path, log, ranking={"exclude_seen": False}))
    assert proposed(history, "history", ["u"], 5) == [["twice", "once"]]
    assert proposed(history, "trending", ["nobody"], 5) == [["today", "twice", "once"]]


def test_fitting_ends_when_a_user_has_every_item(tmp_path, history_of):
    history = history_of(text_project(tmp_path, "user,item,time\nu,i,2024-03-01\nu,i,2024-03-02\n"), "2024-03-20")
    assert proposed(history, "fm", ["u", "other"], 5) == [[], ["i"]]


def test_fits_are_cached_by_cutoff_and_redone_when_earlier_events_change(tmp_path, history_of):
    log, _ = two_tastes()

    def cached_after(extra):
        proposed(history_of(text_project(tmp_path, log + extra), "2024-03-16"), "fm", ["u0"], 1)
        return {(path.name, path.stat().st_mtime_ns) for path in (tmp_path / ".nightrank/recall").iterdir()}

    first = cached_after("")
    assert cached_after("new,thing,2024-03-15\n") == first
    late = cached_after("u0,b1,2024-03-02\n")
    assert len(late) == 1
    assert late.isdisjoint(first)


def test_rows_of_a_log_with_no_label_are_exactly_the_recalled_pairs(tmp_path, history_of):
    history = history_of(purchases_project(tmp_path, ranking={"top_n": 5}, recall={"per_channel": 5}))
    calendar, window = FitCalendar(history), windows_of(history)[0]
    examples = examples_of(calendar, 1.0, 1.0, window)
    items = examples.items.categories["item_id"].indices.to_numpy()[examples.item_rows]

    recall, users = recall_on(calendar, window.start), np.unique(examples.user_codes)
    pairs = recall.candidates(users, recall.rules.allowed(users)).pairs
    clicks = pd.read_parquet(tmp_path / "events/2025-03-09.parquet").query("clicked == 1").astype(str)
    codes = (
        history.users.codes_of(pa.array(clicks.user_id, pa.string())),
        history.items.codes_of(pa.array(clicks.item_id, pa.string())),
    )
    taken = set(zip(*codes, strict=True))
    recalled = set(zip(users[pairs.user_rows], pairs.items, strict=True))
    assert sorted(zip(examples.user_codes, items, examples.labels, strict=True)) == sorted(
        (*pair, pair in taken) for pair in recalled
    )
    assert taken & recalled
    assert taken - recalled


@pytest.mark.parametrize("project", [shop_project, purchases_project])
def test_splits_follow_time_and_only_training_rows_are_down_sampled(tmp_path, history_of, project):
    whole, sampled = (
        build_splits(FitCalendar(history), map)
        for history in (history_of(project(tmp_path, training={"keep_negatives": share})) for share in (1, 0.2))
    )
    days = [day for split in ("train", "valid", "test") for day in whole.periods[split]]
    assert days[0] <= days[1] < days[2] <= days[3] < days[4] <= days[5]
    assert (len(sampled.valid), len(sampled.test)) == (len(whole.valid), len(whole.test))
    assert sampled.train.labels.sum() == whole.train.labels.sum()
    assert (sampled.train.labels == 0).sum() == pytest.approx(0.2 * (whole.train.labels == 0).sum(), rel=0.05)


def test_a_thin_last_day_widens_the_test_window(tmp_path, history_of):
    config = shop_project(tmp_path)
    (tmp_path / "events/late.csv").write_text("user_id,item_id,time,device,clicked\n1,1,2025-03-10,mobile,1\n")
    history = history_of(config)
    first, last = build_splits(FitCalendar(history), map).periods["test"]
    assert first < last == history.day - 1


def test_approximate_search_is_measured_against_exact_search():
    rng = np.random.default_rng(0)
    items, users = rng.normal(size=(20_000, 9)).astype(np.float32), rng.normal(size=(400, 8)).astype(np.float32)
    codes, allowed = np.arange(0, 20_000, 2, dtype=np.int32), allowed_of([set()] * 200, np.ones(20_000))
    search = build_search(items, codes, users[:200], 400, "approximate", 0)
    exact = ExactSearch(items, codes, users[:200]).top(users[200:], allowed, 50).items
    np.testing.assert_array_equal(
        exact, codes[np.argsort(-(items[codes, 0] + users[200:] @ items[codes, 1:].T))[:, :50]]
    )
    found = search.top(users[200:], allowed, 50).items
    assert search.share_probed < 1
    assert np.mean([np.isin(a, b).mean() for a, b in zip(exact, found, strict=True)]) == pytest.approx(
        search.recall, abs=0.03
    )
    assert search.recall >= 0.95
    assert isinstance(build_search(items, codes, users, 400, "auto", 0), ExactSearch)


def test_faiss_padding_is_never_read_as_an_item():
    vectors = np.eye(4, 3, dtype=np.float32)
    search = ApproximateSearch(vectors, np.int32([0, 1]), vectors[:1, 1:].copy(), 0)
    allowed = allowed_of([set()], np.ones(4))
    assert search.top(vectors[:1, 1:].copy(), allowed, 4).items.tolist() == [[0, 1, -1, -1]]
    lists = empty_lists(1, 2)
    offer_runs(lists, allowed, np.array([0, 2]), np.int32([-1, 2]), np.float32([9, 1]))
    assert lists.items.tolist() == [[2, -1]]
