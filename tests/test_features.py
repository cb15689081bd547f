"""Features against a slow reference that filters the raw rows for every value."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit

from nightrank.components.feature_rows import to_table
from nightrank.components.recall.calendar import FitCalendar
from nightrank.components.recall.recall import Recall
from nightrank.feature_store.snapshot import Snapshot
from tests.projects import text_project

FIRST = 19783  # 2024-03-01
HALF_LIVES = (1, 4, 16, 128)
ITEMS = {f"i{item}": ["a", "b", "c", "a|b", "b|c", "a|c", "a|b|c", ""][item] for item in range(8)}
ITEMS_CSV = "item,tags\n" + "".join(f"{item},{tags}\n" for item, tags in ITEMS.items())


def random_log(seed, rows=150):
    rng = np.random.default_rng(seed)
    log = pd.DataFrame(
        {
            "user": [f"u{user}" for user in rng.integers(6, size=rows)],
            "item": rng.choice(list(ITEMS), rows),
            "day": FIRST + rng.choice([0, 1, 2, 5, 6, 9], rows),
            "place": rng.choice(["top", "side"], rows),
            "y": rng.integers(2, size=rows),
        }
    )
    return log.assign(time=log.day * 86400 + rng.integers(86400, size=rows))


def features_of(history, day, users, items):
    recall = Recall(Snapshot(history, day), FitCalendar(history))
    codes = history.users.codes_of(pa.array(users)), history.items.codes_of(pa.array(items))
    return to_table(recall.examples(*codes, np.zeros(len(users), np.uint8))).to_pandas()


def decayed(rows, column, day, half_life):
    return sum(
        value * 0.5 ** ((day - 1 - then) / half_life) for value, then in zip(rows[column], rows.day, strict=True)
    )


def sums(rows, day, half_life):
    return np.array([decayed(rows, column, day, half_life) for column in ("one", "y", "expected")])


def lift(shown, taken, expected):
    return np.log((taken + 2) / (expected + 2)) - np.log((shown - taken + 2) / (shown - expected + 2))


def reference(past, day, user, item):
    own, its = past[past.user == user], past[past.item == item]
    both = own[own.item == item]
    places = own if len(own) else past
    place = max(["side", "top"], key=lambda place: decayed(places[places.place == place], "one", day, 128))
    tagged = [past[past.item.map(ITEMS).str.contains(tag)] for tag in ITEMS[item].split("|") if tag]
    log_days = day - past.day.min()
    row = {"context.place": place}
    for key, rows in {"user": own, "item": its, "pair": both}.items():
        row[f"{key}_idle_days"] = day - rows.day.max()
    row["user_tenure"], row["item_tenure"] = (day - own.day.min()) / log_days, (day - its.day.min()) / log_days
    for days in HALF_LIVES:
        elapsed = sum(0.5 ** (age / days) for age in range(log_days))
        totals = {
            key: sums(rows, day, days)
            for key, rows in {"user": own, "item": its, "user_by_place": own[own.place == place]}.items()
        }
        if days in (4, 128):
            totals["item.tags"] = np.mean([sums(rows, day, days) for rows in tagged] or [np.zeros(3)], axis=0)
        for key, total in totals.items():
            row[f"{key}_shown_{days}d"], row[f"{key}_lift_{days}d"] = total[0] / elapsed, lift(*total)
        row[f"user_visits_{days}d"] = decayed(own.drop_duplicates("day"), "one", day, days) / elapsed
        row[f"pair_taken_{days}d"] = decayed(both, "y", day, days)
        if days < 128:
            row[f"item_share_{days}d"] = decayed(its, "y", day, days) / decayed(past, "y", day, days)
    row["pair_shown_16d"] = decayed(both, "one", day, 16)
    row["pair_visit_share_1.0"] = both[both.y == 1].day.nunique() / max(own.day.nunique(), 1)
    row["affinity.tags"] = lift(
        *np.mean([sums(rows[rows.user == user], day, 128) for rows in tagged] or [np.zeros(3)], axis=0)
    )
    return row


@settings(max_examples=5)
@given(st.integers(0, 1000), st.sampled_from([2, 4, 7, 10]))
def test_features_equal_a_row_by_row_reference(tmp_path_factory, history_of, seed, days_in):
    log, day = random_log(seed), FIRST + days_in
    config = text_project(
        tmp_path_factory.mktemp("features"),
        log.to_csv(index=False),
        {"items.csv": ITEMS_CSV},
        events={"label": "y", "context": ["place"]},
        items={"path": "items.csv"},
        ranking={"exclude_seen": False},
    )
    by_place = log.groupby(["day", "place"]).y
    expected = (by_place.transform("sum") + 20 * log.groupby("day").y.transform("mean")) / (
        by_place.transform("size") + 20
    )
    past = log.assign(one=1, expected=expected)[log.day < day]
    pairs = [(user, item) for item in ITEMS for user in ("u3", "stranger", "u0")]

    slow = pd.DataFrame([reference(past, day, *pair) for pair in pairs])
    fast = features_of(history_of(config), day, *zip(*pairs, strict=True))
    pd.testing.assert_frame_equal(fast[slow.columns], slow, check_dtype=False, atol=1e-4)


@pytest.mark.parametrize("label", ["y", None])
def test_no_feature_or_recall_score_depends_on_its_own_day_or_a_later_one(tmp_path, history_of, label):
    """What a training row holds must equal what that very night computed, without the row's label."""
    log, other, day = random_log(0, 400), random_log(1, 400), FIRST + 6
    users, items = zip(*((f"u{user}", item) for user in range(6) for item in ITEMS), strict=True)
    logs = {
        "then": log[log.day < day],
        "later": log,
        "changed": pd.concat([log[log.day < day], other[other.day >= day]]),
    }
    found = []
    for name, rows in logs.items():
        config = text_project(
            tmp_path / name,
            rows.to_csv(index=False),
            {"items.csv": ITEMS_CSV},
            events={"label": label, "context": ["place"]},
            items={"path": "items.csv"},
            ranking={"exclude_seen": False},
            recall={"refit_days": 1},
        )
        found.append(features_of(history_of(config), day, users, items))
    assert found[0][["fm_score", "fm_match", "covisitation", "affinity_to_popularity"]].std().min() > 0
    pd.testing.assert_frame_equal(found[0], found[1], check_exact=True)
    pd.testing.assert_frame_equal(found[0], found[2], check_exact=True)


def test_attributes_are_joined_as_of_the_day(tmp_path, history_of):
    items = "item,price,changed\ni,10,2024-03-01\ni,15,2024-03-03 09:00\ni,99,2024-03-09\nlater,5,2024-03-09\n"
    config = text_project(
        tmp_path,
        "user,item,time\nu,i,2024-03-01\n",
        {"items.csv": items},
        items={"path": "items.csv", "time": "changed"},
    )
    history = history_of(config, "2024-03-06")
    assert [features_of(history, FIRST + day, ["u"], ["i"])["item.price"][0] for day in (0, 1, 2, 3, 5)] == [
        10,
        10,
        10,
        15,
        15,
    ]
    assert history.items.ids.to_pylist() == ["i"]


def test_columns_are_typed_by_their_values(tmp_path, history_of):
    table = pd.DataFrame({"item": range(60)}).assign(
        price=lambda t: np.where(t.item == 3, "N/A", (t.item / 4).astype(str)),
        brand_id=lambda t: t.item % 7,
        postcode=lambda t: (t.item % 9).map("0{}".format),
        band=lambda t: (t.item % 4).map(lambda n: f"({n},{n + 1}]"),
        genres=lambda t: t.item.map(lambda n: "|".join("abcd"[bit] for bit in range(4) if n >> bit & 1)),
        title=lambda t: t.item.map("The item, number {}".format),
        added="2024-02-20",
        size=lambda t: t.item % 3,
        empty="",
    )
    config = text_project(
        tmp_path,
        "user,item,time\nu,5,2024-03-01\n",
        {"items.csv": table.to_csv(index=False)},
        items={"path": "items.csv", "types": {"size": "category"}},
    )
    history = history_of(config)
    assert {each.name: each.kind for each in history.items.attributes} == {
        "price": "number",
        "genres": "tags",
        "added": "date",
        **dict.fromkeys(["brand_id", "postcode", "band", "size"], "category"),
    }
    row = features_of(history, FIRST + 1, ["u"], ["5"]).iloc[0]
    assert (row["item.added"], list(row["item.genres"]), row["item.price"]) == (11, ["a", "c"], 1.25)


def test_tags_that_a_user_and_an_item_share_are_counted(tmp_path, history_of):
    files = {"items.csv": ITEMS_CSV, "users.csv": "user,likes\nu,a|c\nv,b\n"}
    config = text_project(
        tmp_path,
        "user,item,time\nu,i0,2024-03-01\n",
        files,
        items={"path": "items.csv"},
        users={"path": "users.csv", "types": {"likes": "tags"}},
    )
    overlaps = features_of(history_of(config), FIRST + 1, ["u"] * 8, list(ITEMS))["overlap.user.likes.item.tags"]
    assert overlaps.tolist() == [1, 0, 1, 1, 1, 2, 2, 0]


def test_ranking_assumes_the_configured_context_else_the_users_usual_else_the_most_common(tmp_path, history_of):
    log = "user,item,time,place\n" + "u,i,2024-03-01,top\n" * 3 + "v,i,2024-03-01,side\n"
    for stated, expected in [({}, ["top", "side", "top"]), ({"place": "side"}, ["side"] * 3)]:
        history = history_of(text_project(tmp_path, log, events={"context": ["place"]}, ranking={"context": stated}))
        assert features_of(history, FIRST + 1, ["u", "v", "new"], ["i"] * 3)["context.place"].tolist() == expected


def lookalikes_of(folder, history_of, log, label, strength, day):
    """Users of even number like items of even number, by `strength` in the logit."""
    rng = np.random.default_rng(0)
    agree = np.where(log.user % 2 == log.item % 2, strength, -strength)
    log = log.assign(y=(rng.random(len(log)) < expit(agree + (log.user % 2) - 0.5 * (log.item % 2) - 1)).astype(int))
    tables = {
        "users.csv": "user,club\n" + "".join(f"{user},{'ab'[user % 2]}\n" for user in range(502)),
        "items.csv": "item,price\n" + "".join(f"{item},{(5, 80)[item % 2]}\n" for item in range(40)),
    }
    events = {"label": label} if label else {"where": "y = 1"}
    settings = {"users": {"path": "users.csv"}, "items": {"path": "items.csv"}, "recall": {"refit_days": 1}}
    config = text_project(folder, log[log.day < day].to_csv(index=False), tables, events=events, **settings)
    return features_of(history_of(config), FIRST + 3, ["500", "500", "501", "501"], ["0", "1", "0", "1"]).lookalikes


@pytest.mark.parametrize("label", ["y", None])
def test_lookalikes_find_a_cross_for_users_with_no_history_and_nothing_in_noise(tmp_path, history_of, label):
    rng = np.random.default_rng(1)
    log = pd.DataFrame({"user": rng.integers(500, size=12_000), "item": rng.integers(40, size=12_000)})
    log["day"] = FIRST + rng.integers(5, size=len(log))
    log["time"] = log.day * 86400 + rng.integers(86400, size=len(log))
    then, later, noise = (
        lookalikes_of(tmp_path / f"{strength}-{day}", history_of, log, label, strength, FIRST + day)
        for strength, day in ((1, 3), (1, 5), (0, 3))
    )
    assert (then * [1, -1, -1, 1]).min() > 0.2
    assert later.tolist() == then.tolist()
    assert noise.tolist() == [0, 0, 0, 0]
