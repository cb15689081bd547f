"""`show` and `explain`."""

import json
import shutil
import subprocess
import sys
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

import nightrank
from nightrank.components.attribution import attribute, family_of
from nightrank.components.ranking.rankers import recall_on
from nightrank.components.recall.calendar import FitCalendar
from nightrank.config import load_config
from nightrank.feature_store.workspace import open_workspace
from tests.projects import QUICK_MODELS, cli, lists_of, reconfigure, shop_project, text_project

pytestmark = pytest.mark.usefixtures("prefect_server")

USER, BLOCKED, GONE, FILTERED, EARLY, WITHDRAWN, IDLE = 7, 1, 2, 3, 4, 5, 6


def impressions(items, days, clicked):
    columns = {"user_id": 0, "item_id": items, "time": pd.to_datetime(days), "device": "mobile", "clicked": clicked}
    return pd.DataFrame(columns)


@pytest.fixture(scope="module")
def night(tmp_path_factory, prefect_server):
    folder = tmp_path_factory.mktemp("lookups")
    config = shop_project(
        folder,
        models=[*QUICK_MODELS, "fm", "blend"],
        items={"where": "stock > 0", "available_until": "until"},
        ranking={"top_n": 10, "blocked": "blocked.csv", "max_per": {"category": 2}, "inactive_days": 4},
        recall={"per_channel": 10},
    )
    items = pd.read_parquet(folder / "items.parquet").astype({"released": "M8[s]"})
    items = items.assign(stock=1, until=pd.Timestamp("2030-01-01"))
    items.loc[:IDLE, "released"] = pd.Timestamp("2025-01-01")
    items.loc[FILTERED, "stock"] = 0
    items.loc[EARLY, "released"], items.loc[WITHDRAWN, "until"] = pd.Timestamp("2025-04-01"), pd.Timestamp("2025-03-05")
    items["title"] += "\x1b[2J[red]"
    items.drop(GONE).to_parquet(folder / "items.parquet")
    (folder / "blocked.csv").write_text(f"user_id,item_id\n{USER},{BLOCKED}\n")
    for path in sorted(folder.glob("events/*"))[1:]:
        pd.read_parquet(path).query(f"item_id != {IDLE}").to_parquet(path)
    impressions([BLOCKED, GONE, IDLE], ["2025-03-09", "2025-03-09", "2025-03-01"], 0).to_parquet(
        folder / "events/rare.parquet"
    )
    return config, nightrank.run(config)


def clicks_of(config, user):
    log = pd.concat(map(pd.read_parquet, config.parent.glob("events/*.parquet")))
    return log.query(f"user_id == {user} and clicked == 1").sort_values(["time", "item_id"], ascending=False)


def test_show_gives_the_published_list_and_the_latest_positives_with_titles(night):
    config, result = night
    shown, rows = nightrank.show(config, USER, events=3), lists_of(result).query(f"user_id == {USER}")
    assert [(int(each.item_id), each.rank, each.score) for each in shown.items] == list(
        rows[["item_id", "rank", "score"]].itertuples(index=False)
    )
    assert [(each.time, int(each.item_id)) for each in shown.history] == list(
        clicks_of(config, USER)[["time", "item_id"]][:3].itertuples(index=False)
    )
    assert all(f"no. {each.item_id}\x1b" in each.title for each in shown.items)
    assert (shown.known, shown.model, shown.model_version) == (True, result.champion, 1)
    with pytest.raises(nightrank.ModelError, match="No night 2025-03-01"):
        nightrank.show(config, USER, "2025-03-01")


@pytest.mark.parametrize("user", ["007", "7.0", "' OR 1=1 --", "9" * 20, ""])
def test_anyone_else_gets_the_visitors_list(night, user):
    visitors = json.loads((night[0].parent / "rankings/_unknown_visitors.json").read_text())["items"]
    shown = nightrank.show(night[0], user)
    assert (shown.known, shown.history) == (False, [])
    assert [int(each.item_id) for each in shown.items] == [each["item_id"] for each in visitors]


def test_show_answers_under_the_lock_with_no_heavy_import_and_prints_titles_as_text(night):
    command = [sys.executable, "-X", "importtime", "-m", "nightrank", "show", str(USER), "-c", night[0]]
    with open_workspace(load_config(night[0])):
        done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=True)
    assert ("\\x1b[2J[red]" in done.stdout, "\x1b" in done.stdout) == (True, False)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert imported & {"duckdb", "mlflow", "prefect", "numba", "great_expectations"} == {"duckdb"}


@pytest.mark.parametrize(
    ("item", "status", "detail"),
    [
        ("nothing", "unknown_item", "items.path"),
        (GONE, "not_in_catalogue", "has events"),
        (FILTERED, "filtered", "stock > 0"),
        (EARLY, "not_yet_available", "2025-04-01"),
        (WITHDRAWN, "withdrawn", "2025-03-05"),
        (IDLE, "inactive", "inactive_days is 4"),
        (BLOCKED, "blocked", "ranking.blocked"),
    ],
)
def test_explain_names_the_rule_that_keeps_an_item_out(night, item, status, detail):
    answer = nightrank.explain(night[0], USER, item)
    assert (answer.status, detail in answer.reason, answer.drivers) == (status, True, [])


def test_every_item_of_the_catalogue_has_a_true_answer(night):
    config, result = night
    listed = lists_of(result).query(f"user_id == {USER}").set_index("item_id")
    categories = pd.read_parquet(config.parent / "items.parquet").set_index("item_id").category
    answers = dict(every_answer(config, range(IDLE + 1, 120)))
    seen = set(clicks_of(config, USER).item_id)
    for item, answer in answers.items():
        assert (answer.status == "listed") == (item in listed.index)
        if answer.status == "listed":
            assert (answer.rank, answer.notes) == (listed["rank"][item], [])
            assert answer.score == pytest.approx(listed.score[item], rel=1e-4)
        elif answer.status == "seen":
            assert item in seen
        elif answer.status == "below_cut":
            assert answer.score < listed.score.min()
        elif answer.status == "max_per":
            assert (categories[listed.index[listed.score > answer.score]] == categories[item]).sum() == 2
        if answer.drivers:
            total = sum(each.effect for each in answer.drivers)
            assert total == pytest.approx(logit(answer.score) - logit(answer.typical_score), abs=1e-4)
    statuses = Counter(answer.status for answer in answers.values())
    assert statuses.keys() - {"not_yet_available", "inactive"} == {
        "listed",
        "seen",
        "below_cut",
        "max_per",
        "not_recalled",
    }


def every_answer(config, items):
    """As `explain` does it, with the night loaded once."""
    from nightrank.components.explanation import Question
    from nightrank.flows.inspection import history_on
    from nightrank.flows.project import open_project

    shown = nightrank.show(config, USER)
    with open_project(load_config(config)) as project:
        model, prerank = project.registry.load(project.output.latest().model)
        history = history_on(project.db, project.config, shown.date, as_recorded=True)
        recall = recall_on(FitCalendar(history), history.day, prerank)
        return [(item, Question(recall, model, shown, str(item), True).answer(None)) for item in items]


def test_effects_go_to_the_features_that_a_model_uses_and_an_interaction_is_shared(night, history_of):
    class Known:
        def logits(self, examples):
            spend, price = examples.users.columns["user.spend"], examples.items.columns["item.price"]
            return 2.0 * (examples.pairs.columns["covisitation"] > 1e9) + (spend > 20) * (price > 20) * 4.0

    history = history_of(night[0])
    recall = recall_on(FitCalendar(history), history.day)
    spend = recall.snapshot.users(np.arange(300, dtype=np.int32)).columns["user.spend"]
    price = recall.snapshot.items.columns["item.price"]
    effects, _ = attribute(Known(), recall, np.repeat(spend.argmax(), 3000), np.repeat(np.nanargmax(price), 3000))
    rich, dear = (spend > 20).mean(), (price[recall.snapshot.eligible] > 20).mean()
    assert {name: values.mean() for name, values in effects.items() if values.any()} == pytest.approx(
        {"user.spend": 2 * (1 - rich) * (1 + dear), "item.price": 2 * (1 - dear) * (1 + rich)}, abs=0.12
    )
    assert [family_of(name) for name in ("item_lift_16d", "own.spend_16d")] == ["item_lift_*", "own.spend_16d"]


def test_explain_prints_drivers_and_covers_visitors(night):
    first = nightrank.show(night[0], "stranger").items[0]
    done = cli("explain", "stranger", first.item_id, "-c", night[0])
    assert all(words in done.stdout for words in ("rank 1 of 10", "visitors' list", "log-odds", "(item_lift_*)"))
    assert "changed" not in done.stdout


def test_the_other_arm_changed_inputs_and_restored_lists_are_named(night, tmp_path):
    config = shutil.copytree(night[0].parent, tmp_path / "copy") / "nightrank.yaml"
    top = nightrank.show(config, USER).items[0].item_id
    impressions([int(top)] * 200, "2025-03-08", 0).to_parquet(config.parent / "events/late.parquet")
    assert "have changed" in "".join(nightrank.explain(config, USER, top).notes)

    rows = lists_of(nightrank.run(reconfigure(config, models=["lr"], experiment={"share": 0.5}), "2025-03-11"))
    row = rows.query("arm == 'trending'").iloc[0]
    answer = nightrank.explain(config, row.user_id, row.item_id)
    assert (answer.status, answer.drivers, "trending arm" in answer.notes[0]) == ("listed", [], True)
    assert nightrank.show(config, row.user_id).model is None

    nightrank.rollback(config, to="2025-03-10")
    assert "restored" in "".join(nightrank.explain(config, USER, top).notes)


def test_a_log_with_kinds_and_no_model_or_titles(tmp_path):
    log = "user,item,time,kind\na,x,2024-01-01 23:30Z,buy\na,y,2024-01-02 09:00Z,view\nb,y,2024-01-01 08:00Z,buy\nb,z,2024-01-01 07:00Z,buy\nc,y,2024-01-01 08:00Z,buy\n"
    config = text_project(
        tmp_path, log, events={"kind": "kind", "label": ["buy"]}, ranking={"top_n": 1}, timezone="Asia/Tokyo"
    )
    nightrank.run(config)
    shown = json.loads(cli("show", "a", "-c", config, "--json").stdout)
    assert [(each["time"], each["kind"]) for each in shown["history"]] == [
        ("2024-01-02T18:00:00", "view"),
        ("2024-01-02T08:30:00", "buy"),
    ]
    assert [nightrank.explain(config, "a", item).status for item in "xyz"] == ["seen", "listed", "below_cut"]
