"""The nightly report and the Data Docs, on disk, in MLflow and in a browser."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp

import nightrank
from nightrank.components.metrics.curves import Bins, category_shift, number_shift
from nightrank.components.metrics.intervals import base_losses, ratio_margin
from nightrank.components.metrics.prediction import auc, log_losses
from tests.browser import browser_page
from tests.projects import SMALL_SHOP, lists_of, mlflow_of, purchases_project, reconfigure, shop_project, text_project

pytestmark = pytest.mark.usefixtures("prefect_server")

MARKUP = '--><script>document.title="run"</script><img src=x.png>{{7*7}}$x&amp'
SECTIONS = "verdict leaderboard calibration roc segments importance drift quality turnover scores sources samples rows time data-docs"


def text_of(result):
    assert result.report, result.warnings
    return " ".join(
        re.sub(r"<style>.*</style>|<[^>]*>", " ", Path(result.report).read_text("utf-8"), flags=re.S).split()
    )


@pytest.fixture(scope="module")
def two_nights(tmp_path_factory, prefect_server):
    """Every id, title and column name that the report prints holds markup."""
    folder = tmp_path_factory.mktemp("report")
    expectation = {"type": "expect_column_values_to_be_in_set", "column": "user_id", "value_set": ["a"]}
    config = shop_project(folder, validation={"expectations": [expectation | {"on_failure": "warn"}]})
    for path in folder.rglob("*.parquet"):
        rows = pd.read_parquet(path).rename(columns={"category": "<b>kind"})
        for column in {"user_id", "item_id", "title"} & set(rows):
            rows[column] = rows[column].astype(str) + MARKUP
        rows.to_parquet(path)
    (folder / "events/torn.csv").write_text(
        "user_id,item_id,time,device,clicked\n1,2,never,mobile,0\n" + "u,i,2025-03-01,mobile,0\n" * 2
    )
    return config, nightrank.run(config, "2025-03-09"), nightrank.run(config, "2025-03-10")


def test_a_browser_shows_every_section_with_no_request_and_markup_stays_text(two_nights):
    result = two_nights[2]
    report = Path(result.report)
    with browser_page(report.as_uri(), report.with_name("data_docs.html").as_uri()) as (page, faults):
        page.goto(report.as_uri())
        sections = page.locator("section").all()
        assert [section.get_attribute("id") for section in sections] == SECTIONS.split()
        assert all(section.bounding_box()["height"] > 80 for section in sections)
        assert result.reason in page.inner_text("#verdict")
        for candidate in result.candidates:
            assert f"{candidate.ne:.4f} ± 0.0" in page.inner_text("#leaderboard")
        assert page.locator("#calibration circle").count() == 10
        assert page.locator("#roc polyline").bounding_box()["width"] > 200
        assert page.locator("#importance tr").count() == 10
        assert "<b>kind" in page.inner_text("#importance")
        assert re.search(r"set aside as unreadable\s+1\s", page.inner_text("#rows"))
        assert "train gbdt" in page.inner_text("#time")
        assert page.inner_text("#samples").count(MARKUP) > 40

        with page.expect_popup() as opened:
            page.click("text=data_docs.html")
        for each in (page, opened.value):
            assert MARKUP in each.inner_text("#data-docs")
            assert each.locator("script, img, main b:not(.tiles b)").count() == 0
            assert each.title().startswith("shop 2025-03-10")
        page.set_viewport_size({"width": 400, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == 400
        assert faults == []


def test_turnover_and_coverage_are_those_of_the_files(two_nights):
    _, first, second = two_nights
    before, after = lists_of(first), lists_of(second)
    new = 1 - len(after.merge(before, on=["user_id", "item_id"])) / len(after)
    assert f"new in a user's list {new:.1%}" in text_of(second)
    assert f"distinct items {before.item_id.nunique()} {after.item_id.nunique()}" in text_of(second)
    assert "no turnover" in text_of(first)


def test_mlflow_holds_the_same_pages(two_nights, tmp_path):
    config, _, result = two_nights
    [run] = mlflow_of(config).search_runs(["1"], "run_name = '2025-03-10'")
    for name in ("report.html", "data_docs.html"):
        copy = Path(mlflow_of(config).download_artifacts(run.info.run_id, name, str(tmp_path)))
        assert copy.read_bytes() == Path(result.report).with_name(name).read_bytes()


def test_forget_cuts_a_user_out_of_every_page_and_leaves_the_rest(two_nights, tmp_path):
    folder = shutil.copytree(two_nights[0].parent, tmp_path / "copy")
    report = folder / ".nightrank/reports/2025-03-10/report.html"
    gone, *others = re.findall(r"user: <code>(\d+)--", report.read_text("utf-8"))
    quoted = re.findall(r"<code>(\d+)--", report.with_name("data_docs.html").read_text("utf-8"))[0]
    (tmp_path / "ids.txt").write_text(f"{gone}{MARKUP}\n{quoted}{MARKUP}\n")
    assert nightrank.forget(folder / "nightrank.yaml", tmp_path / "ids.txt").removed["reports"] == 8

    pages = [path.read_text("utf-8") for path in (folder / ".nightrank").rglob("*.html")]
    assert not any(f"user: <code>{gone}--" in page or f"personal:{gone}--" in page for page in pages)
    assert not any("&lt;script" in page.partition('id="data-docs"')[2] for page in pages)
    assert re.findall(r"user: <code>(\d+)--", report.read_text("utf-8")) == [each for each in others if each != quoted]
    assert b"script" not in (folder / ".nightrank/mlflow.db").read_bytes().replace(b"escript", b"")
    assert not nightrank.show(folder / "nightrank.yaml", gone + MARKUP).known


def test_a_night_that_validation_stops_points_to_its_data_docs(tmp_path):
    config = text_project(
        tmp_path, "user,item,time,y\na,b,2024-01-01,1\nc,d,2024-01-01,<maybe>\n", events={"label": "y"}
    )
    for command in (nightrank.run, nightrank.validate):
        with pytest.raises(nightrank.DataError, match="label_values") as stop:
            command(config)
        page = Path(re.search(r"Data Docs: (.*)", str(stop.value))[1]).read_text("utf-8")
        assert "✗ failed" in page
        assert "<code>&lt;maybe&gt;</code>" in page
    [run] = mlflow_of(config).search_runs(["1"])
    assert [each.path for each in mlflow_of(config).list_artifacts(run.info.run_id)] == ["data_docs.html"]


def test_nights_with_no_label_no_training_or_no_model_have_reports(tmp_path):
    config = purchases_project(tmp_path / "purchases", models=["lr", {"type": "fm", "vector_rate": 1e30}])
    text = text_of(nightrank.run(config, "2025-03-09"))
    assert all(words in text for words in ("no true negatives", "NDCG; trending", "diverged", "known users"))

    config = shop_project(tmp_path / "shop", models=["lr"])
    nightrank.run(config, "2025-03-08")
    text = text_of(nightrank.backfill(config, "2025-03-09", "2025-03-09", rank_only=True).published[0])
    assert all(words in text for words in ("trained on 2025-03-08", "No model was trained", "Shapley", "to tonight"))
    assert "is not above 1" in text_of(nightrank.run(reconfigure(config, selection={"min_auc": 1})))

    config = text_project(tmp_path / "tiny", "user,item,time\na,b,2024-01-01\n")
    for night in ("2024-01-02", "2024-01-03"):
        assert "No model ranks: the lists are the trending channel's" in text_of(nightrank.run(config, night))


def test_a_feature_that_shifts_heads_the_drift_table(tmp_path):
    config = shop_project(tmp_path, models=["lr"])
    SMALL_SHOP.log(8).to_pandas().assign(device="watch").to_parquet(tmp_path / "events/2025-03-09.parquet")
    assert re.search(r"mean shift context.device \D* 1.00", text_of(nightrank.run(config)))


def test_a_report_that_cannot_be_written_is_a_warning(tmp_path):
    config = shop_project(tmp_path, models=["lr"])
    (tmp_path / ".nightrank").mkdir()
    (tmp_path / ".nightrank/reports").write_text("in the way")
    result = nightrank.run(config)
    assert (result.report, len(lists_of(result))) == (None, 6000)
    assert [warning.partition(" could not")[0] for warning in result.warnings] == ["the Data Docs", "the report"]


def test_the_interval_of_ne_is_as_wide_as_its_spread_when_users_rows_go_together():
    rng, users, nes, margins = np.random.default_rng(0), np.arange(6000) // 20, [], []
    for _ in range(300):
        logits = rng.normal(-1, 1, 300)[users]
        labels = rng.random(6000) < 1 / (1 + np.exp(-logits - rng.normal(0, 1, 300)[users]))
        losses, base = log_losses(logits, labels), base_losses(labels)
        nes.append(losses.sum() / base.sum())
        margins.append(ratio_margin(losses, base, users))
    assert np.mean(margins) == pytest.approx(1.96 * np.std(nes), rel=0.1)


def test_curves_and_shifts_agree_with_their_definitions():
    rng = np.random.default_rng(0)
    chances = rng.beta(1, 4, 50_000)
    labels = (rng.random(50_000) < chances).astype(np.uint8)
    bins = Bins.of(chances, labels, 200)
    assert np.trapezoid(*bins.roc()[::-1]) == pytest.approx(auc(chances, labels), abs=1e-3)
    predicted, observed, margins = bins.calibration(10)
    assert (np.abs(predicted - observed) < 2 * margins).all()
    before, after = chances[:900].round(1), chances[900:2000].round(1) * 1.5
    assert number_shift(before, after) == pytest.approx(ks_2samp(before, after).statistic)
    assert number_shift(np.ones(4), np.array([1, 1, 1, np.nan])) == 0.25
    assert category_shift(np.array([2, 2, 0]), np.array([4, 2, 2])) == 0.25
