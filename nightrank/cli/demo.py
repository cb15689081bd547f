"""`nightrank demo`: a first night on a simulated shop."""

import shlex
from pathlib import Path

import pyarrow.parquet as pq
import yaml

import nightrank
from nightrank.cli import display
from nightrank.cli.progress import bars
from nightrank.errors import ConfigError
from nightrank.simulator import Shop

_MARK = "# A simulated shop, written by `nightrank demo`.\n"
_USERS_SHOWN, _ITEMS_SHOWN = 3, 4


def run_demo(folder: Path) -> None:
    shop, config = Shop(), folder / "nightrank.yaml"
    if not (config.is_file() and config.read_bytes().startswith(_MARK.strip().encode())):
        if taken := [
            name
            for name in (config.name, "events", "users.parquet", "items.parquet", "rankings")
            if (folder / name).exists()
        ]:
            raise ConfigError(f"{folder} already holds {taken[0]}. Name a new folder for the demo.")
        config.write_text(_MARK + yaml.safe_dump(shop.write(folder), sort_keys=False), encoding="utf-8")

    with bars("the night"):
        result = nightrank.run(config)
    display.warnings(result.warnings)
    display.night(result)

    rows = pq.read_table(result.path, filters=[("user_id", "<", _USERS_SHOWN), ("rank", "<=", _ITEMS_SHOWN)])
    segments, titles = shop.user_table()["segment"], shop.item_table()["title"]
    print()
    display.table(
        ["user", "rank", "item", "score", "source"],
        [
            [
                f"{row['user_id']} ({segments[row['user_id']]})",
                str(row["rank"]),
                str(titles[row["item_id"]]),
                f"{row['score']:.3f}",
                row["source"],
            ]
            for row in rows.sort_by([("user_id", "ascending"), ("rank", "ascending")]).to_pylist()
        ],
    )
    option, first = f"-c {shlex.quote(str(config))}", rows.sort_by("rank").to_pylist()[0]
    print(f"\nOpen the report in a browser, or go on with:\n  nightrank show {first['user_id']} {option}")
    print(f"  nightrank explain {first['user_id']} {first['item_id']} {option}\n  nightrank ui {option}")
    print(f"Edit the config and run it again with: nightrank run {option}")
