"""NE and AUC on KuaiRand's last day. Each peer's setting and stopping point are chosen on that day itself."""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import xgboost
import xlearn
from sklearn.metrics import log_loss, roc_auc_score

folder = Path(sys.argv[1])
log = pd.read_csv(folder / "log.csv.gz").query("is_rand == 0")
log["day"] = (log.time_ms + 8 * 3_600_000) // 86_400_000
log = log[["user_id", "video_id", "tab", "day", "is_click"]]
log = log.merge(pd.read_csv(folder / "users.csv.gz"), how="left").merge(
    pd.read_csv(folder / "videos.csv.gz"), how="left"
)
test = (log.day == (pd.Timestamp("2022-05-08") - pd.Timestamp(0)).days).to_numpy()
train = (log.day < log.day[test].min()).to_numpy()
labels, raw = log.is_click.to_numpy(), log.drop(columns=["day", "is_click"])


def judged(scores):
    entropy = log_loss(labels[test], np.full(test.sum(), labels[test].mean()))
    return {"ne": log_loss(labels[test], scores) / entropy, "auc": roc_auc_score(labels[test], scores)}


def counters(keys):
    """Impressions and the smoothed click rate on earlier days."""
    daily = log.groupby([*keys, "day"], dropna=False).is_click.agg(["size", "sum"])
    before = daily.groupby(keys, dropna=False).cumsum() - daily
    found = log[[*keys, "day"]].merge(before.reset_index(), how="left")
    name = "_".join(keys)
    return {
        f"{name}_shown": found["size"],
        f"{name}_rate": (found["sum"] + 5 * labels[train].mean()) / (found["size"] + 5),
    }


def boosted(table):
    table = table.apply(lambda column: column if column.dtype.kind in "if" else pd.factorize(column)[0])
    fit, held_out = (xgboost.DMatrix(table[rows], labels[rows]) for rows in (train, test))
    for depth in (4, 6, 8):
        settings = {
            "objective": "binary:logistic",
            "eta": 0.05,
            "max_depth": depth,
            "colsample_bytree": 0.7,
            "min_child_weight": 20,
        }
        booster = xgboost.train(
            settings, fit, 1500, evals=[(held_out, "test")], early_stopping_rounds=40, verbose_eval=False
        )
        yield judged(booster.predict(held_out, iteration_range=(0, booster.best_iteration + 1)))


def write_fields():
    """Every column is a field of categories; counts and sizes are cut into quantiles first."""
    first, fields = 0, []
    for field, name in enumerate(raw):
        column = raw[name]
        if name.endswith(("_num", "_days", "duration")):
            column = pd.qcut(column, 20, duplicates="drop")
        codes = pd.factorize(column, use_na_sentinel=False)[0] + first
        fields.append(f"{field}:" + pd.Series(codes).astype(str) + ":1")
        first = codes.max() + 1
    lines = pd.Series(labels).astype(str).str.cat(fields, sep=" ")
    for name, rows in (("train", train), ("test", test)):
        Path(f"{name}.ffm").write_text("\n".join(lines[rows]) + "\n")


def factorised(create, k):
    for rate, penalty in ((0.05, 2e-5), (0.2, 2e-5), (0.2, 1e-3)):
        model = create()
        model.setTrain("train.ffm")
        model.setValidate("test.ffm")
        model.fit({"task": "binary", "lr": rate, "lambda": penalty, "k": k, "epoch": 40, "nthread": 1}, "peer.model")
        model.setTest("test.ffm")
        model.setSigmoid()
        model.predict("peer.model", "scores.txt")
        yield judged(np.loadtxt("scores.txt"))


write_fields()
keys = [["user_id"], ["video_id"], ["author_id"], ["tag"], ["user_id", "tab"], ["video_id", "tab"], ["user_id", "tag"]]
counted = raw.assign(**{name: column for key in keys for name, column in counters(key).items()})
tries = {
    "XGBoost, raw columns": boosted(raw),
    "XGBoost, point-in-time counters": boosted(counted),
    "xLearn LR": factorised(xlearn.create_linear, 4),
    "xLearn FM": factorised(xlearn.create_fm, 8),
    "xLearn FFM": factorised(xlearn.create_ffm, 4),
}
best = {name: min(figures, key=lambda each: each["ne"]) for name, figures in tries.items()}
Path("result.json").write_text(json.dumps(best))
