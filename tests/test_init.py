"""`nightrank init`, from files to a config that runs."""

import json
from pathlib import Path

import jsonschema
import numpy as np
import pandas as pd
import pytest
import yaml
from typer.testing import CliRunner

import nightrank
from nightrank import ConfigError
from nightrank.cli.main import app
from nightrank.config import load_config
from nightrank.config.loading import SCHEMA_FILE
from tests.projects import DATA, SMALL_SHOP, cli, needs_data

ROWS = 2000


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def init(*arguments, config="nightrank.yaml"):
    """The config, once its schema and a night's checks have passed it."""
    CliRunner().invoke(app, ["init", *map(str, arguments), "-c", config], catch_exceptions=False)
    jsonschema.validate(yaml.safe_load(Path(config).read_text()), json.loads(SCHEMA_FILE.read_text()))
    assert nightrank.validate(config).events["unreadable"] == 0
    return load_config(config)


def left_out(reason):
    text = Path("nightrank.yaml").read_text().replace("\n  #   ", " ")
    return [
        name for line in text.splitlines() if f"Left out ({reason}" in line for name in line.split("): ")[1].split(", ")
    ]


def log(**more):
    rng = np.random.default_rng(0)
    times = pd.Timestamp("2024-03-01") + pd.to_timedelta(rng.integers(20 * 86400, size=ROWS), "s")
    columns = {
        "visitorId": rng.integers(200, size=ROWS),
        "Product Code": rng.integers(500, 800, ROWS),
        "seen_at": times,
    }
    return pd.DataFrame(columns).assign(**more)


def every(*values):
    return np.resize(values, ROWS)


def test_an_impression_log_with_tables():
    log(
        clicked=every("yes", "no", "no"),
        device=every("phone", "web"),
        slot=every(1, 2, 3, 4, 5),
        dwell_ms=every(1, 20, 300, 40, 5),
        z7=every(9.5, 0.1, 0.2),
        bucket=every("a", "b"),
        query=[f"what is number {n}" for n in range(ROWS)],
        day=lambda rows: rows.seen_at.dt.date,
    ).to_csv("log.csv", sep=";", index=False)
    items = pd.DataFrame({"sku": range(500, 800), "price": "4 €", "total_clicks": range(300)})
    items.assign(title=items.sku.map("The item called {}".format)).to_parquet("items.parquet")
    config = init("log.csv", "--items", "items.parquet", config="project/videos.yaml")
    Path("project/videos.yaml").rename("nightrank.yaml")

    events = config.events
    assert (events.path, events.user, events.item, events.time) == (
        "../log.csv",
        "visitorId",
        "Product Code",
        "seen_at",
    )
    assert (events.label, events.context, events.position) == ("clicked", ["device"], "slot")
    assert (config.items.id, config.items.types, config.ranking.exclude_seen) == (
        "sku",
        {"total_clicks": "ignore"},
        True,
    )
    assert left_out("look like outcomes") == ["dwell_ms", "z7", "total_clicks"]
    assert left_out("free text") == ["query", "title"]
    assert left_out("not surely") == ["bucket", "day"]
    assert "# price: number" in Path("nightrank.yaml").read_text()


def test_orders_with_returns_and_repeats():
    log(qty=every(1, 2, 3, -1)).assign(**{"Product Code": lambda rows: rows.visitorId % 9}).to_json(
        "log.jsonl", orient="records", lines=True, date_format="iso"
    )
    config = init("log.jsonl")
    assert (config.events.label, config.events.where, config.ranking.exclude_seen) == (None, "qty > 0", False)


@pytest.mark.parametrize(
    ("table", "question", "answer", "expected"),
    [
        (log(accountId=1), "--user COLUMN", ["--user", "VISITORID"], {"user": "visitorId"}),
        (log(shipped_at="2024-05-01 10:00"), "--time COLUMN", ["--time", "seen_at"], {"time": "seen_at"}),
        (
            log(liked=every(0, 1), saved=every(0, 1, 1)),
            r"--label \(it could be liked, saved",
            ["--label", "saved"],
            {"label": "saved"},
        ),
        (log(is_mobile=every(0, 1)), "--no-label", ["--no-label"], {"label": None}),
        (log(click=every(0, 1, 2)), "--label", ["--label", "click > 0"], {"label": "click > 0"}),
        (
            log(event=every("view", "cart", "purchase")),
            "cart, purchase, view",
            ["--label", "purchase"],
            {"kind": "event", "label": ["purchase"]},
        ),
        (
            log(seen_at=every("01/02/2024", "02/02/2024")),
            "--time-format",
            ["--time-format", "%d/%m/%Y"],
            {"time_format": "%d/%m/%Y"},
        ),
        (
            log(seen_at=every("01/02/24", "02/02/24")),
            "--time-format",
            ["--time-format", "%d/%m/%y"],
            {"time": "seen_at"},
        ),
        (log(seen_at=every(45352.5, 45353.5)), "--time-format", ["--time-format", "excel"], {"time": "seen_at"}),
    ],
    ids=["user", "time", "label", "flag", "counts", "kinds", "order", "year", "serial"],
)
def test_it_asks_for_what_it_cannot_tell(table, question, answer, expected):
    table.to_csv("log.csv", index=False)
    with pytest.raises(ConfigError, match=question):
        init("log.csv")
    assert not Path("nightrank.yaml").exists()
    assert init("log.csv", *answer).events.model_dump(include=set(expected)) == expected


def test_with_no_header_only_a_table_or_a_flag_tells_users_from_items():
    rows = log(stars=every(1, 3, 5)).assign(**{"Product Code": lambda t: t["Product Code"].map("p{}".format)})
    rows.iloc[:, ::-1].to_csv("log.tsv", sep="\t", header=False, index=False)
    Path("items.txt").write_text("".join(f"red,p{item}\n" for item in range(500, 800)))
    with pytest.raises(ConfigError, match=r"--user COLUMN --item COLUMN.*--columns"):
        init("log.tsv")
    named = ["column1", "time", "item", "user"]
    assert init("log.tsv", "--user", "4", "--item", "3", config="a.yaml").events.columns == named
    config = init("log.tsv", "--items", "items.txt", config="b.yaml")
    assert (config.events.columns, config.items.columns) == (named, ["column1", "item"])
    assert init("log.tsv", "--columns", "stars,time,item,user", "--label", "stars >= 4").labelled


def test_any_column_name_survives_in_the_config():
    names = ["no", "a: #b\n'c", "1e3", "is it, [true]?"]
    log(y=every(0, 1)).set_axis(names, axis=1).assign(**{"x\nseed: 5": every(1, 2, 3)}).to_parquet("log.parquet")
    config = init(
        "log.parquet",
        *(word for pair in zip(["--user", "--item", "--time", "--label"], names, strict=True) for word in pair),
    )
    assert [config.events.user, config.events.item, config.events.time, config.seed] == [*names[:3], 0]


def test_it_overwrites_nothing(tmp_path):
    log().to_csv("log.csv", index=False)
    Path("nightrank.yaml").write_text("mine")
    done = cli("init", "log.csv", cwd=tmp_path)
    assert (done.returncode, Path("nightrank.yaml").read_text()) == (2, "mine")


@pytest.mark.usefixtures("prefect_server")
def test_the_config_runs():
    SMALL_SHOP.write(Path())
    init("events", "--users", "users.parquet", "--items", "items.parquet")
    assert nightrank.run("nightrank.yaml").champion


@needs_data("kuairand")
def test_kuairand():
    folder = DATA / "kuairand"
    events = init(folder / "log.csv.gz", "--users", folder / "users.csv.gz", "--items", folder / "videos.csv.gz").events
    assert (events.time, events.label, events.context) == ("time_ms", "is_click", ["tab"])
    assert {"play_time_ms", "long_view", "is_like"} < set(left_out("look like outcomes"))


@needs_data("online_retail")
def test_online_retail():
    config = init(DATA / "online_retail/online_retail.csv.gz")
    assert (config.events.item, config.events.where, config.ranking.exclude_seen) == (
        "StockCode",
        "Quantity > 0",
        False,
    )


@needs_data("movietweetings")
def test_movietweetings():
    config = init(DATA / "movietweetings/ratings.dat", "--items", DATA / "movietweetings/movies.dat")
    assert (config.events.columns, config.ranking.exclude_seen) == (["user", "item", "column3", "time"], True)
    assert config.items.columns == ["item", "title", "column3"]
