"""A night as a plain script: DuckDB counters, implicit's ALS and trending for recall, XGBoost, top-N to Parquet.

It trains on as many rows as nightrank does, and ranks as many candidates. It does not validate, refit or register.
"""

import json
import os
import sys
from pathlib import Path

import duckdb
import implicit
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import scipy.sparse
import xgboost
from threadpoolctl import threadpool_limits

TRAINING_ROWS, FROM_ALS, FROM_TRENDING, TOP_N, USERS_AT_A_TIME = 2_000_000, 140, 60, 50, 2048

os.chdir(sys.argv[1])
db = duckdb.connect()
db.execute("""
    CREATE TABLE users AS SELECT user_id, dense_rank() OVER (ORDER BY segment) AS segment, spend FROM 'users.parquet';
    CREATE TABLE items AS
    SELECT
        item_id, dense_rank() OVER (ORDER BY category) - 1 AS category, price, contains(tags, 'sale')::INT AS sale,
        released - DATE '1970-01-01' AS released
    FROM 'items.parquet';
    CREATE TABLE log AS
    SELECT
        user_id, item_id, category, time::DATE - DATE '1970-01-01' AS day, (device = 'desktop')::INT AS device, clicked
    FROM 'events/*.parquet' JOIN items USING (item_id);
""")
[(tonight, rate)] = db.execute("SELECT max(day) + 1, avg(clicked) FROM log").fetchall()


def counters(name, keys, spans):
    """Impressions and click rates over earlier days, for each day in the log and for tonight."""
    columns = []
    for days in spans:
        earlier = f"OVER (PARTITION BY {keys} ORDER BY day RANGE BETWEEN {days} PRECEDING AND 1 PRECEDING)"
        shown, clicks = (f"coalesce(sum({column}) {earlier}, 0)::FLOAT" for column in ("shown", "clicks"))
        columns += [f"{shown} AS {name}_shown_{days}", f"({clicks} + 10 * {rate}) / ({shown} + 10) AS {name}_{days}"]
    db.execute(f"""
        CREATE TABLE by_{name} AS
        WITH daily AS (
            SELECT {keys}, day, count(*)::INT AS shown, sum(clicked)::INT AS clicks FROM log GROUP BY ALL
            UNION ALL SELECT DISTINCT {keys}, {tonight}, 0, 0 FROM log
        )
        SELECT {keys}, day, {", ".join(columns)} FROM daily
    """)


def matrix(query):
    return np.column_stack(
        [np.ma.filled(each.astype(np.float32), np.nan) for each in db.sql(query).fetchnumpy().values()]
    )


counters("user", "user_id", (7, 365))
counters("item", "item_id", (3, 14, 365))
counters("taste", "user_id, category", (365,))
USER = "device, segment, spend, COLUMNS('user_(shown_)?[0-9]')"
ITEM = "items.category, price, sale, day - released, COLUMNS('item_(shown_)?[0-9]')"
rows = matrix(f"""
    SELECT day, clicked, {USER}, {ITEM}, taste_shown_365, taste_365
    FROM log JOIN users USING (user_id) JOIN items USING (item_id, category)
    JOIN by_user USING (user_id, day) JOIN by_item USING (item_id, day) JOIN by_taste USING (user_id, category, day)
    ORDER BY day
""")
valid_from, test_from = np.searchsorted(rows[:, 0], [tonight - 2, tonight - 1])
train, valid, test = rows[max(0, valid_from - TRAINING_ROWS) : valid_from], rows[valid_from:test_from], rows[test_from:]
fit = xgboost.QuantileDMatrix(train[:, 2:], train[:, 1])
stop = xgboost.QuantileDMatrix(valid[:, 2:], valid[:, 1], ref=fit)
settings = {"objective": "binary:logistic", "eta": 0.1, "max_depth": 6, "min_child_weight": 10}
booster = xgboost.train(settings, fit, 400, evals=[(stop, "valid")], early_stopping_rounds=20, verbose_eval=False)
booster = booster[: booster.best_iteration + 1]
p, labels = booster.inplace_predict(test[:, 2:]), test[:, 1]
loss = -np.log(np.where(labels, p, 1 - p)).mean()
ne = loss / -np.log(np.where(labels, labels.mean(), 1 - labels.mean())).mean()

users = matrix(f"""
    SELECT {USER}
    FROM users LEFT JOIN (SELECT user_id, mode(device) AS device FROM log GROUP BY ALL) USING (user_id)
    LEFT JOIN (FROM by_user WHERE day = {tonight}) USING (user_id) ORDER BY user_id
""")
items = matrix(f"""
    SELECT {ITEM} FROM (SELECT *, {tonight} AS day FROM items) AS items LEFT JOIN by_item USING (item_id, day)
    ORDER BY item_id
""")
categories = items[:, 0].astype(int)
tastes = np.tile(np.array([0, rate], np.float32), (len(users), categories.max() + 1, 1))
known = matrix(f"SELECT user_id, category, taste_shown_365, taste_365 FROM by_taste WHERE day = {tonight}")
tastes[known[:, 0].astype(int), known[:, 1].astype(int)] = known[:, 2:]

who, what, days = db.sql("SELECT user_id, item_id, day FROM log WHERE clicked = 1").fetchnumpy().values()
clicks = scipy.sparse.csr_matrix((np.ones(len(who), np.float32), (who, what)), (len(users), len(items)))
trending = np.argsort(-np.bincount(what, 0.5 ** ((tonight - days) / 3), len(items)))[:FROM_TRENDING]
with threadpool_limits(1, "blas"):
    als = implicit.als.AlternatingLeastSquares(32, regularization=1, alpha=10, iterations=10, random_state=0)
    als.fit(clicks, show_progress=False)

unreleased, writer = np.flatnonzero(items[:, 3] < 0), None
for start in range(0, len(users), USERS_AT_A_TIME):
    ids = np.arange(start, min(start + USERS_AT_A_TIME, len(users)))
    recalled, _ = als.recommend(ids, clicks[ids], FROM_ALS, filter_items=unreleased)
    candidates = np.sort(np.hstack([recalled, np.tile(trending, (len(ids), 1))]), axis=1)
    user, item = np.repeat(ids, candidates.shape[1]), candidates.ravel()
    scores = booster.inplace_predict(np.column_stack([users[user], items[item], tastes[user, categories[item]]]))
    scores[np.asarray(clicks[user, item]).ravel() > 0] = -1
    scores = np.where(np.diff(candidates, prepend=-1) > 0, scores.reshape(candidates.shape), -1)
    best = np.argsort(-scores, axis=1)[:, :TOP_N]
    lists = {
        "user_id": np.repeat(ids, TOP_N),
        "item_id": np.take_along_axis(candidates, best, 1).ravel(),
        "rank": np.tile(np.arange(1, TOP_N + 1), len(ids)),
        "score": np.take_along_axis(scores, best, 1).ravel(),
    }
    writer = writer or pq.ParquetWriter("peer.parquet", pa.table(lists).schema)
    writer.write_table(pa.table(lists))
writer.close()
Path("result.json").write_text(json.dumps({"ne": float(ne), "trees": booster.num_boosted_rounds()}))
