"""`compare`, `tune` and the estimators."""

import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import yaml
from mlflow import MlflowClient
from scipy.special import expit
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from typer.testing import CliRunner

import nightrank
from nightrank import Classifier, ConfigError, DataError, ModelError, Regressor
from nightrank.cli.main import app
from nightrank.simulator import Shop

ROWS = 4000


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(seed=0):
    """Whole-number ids with an interaction, sorted by label."""
    rng = np.random.default_rng(seed)
    user, item, price = rng.integers(30, size=ROWS), rng.integers(20, size=ROWS), rng.normal(size=ROWS).round(3)
    logits = np.where(user % 2 == item % 2, 2, -2) + price
    rows = {"label": (rng.random(ROWS) < expit(logits)) * 1, "user": user, "item": item, "price": price}
    return pd.DataFrame(rows).sort_values("label", ignore_index=True)


def command(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False).stdout


def figures(line):
    return {each["model"]: each for each in json.loads(command(f"compare {line} --json"))["candidates"]}


def lines(template, labels=(0, 1)):
    def write(rows, path):
        with open(path, "w") as file:  # noqa: PTH123
            file.writelines(template.format(labels[y], u, 100 + i, p) + "\n" for y, u, i, p in rows.itertuples(False))

    return write


FORMATS = {
    "t.csv": lambda rows, path: rows.to_csv(path, index=False),
    "t.csv.gz": lambda rows, path: rows.to_csv(path, index=False, sep=";"),
    "t.parquet": lambda rows, path: rows.astype({"label": bool}).to_parquet(path),
    "criteo.txt": lines("{0}\t{3}" + "\t" * 13 + "{1:08x}\t{2:08x}" + "\t" * 24),
    "t.svm": lines("{0} {1}:1 {2}:1 200:{3} # a comment", ("-1", "+1")),
    "t.libfm": lines("{0} {1}:1 {2}:0.5"),
    "t.ffm": lines("{0}\t0:{1}:1\t1:{2}:1\t2:200:{3}"),
}


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_is_read(name):
    FORMATS[name](table(), name)
    found = figures(f"{name} --models lr,fm,gbdt --no-search")
    assert found["fm"]["auc"] > 0.83 > 0.72 > found["lr"]["auc"]
    assert found["fm"]["calibration"] == pytest.approx(1, abs=0.1) and not found["gbdt"]["error"]


def test_the_figures_are_the_test_files_and_are_logged(tmp_path):
    table().to_csv("train.csv", index=False)
    table(1).to_csv("valid.csv", index=False)
    table(2).assign(label=lambda rows: 1 - rows.label).iloc[:, ::-1].to_csv("flipped.csv", index=False)
    result = json.loads(command("compare train.csv --valid valid.csv --test flipped.csv --models fm,lr,blend --json"))
    assert result["rows"] == dict.fromkeys(("train", "valid", "test"), ROWS)
    client = MlflowClient(f"sqlite:///{tmp_path}/.nightrank/mlflow.db")
    experiment = client.get_run(result["run_id"]).info.experiment_id
    logged = {run.info.run_name: run.data.metrics for run in client.search_runs([experiment])}
    assert logged["fm"]["auc"] == next(each["auc"] for each in result["candidates"] if each["model"] == "fm") < 0.15


def test_ratings_are_judged_by_rmse():
    table().eval("stars = 30 + 10 * price + 5 * label").to_csv("t.csv", index=False)
    found = figures("t.csv --label stars --models lr,mlr --types label=ignore")
    assert 2.3 < found["lr"]["rmse"] < 3.2 and found["lr"]["ne"] is None
    assert "cannot predict ratings" in found["mlr"]["error"]
    assert "RMSE" in command("compare t.csv --label stars --models lr")


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("a,b\n1,2\n", ConfigError, "--label"),
        ("label,a\n", DataError, "no rows"),
        ("label\n1\n0\n", DataError, "no column to learn from"),
        ("label,a\n1,2\nmaybe,3\n", DataError, 'row 2: label is "maybe"'),
        ("label,a\n1,2\n1,3\n", DataError, "every label is 1"),
        ("label,a\n1,2\n0,3\n", DataError, "too few rows"),
        ("label,a\n1,2\n0,3,4\n", DataError, "line 3"),
        ("label,a\n" + "1,2\n0,3\n" * 100 + "2,1\n", DataError, "row 201: the label is 2"),
        ("1 3:1\n0 4:x\n", DataError, 'row 2: "4:x" is not feature:value'),
        ("1 3:1\nno 4:1\n", DataError, 'row 2: the label "no"'),
    ],
)
def test_a_faulty_table_is_explained(tmp_path, text, error, message):
    (tmp_path / "t.txt").write_text(text)
    with pytest.raises(error, match=message):
        command("compare t.txt --models lr")


def test_tuned_settings_are_better_and_the_config_takes_them(tmp_path):
    table().to_csv("t.csv", index=False)
    events = {"path": "-", "user": "u", "item": "i", "time": "t"}
    config = {"events": events, "models": [{"type": "gbdt", "name": "brief", "max_trees": 5}]}
    (tmp_path / "nightrank.yaml").write_text(yaml.safe_dump(config))
    [tuned] = json.loads(command("tune t.csv --trials 15 --json"))["models"]
    assert tuned["trials"] == 15 and tuned["after"] < tuned["before"] and tuned["spec"]["max_trees"] == 5
    (tmp_path / "nightrank.yaml").write_text(yaml.safe_dump({"events": events}) + command("tune t.csv --trials 15"))
    assert figures("t.csv")["brief"]["settings"].items() >= {("learning_rate", tuned["spec"]["learning_rate"])}


def test_a_night_is_tuned_within_its_budget(tmp_path):
    (tmp_path / "nightrank.yaml").write_text(yaml.safe_dump(Shop(users=300, items=60, days=8).write(tmp_path)))
    [tuned] = json.loads(command("tune --models lr --seconds 0 --json"))["models"]
    assert tuned["trials"] == 1 and tuned["after"] < 1


def test_estimators_work_in_scikit_learn():
    rows = table()
    features, labels = rows.drop(columns="label"), rows.label.map({0: "no", 1: "yes"})
    estimator = Classifier("fm", dim=4, search=False)
    assert clone(estimator).get_params() == estimator.get_params() and estimator.get_params()["dim"] == 4
    assert cross_val_score(estimator, features, labels, cv=2, scoring="roc_auc").min() > 0.85
    grid = GridSearchCV(estimator, {"vector_rate": [1e-6, 0.1]}, cv=2).fit(features, labels)
    assert grid.best_params_ == {"vector_rate": 0.1} and set(grid.predict(features)) == {"no", "yes"}
    pipeline = make_pipeline(StandardScaler(), Regressor("gbdt", search=False)).fit(features, 100 * rows.price)
    assert pipeline.score(features, 100 * rows.price) > 0.95
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(grid)).predict(features), grid.predict(features))


@pytest.mark.parametrize("name", ["blend", "deepfm"])
def test_a_saved_estimator_scores_the_same_in_a_new_process(name):
    rows = table()
    rows = rows.assign(user=rows.user.astype(str), tags=[["a", "b"], []] * (ROWS // 2), day=pd.Timestamp("2024-01-01"))
    labels = rows.pop("label")
    fitted = Classifier(name, search=False).fit(rows, labels)
    fitted.save("saved")
    rows.iloc[:, ::-1].to_parquet("rows.parquet")
    code = "import nightrank, numpy, pandas; m = nightrank.Classifier.load('saved')\n"
    subprocess.run(
        [sys.executable, "-c", code + "numpy.save('p', m.predict_proba(pandas.read_parquet('rows.parquet')))"],
        check=True,
    )
    np.testing.assert_array_equal(np.load("p.npy"), fitted.predict_proba(rows))
    assert roc_auc_score(labels, fitted.decision_function(rows)) > 0.85
    assert fitted.predict_proba(rows[:0]).shape == (0, 2)
    with pytest.raises(ModelError, match="holds a Classifier"):
        Regressor.load("saved")


def test_estimators_explain_their_misuse():
    rows = table()
    with pytest.raises(NotFittedError):
        Classifier().predict(rows)
    with pytest.raises(ConfigError, match='Did you mean "dim"'):
        Classifier("fm", dims=3).fit(rows, rows.label)
    with pytest.raises(ConfigError, match="cannot predict ratings"):
        Regressor("mlr").fit(rows, rows.price)
    with pytest.raises(DataError, match="use Regressor"):
        Classifier().fit(rows, rows.price)
    with pytest.raises(DataError, match=r"lacks columns .*: price"):
        Classifier("lr").fit(rows, rows.label).predict(rows.drop(columns="price"))


def test_importing_nightrank_loads_no_heavy_library():
    code = f"import sys, {nightrank.__name__}; print(*{{'numpy', 'pandas', 'sklearn', 'torch'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "\n"
