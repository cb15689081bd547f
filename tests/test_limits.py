"""Input past a limit is refused under a memory cap, and users' text stays text."""

import gzip
import json
import os
import subprocess
import sys

import pandas as pd
import pytest

import nightrank
from nightrank.config.limits import MAX_CELL_VALUES, MAX_COLUMNS, MAX_CONFIG_BYTES, MAX_LINE_BYTES
from tests.projects import SMALL_SHOP, cli, lists_of, text_project, write_config

LOG = "user,item,time\nu,i,2024-03-01\n"
CAP = 1_500_000_000
CAPPED = f"""
import resource
resource.setrlimit(resource.RLIMIT_DATA, ({CAP}, {CAP}))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
from nightrank.cli.main import main
main()
"""


def capped(*arguments):
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-c", CAPPED, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=env, timeout=300, check=False)


def endless_line():
    """Unpacked, it is twice the cap."""
    return gzip.compress(LOG.encode()) + gzip.compress(b"x" * 10_000_000) * (2 * CAP // 10_000_000)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("log.csv.gz", endless_line, "line 3: the limit for a line is 2,000,000 bytes"),
        ("log.csv", lambda: "user,item,time," + ",".join(map(str, range(200_000))), "more than 10,000 columns"),
        ("log.jsonl", lambda: "\n".join(json.dumps({f"c{n}": 1}) for n in range(200_000)), "more than 10,000 columns"),
    ],
    ids=["line", "columns", "keys"],
)
def test_a_file_past_a_limit_is_refused(tmp_path, name, content, message):
    done = capped("validate", "-c", text_project(tmp_path, None, {name: content()}, events={"path": name}, threads=2))
    assert (done.returncode, done.stderr.count("\n")) == (1, 1), done.stderr
    assert message in done.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 20}]\n" for n in range(1, 12)), "aliases"),
        ("a0: &a0 {x: 1}\n" + "".join(f"a{n}: &a{n} {{<<: [{f'*a{n - 1},' * 20}]}}\n" for n in range(1, 9)), "aliases"),
        ("a: " + "[" * 100_000, "nested 20 deep"),
        ("a: &a [*a]", "nested 20 deep"),
        ("#" * MAX_CONFIG_BYTES + "\n", "1,000,000 bytes"),
    ],
    ids=["aliases", "merges", "nesting", "cycle", "size"],
)
def test_a_config_past_a_limit_is_refused(tmp_path, text, message):
    (tmp_path / "c.yaml").write_text(text)
    done = capped("validate", "-c", tmp_path / "c.yaml")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
    assert message in done.stderr


@pytest.mark.parametrize(
    ("where", "message"),
    [("(" * 5000 + "user" + ")" * 5000, "depth"), (" OR ".join(["user = 1"] * 5000), "500 times")],
    ids=["deep", "long"],
)
def test_an_expression_past_a_limit_is_refused(tmp_path, inputs_of, where, message):
    with pytest.raises(nightrank.ConfigError, match=message):
        inputs_of(text_project(tmp_path, LOG, events={"where": where}))


def test_input_at_the_limits_is_read(tmp_path, inputs_of):
    names = ",".join(f"c{n}" for n in range(MAX_COLUMNS - 3))
    row = "u,i,2024-03-01" + "," * (MAX_COLUMNS - 3)
    assert inputs_of(text_project(tmp_path, f"user,item,time,{names}\n{row:x<{MAX_LINE_BYTES - 1}}\n")).counts.kept == 1


@pytest.mark.parametrize("name", ["items.csv", "items.parquet"])
def test_too_many_values_in_a_cell(tmp_path, inputs_of, name):
    config = text_project(tmp_path, LOG, items={"path": name})

    def read(count):
        tags = list(map(str, range(count)))
        pd.DataFrame({"item": ["i"], "tags": ["|".join(tags)]}).to_csv(tmp_path / "items.csv", index=False)
        pd.DataFrame({"item": ["i"], "tags": [tags]}).to_parquet(tmp_path / "items.parquet")
        return inputs_of(config)

    read(MAX_CELL_VALUES)
    with pytest.raises(nightrank.DataError, match=r'"tags".*10,000 values'):
        read(MAX_CELL_VALUES + 1)


@pytest.mark.usefixtures("prefect_server")
def test_ids_column_names_and_paths_may_hold_anything(tmp_path):
    odd = 'it\'s "[a]" *?{b}$1%20;--é\n'
    folder, user, item, extra = tmp_path / odd, f"user {odd}.", f"item {odd}.", f"{odd}\\.x"
    log = SMALL_SHOP.log(0).to_pandas()
    log = pd.DataFrame({user: odd + log.user_id.astype(str), item: "'); --" + log.item_id.astype(str)}).assign(
        time=log.time, y=log.clicked, **{extra: odd + log.device}
    )
    events = {"path": f"{odd}/", "user": user, "item": item, "time": "time", "label": "y", "context": [extra]}
    config = write_config(folder, {"events": events, "items": {"path": f"{odd}.csv"}, "models": ["lr"]})
    (folder / odd).mkdir()
    log.to_csv(folder / odd / f"{odd}.csv", index=False)
    log[[item]].drop_duplicates().assign(**{extra: "1 kg", "rowid": 7}).to_csv(folder / f"{odd}.csv", index=False)

    result = nightrank.run(config)
    lists = lists_of(result)
    assert result.champion == "lr"
    assert set(lists.user_id) == set(log[user]) and set(lists.item_id) <= set(log[item])
    nightrank.predict(config, folder / odd / f"{odd}.csv", out=folder / f"{odd}.parquet")
    with (folder / f"{odd}.parquet").open("rb") as scored:
        assert pd.read_parquet(scored)[user].tolist() == log[user].tolist()


def test_no_terminal_code_in_a_file_reaches_the_terminal(tmp_path):
    (tmp_path / "t.csv").write_text("label,\x1b[2Ja,\x1b[2Jb\n1,x,\n0,y,\n")
    (tmp_path / "log.csv").write_text("user,item,time,\x1b[2Jnote\nu,i,2024-03-01,a\nu,j,2024-03-01,b\n")
    for arguments in (["compare", "t.csv", "--models", "lr"], ["init", "t.csv"], ["init", "log.csv"]):
        done = cli(*arguments, cwd=tmp_path)
        assert "\x1b" not in done.stdout + done.stderr and "\\x1b" in done.stdout + done.stderr


def test_a_column_may_have_a_name_that_the_queries_use_too(tmp_path, history_of):
    names = ["code", "day", "id", "key", "place", "rowid", "rows", "tag", "time", "unit", "value"]
    files = {f"{side}.csv": f"{side},{','.join(names)}\n{side[0]}{',2 kg' * len(names)}\n" for side in ("user", "item")}
    config = text_project(tmp_path, LOG, files, users={"path": "user.csv"}, items={"path": "item.csv"})
    assert nightrank.validate(config).warnings == []
    assert [each.name for each in history_of(config).users.attributes] == names
