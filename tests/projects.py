"""Small projects on disk."""

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import yaml

from nightrank.simulator import Shop

SMALL_SHOP = Shop(users=300, items=120, days=9, impressions_a_day=3000, base_logit=-1.8)
QUICK_MODELS = ["lr", {"type": "gbdt", "max_trees": 20}]
DATA = Path(os.environ.get("NIGHTRANK_DATA", Path(__file__).parents[2] / "shared" / "data"))


def merged(base, changes):
    """A value of None removes the setting."""
    result = dict(base)
    for key, value in changes.items():
        result[key] = merged(base.get(key, {}), value) if isinstance(value, dict) else value
    return {key: value for key, value in result.items() if value is not None}


def write_config(folder, settings):
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "nightrank.yaml"
    path.write_text(yaml.safe_dump(settings))
    return path


def reconfigure(config, **changes):
    return write_config(config.parent, merged(yaml.safe_load(config.read_text()), changes))


def text_project(folder, log, files=None, **settings):
    """`log` is the text or the bytes of log.csv, with the columns user, item and time."""
    config = write_config(
        folder, merged({"events": {"path": "log.csv", "user": "user", "item": "item", "time": "time"}}, settings)
    )
    for name, content in {"log.csv": log, **(files or {})}.items():
        if content is not None:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return config


def shop_project(folder, shop=SMALL_SHOP, **settings):
    return write_config(folder, merged(shop.write(folder) | {"models": QUICK_MODELS}, settings))


def purchases_project(folder, shop=SMALL_SHOP, **settings):
    """The shop's clicks alone: a log with no label."""
    return reconfigure(shop_project(folder, shop, **settings), events={"where": "clicked = 1", "label": None})


def stored_events(inputs, columns="user, item, strftime(time AT TIME ZONE 'UTC', '%Y-%m-%d %H:%M:%S'), label"):
    return sorted(inputs.db.execute(f"SELECT {columns} FROM events").fetchall())


def lists_of(result):
    return pd.read_parquet(result.path).drop(columns="date", errors="ignore")


def cli(*arguments, cwd=None, env=None):
    command = [sys.executable, "-m", "nightrank", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=env, timeout=300, check=False)


def mlflow_of(config):
    from mlflow import MlflowClient

    uri = f"sqlite:///{config.parent / '.nightrank' / 'mlflow.db'}"
    return MlflowClient(uri, uri)


def champion_of(config):
    return mlflow_of(config).get_model_version_by_alias("shop", "champion")


def needs_data(name):
    return pytest.mark.skipif(not (DATA / name).exists(), reason=f"{name} is not in NIGHTRANK_DATA ({DATA})")
