"""RMSE on MovieLens 100K over five folds, from the user, the item and their attributes.

The data may not be redistributed. FOLDER holds ml-100k.inter, .user and .item, as in RecBole's wheel.

    python -m benchmarks.movielens FOLDER [MODEL ...]
"""

import sys
from pathlib import Path

import pandas as pd
from sklearn.model_selection import KFold, cross_val_score

import nightrank


def main(folder: Path, names: list[str]) -> None:
    ratings, users, items = (
        pd.read_csv(folder / f"ml-100k.{part}", sep="\t").rename(columns=lambda name: name.partition(":")[0])
        for part in ("inter", "user", "item")
    )
    items["class"] = items["class"].str.split()
    rows = ratings.merge(users, how="left").merge(items, how="left").drop(columns=["timestamp", "movie_title"])
    stars, folds = rows.pop("rating"), KFold(5, shuffle=True, random_state=0)
    for name in names:
        scores = -cross_val_score(
            nightrank.Regressor(name), rows, stars, cv=folds, scoring="neg_root_mean_squared_error"
        )
        print(f"{name}: RMSE {scores.mean():.4f}, folds {scores.min():.4f} to {scores.max():.4f}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or ["fm", "wide_deep"])
