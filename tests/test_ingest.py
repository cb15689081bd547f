import bz2
import csv
import gzip
import io
import json
import os
from datetime import date

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nightrank.days import day_date
from nightrank.errors import ConfigError, DataError
from tests.projects import cli, stored_events, text_project

CLEAN = "user,item,time,y\nzoë,a,2024-03-01 10:00:00,1\nbo,b,2024-03-02 11:30:00,0\n"
EXPECTED = [("bo", "b", "2024-03-02 11:30:00", "0"), ("zoë", "a", "2024-03-01 10:00:00", "1")]
ROWS = list(csv.DictReader(io.StringIO(CLEAN)))


def parquet(**columns):
    buffer = io.BytesIO()
    pq.write_table(pa.table(columns), buffer)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("log.csv", CLEAN),
        ("log.csv.gz", gzip.compress(CLEAN.encode())),
        ("log.csv.bz2", bz2.compress(CLEAN.encode())),
        ("log.tsv", CLEAN.replace(",", "\t")),
        ("log.dat", CLEAN.replace(",", "::")),
        ("semicolons.csv", CLEAN.replace(",", ";")),
        ("windows.csv", CLEAN.replace("\n", "\r\n").encode("utf-8-sig")),
        ("mixed-endings.csv", CLEAN.replace("\n", "\r\n", 2)),
        ("utf16.csv", CLEAN.encode("utf-16")),
        ("cp1252.csv", CLEAN.encode("cp1252")),
        ("title.csv", "Clicks,,,\n\n" + CLEAN + "\n,,,\n"),
        ("names.csv", CLEAN.replace("user,item", " User ,ITEM")),
        ("words.csv", CLEAN.replace(",1\n", ",Yes\n").replace(",0\n", ",FALSE\n")),
        ("log [1] it's *.csv", CLEAN),
        ("log.jsonl", "\n".join(map(json.dumps, ROWS))),
        ("log.parquet", parquet(**pd.DataFrame(ROWS).astype({"time": "datetime64[ns]", "y": float}))),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, inputs_of, name, content):
    inputs = inputs_of(text_project(tmp_path, None, {name: content}, events={"path": name, "label": "y"}))
    assert stored_events(inputs) == EXPECTED
    assert (day_date(inputs.day), inputs.counts.unreadable) == (date(2024, 3, 3), 0)


def test_a_file_with_no_header_and_a_label_expression(tmp_path, inputs_of):
    events = {"columns": ["user", "item", "rating", "time"], "label": "rating >= 8", "where": "item <> '07'"}
    log = "1::007::10::1709287200\n1::07::9::1709287200\n2::7::7.5::1709287200\n"
    inputs = inputs_of(text_project(tmp_path, log, events=events))
    assert stored_events(inputs, "item, label") == [("007", "1"), ("7", "0")]
    assert inputs.counts.filtered == 1


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("n = 0", "a"),
        ("n", "bc"),
        ("n > m", "c"),
        ("n IN (0, 10)", "ac"),
        ("kind LIKE '1%' AND n > 0", "c"),
        ("kind IS NULL", "b"),
    ],
)
def test_an_expression_reads_a_column_by_how_it_uses_it(tmp_path, inputs_of, where, kept):
    b, c = ("1", "true") if where == "n" else ("0.4", "10")
    log = f"user,item,time,n,m,kind\nu,a,2024-03-01,0,5,1\nu,b,2024-03-01,{b},9,\nu,c,2024-03-01,{c},9,1x\n"
    assert stored_events(inputs_of(text_project(tmp_path, log, events={"where": where})), "item") == [
        (item,) for item in kept
    ]


@pytest.mark.parametrize("where", ["1; DROP TABLE x", "n >", "(SELECT 1)", "nonsense(n)"])
def test_a_filter_must_be_one_expression(tmp_path, inputs_of, where):
    with pytest.raises(ConfigError, match=r"events\.where"):
        inputs_of(text_project(tmp_path, "user,item,time,n\nu,i,2024-03-01,1\n", events={"where": where}))


def test_every_way_of_writing_a_time_gives_the_same_day_in_any_host_zone(tmp_path, inputs_of):
    """Berlin's clocks went forward on 2024-03-31, so that day ends at 22:00 UTC."""
    last = [
        "2024-03-31T21:59:59Z",
        "2024-03-31 23:59:59",
        "2024-04-01T06:59:59+09:00",
        "1711922399",
        "1711922399000",
        "2024-03-31",
        "20240331",
    ]
    first = ["2024-03-31T22:00:00Z", "2024-04-01 00:00:00", "1711922400", "1711922400000000", "2024-04-01"]
    log = "user,item,time\n" + "".join(f"u,{time},{time}\n" for time in last + first)
    config = text_project(tmp_path, log, timezone="Europe/Berlin")
    done = cli(
        "validate", "-c", config, "--date", "2024-04-01", "--json", env=os.environ | {"TZ": "Pacific/Kiritimati"}
    )
    assert json.loads(done.stdout)["events"]["kept"] == len(last)
    assert stored_events(inputs_of(config, "2024-04-01"), "item") == sorted((time,) for time in last)


def test_an_ambiguous_date_is_not_guessed(tmp_path, inputs_of):
    log = "user,item,time\nu,i,01/02/24\n"
    with pytest.raises(DataError, match=r'line 2: the time "01/02/24".*time_format'):
        inputs_of(text_project(tmp_path, log))
    inputs = inputs_of(text_project(tmp_path, log, events={"time_format": "%d/%m/%y"}))
    assert stored_events(inputs)[0][2] == "2024-02-01 00:00:00"


def test_ids_keep_their_spelling(tmp_path, history_of):
    odd = ["007", "07", "7", "NA", "1e5", str(2**53), str(2**53 + 1), "12345678901234567890"]
    log = "user,item,time\n" + "1,7,2024-03-01\n" * 100_000 + "".join(f"1,{item},2024-03-01\n" for item in odd)
    assert history_of(text_project(tmp_path, log)).items.ids_as_given.to_pylist() == sorted(odd)


def test_an_integer_its_text_and_its_float_are_one_id(tmp_path, history_of):
    files = {
        "log/a.parquet": parquet(user=[2**53 + 1], item=[42], time=[date(2024, 3, 1)]),
        "log/b.parquet": parquet(user=[2**53, 5], item=[42.0, None], time=[date(2024, 3, 2)] * 2),
        "items.csv": "item,colour\n42,red\n",
    }
    history = history_of(text_project(tmp_path, None, files, events={"path": "log"}, items={"path": "items.csv"}))
    assert history.items.ids_as_given.to_pylist() == ["42"]
    assert history.users.ids_as_given.to_pylist() == [2**53 + 1, 2**53]


@given(
    st.lists(
        st.text(st.characters(categories=["L", "N", "P", "S"]) | st.just("\n"), min_size=1),
        min_size=1,
        max_size=5,
        unique=True,
    )
)
def test_any_text_survives_as_an_id(tmp_path_factory, inputs_of, ids):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [("user", "item", "time"), *(("u", f"<{each}>", "2024-03-01") for each in ids)]
    )
    inputs = inputs_of(text_project(tmp_path_factory.mktemp("ids"), text.getvalue()))
    assert stored_events(inputs, "item") == sorted((f"<{each}>",) for each in ids)


def test_every_row_is_kept_or_accounted_for_with_its_line(tmp_path, inputs_of):
    log = (
        'user,item,time,n\nu,"two\nlines",2024-03-01,1\n\nu,a,soon,1\nu,b\n,c,2024-03-01,1\nu,d,2024-03-01,0\n'
        "u,,2024-03-01,1\nu,e,2024-03-01,1,extra\nu,f,2024-03-01,many\nu,g,2024-03-01,1\nu,h,2024-03-01,1\n"
    )
    inputs = inputs_of(text_project(tmp_path, log, events={"where": "n > 0"}))
    assert vars(inputs.counts) == {
        "read": 10,
        "kept": 3,
        "filtered": 1,
        "no_user": 1,
        "unreadable": 5,
        "duplicate": 0,
        "ignored": 0,
        "orphan": 0,
    }
    set_aside = pd.read_parquet(inputs.stores[0].folder(inputs.stores[0].files[0]) / "set_aside.parquet")
    assert set_aside.line.tolist() == [5, 6, 9, 10, 11]
    assert set(set_aside.file) == {"log.csv"}
    for reason, word in zip(set_aside.reason, ["time", "Found: 2", "item", "Found: 5", "where"], strict=True):
        assert word in reason


def test_a_file_delivered_twice_counts_once_and_equal_rows_inside_it_are_kept(tmp_path, inputs_of):
    header, rows = "user,item,time,key\n", ["u,a,2024-03-01,1\n", "u,a,2024-03-01,1\n", "u,b,2024-03-01,2\n"]
    files = {
        "log/a.csv": header + "".join(rows),
        "log/copy.csv": header + "".join(rows),
        "log/reordered.csv.gz": gzip.compress((header + "".join(rows[::-1])).encode()),
        "log/lookalike.csv": header + "v,a,2024-03-01,3\nv,b,2024-03-01,4\nv,c,2024-03-01,\n",
    }
    counts = inputs_of(text_project(tmp_path, None, files, events={"path": "log"})).counts
    assert (counts.kept, counts.duplicate) == (6, 6)
    assert inputs_of(text_project(tmp_path, None, events={"path": "log", "id": "key"})).counts.kept == 5


def test_only_new_and_changed_files_are_read(tmp_path, inputs_of):
    files = {f"log/{day}.csv": f"user,item,time\nu,a,2024-03-0{day}\n" for day in (1, 2)}
    config = text_project(tmp_path, None, files, events={"path": "log/*.csv"})
    store = inputs_of(config).stores[0]
    [untouched] = store.folder(store.files[0]).rglob("*.parquet")
    written = untouched.stat().st_mtime_ns
    (tmp_path / "log/2.csv").write_text("time,item,user,extra\n2024-03-02,b,u,1\n")
    assert stored_events(inputs_of(config), "item") == [("a",), ("b",)]
    assert untouched.stat().st_mtime_ns == written


def test_hive_folders_give_columns(tmp_path, inputs_of):
    files = {f"log/time=2024-03-0{day}/part.parquet": parquet(user=[1], item=[2]) for day in (1, 2)}
    inputs = inputs_of(text_project(tmp_path, None, files | {"log/_SUCCESS": ""}, events={"path": "log"}))
    assert [row[2][:10] for row in stored_events(inputs)] == ["2024-03-01", "2024-03-02"]


def test_a_missing_column_is_named_with_the_nearest(tmp_path, inputs_of):
    with pytest.raises(DataError, match=r'events.time: column "time" is not in log.csv.*Did you mean "timestamp"'):
        inputs_of(text_project(tmp_path, "user,item,timestamp\nu,i,1\n"))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("log.parquet", parquet(user=[1], item=[2], time=[3])[:-20]),
        ("log.csv.gz", gzip.compress(CLEAN.encode() * 50_000)[:-200]),
    ],
    ids=["parquet", "gzip"],
)
def test_a_truncated_file_is_an_error(tmp_path, inputs_of, name, content):
    with pytest.raises(DataError, match=f"{name} cannot be read"):
        inputs_of(text_project(tmp_path, None, {name: content}, events={"path": name}))
