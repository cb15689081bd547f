"""Files as people save them: each reads like the clean one, or the error names the setting that settles it."""

import csv
import gzip
import io
from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nightrank.config import load_config
from nightrank.config.loading import default_config
from nightrank.days import day_date
from nightrank.errors import DataError
from nightrank.feature_store.flat_table import read_tables
from nightrank.feature_store.forgotten import read_ids
from nightrank.feature_store.libsvm import read_libsvm
from nightrank.feature_store.requests import read_requests
from nightrank.flows.tables import TableFiles, load_tables
from tests.projects import stored_events, text_project

LOG = "user,item,time\nu,a,2024-03-01\n"


def log_at(*times):
    return "user,item,time\n" + "".join(f'u,i,"{time}"\n' for time in times)


def times_of(inputs):
    return [time[:16] for _, _, time, _ in stored_events(inputs)]


@pytest.fixture
def items_of(tmp_path, history_of):
    def read(text, **items):
        config = text_project(tmp_path, LOG, {"items.csv": text}, items={"path": "items.csv", **items})
        found = history_of(config).items
        return {"item": found.ids.to_pylist()} | {a.name: found.versions[a.name].to_pylist() for a in found.attributes}

    return read


def table_of(delimiter, **columns):
    text = io.StringIO()
    rows = zip("abcdefgh", *columns.values(), strict=False)
    csv.writer(text, delimiter=delimiter).writerows([("item", *columns), *rows])
    return text.getvalue()


TIME_FORMS = ["%Y-%m-%dT%H:%M", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M:%S %p", "%d-%m-%Y, %H:%M", "%d.%m.%Y %H:%M"]
WORDS = st.text("abzé€ ,;|'\"", max_size=6).map("<{}>".format)


@given(
    st.lists(st.tuples(WORDS, WORDS, st.datetimes(datetime(2001, 1, 1), datetime(2025, 1, 1)), st.booleans())),
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.sampled_from(TIME_FORMS),
    st.sampled_from([("0", "1"), ("no", "Yes"), ("FALSE", "true")]),
    st.permutations(range(4)),
    st.sampled_from([[], [["Clicks", "", "", ""], []]]),
    st.booleans(),
)
def test_any_mix_of_ways_to_save_a_log_gives_its_rows(
    tmp_path_factory, inputs_of, rows, delimiter, encoding, ending, form, labels, order, title, packed
):
    rows = [(u, i, t.replace(second=0), y) for u, i, t, y in rows] + [("u", "i", datetime(2024, 3, 31), True)]
    written = [[" User", "ITEM", "time", "y"], *([u, i, t.strftime(form), labels[y]] for u, i, t, y in rows)]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=ending)
    writer.writerows([*title, *([row[at] for at in order] for row in written)])
    name, content = "log.csv" + ".gz" * packed, text.getvalue().encode(encoding)
    files = {name: gzip.compress(content) if packed else content}
    inputs = inputs_of(text_project(tmp_path_factory.mktemp("log"), None, files, events={"path": name, "label": "y"}))
    assert stored_events(inputs) == sorted((u, i, f"{t:%Y-%m-%d %H:%M}:00", str(int(y))) for u, i, t, y in rows)


@settings(max_examples=15)
@given(
    st.lists(st.integers(-(10**7), 10**7), max_size=7),
    st.sampled_from([(",", "", "."), (",", ",", "."), (";", "", ","), (";", ".", ","), ("\t", "\xa0", ",")]),
    st.sampled_from(["{}", "${}", "{} €", "{} kg", "{}%"]),
)
def test_any_spelling_of_a_number_gives_its_value(items_of, cents, marks, unit):
    (delimiter, group, point), values = marks, [1234.05, *(each / 100 for each in cents)]
    written = [unit.format(f"{each:,.2f}".translate({ord(","): group, ord("."): point})) for each in values]
    assert items_of(table_of(delimiter, price=written))["price"] == pytest.approx(values, rel=1e-6)


@settings(max_examples=15)
@given(st.lists(st.tuples(st.booleans(), st.sets(st.integers(0, 30), min_size=1)), min_size=1), st.booleans())
def test_libsvm_rows_keep_their_labels_and_features(tmp_path_factory, inputs_of, rows, wide):
    folder = tmp_path_factory.mktemp("libsvm")
    text = "".join(f"{int(y)} {' '.join(f'{n}:1' for n in sorted(features))}\r\n" for y, features in rows)
    inputs = inputs_of(text_project(folder, LOG, {"t.svm": text.encode("utf-16" if wide else "utf-8-sig")}))
    [table] = read_tables(inputs.db, inputs.config, [folder / "t.svm"], None, {})
    cells = zip(*(column.to_pylist() for column in table.features.columns.values()), strict=True)
    found = [
        {int(v) for cell in row for v in ([cell] if isinstance(cell, str) else [t["value"] for t in cell])}
        for row in cells
    ]
    assert list(zip(table.labels.tolist(), found, strict=True)) == rows


def test_comments_blanks_and_query_ids_change_no_libsvm_row(tmp_path):
    (tmp_path / "clean").write_text("1 3:1 7:2\n0 4:1\n1\n0 3:1 7:5\n")
    (tmp_path / "untidy").write_text('# 9 "é" 9:1\n\n 1 qid:4  3:1\t7:2 \n0 4:1#0 5:1\n \n1 #\n0 qid:x 3:1 7:5')
    (clean, labels), (untidy, same) = read_libsvm([tmp_path / "clean", tmp_path / "untidy"], tmp_path)
    assert labels.tolist() == same.tolist() == [1, 0, 1, 0]
    assert clean.columns.keys() == untidy.columns.keys()
    for name, column in clean.columns.items():
        assert column.tolist() == untidy.columns[name].tolist()


@pytest.mark.parametrize(
    ("text", "message"),
    [("# nothing\n", "test has no rows"), ("", "test has no rows"), ("1 3:1\n\n0 3:1 4\n", 'test, row 2: "4" is not')],
)
def test_a_fault_in_a_second_libsvm_file_is_placed_there(tmp_path, text, message):
    (tmp_path / "train").write_text("1 3:1\n0 4:1")
    (tmp_path / "test").write_text(text)
    with pytest.raises(DataError, match=message):
        read_libsvm([tmp_path / "train", tmp_path / "test"], tmp_path)


def test_a_file_that_cannot_tell_day_from_month_follows_the_others_even_when_they_are_gone(tmp_path, inputs_of):
    config = text_project(tmp_path, None, {"log/1.csv": log_at("01/02/2024")}, events={"path": "log"})
    with pytest.raises(DataError, match=r'1\.csv: no date, such as "01/02/2024", tells.*time_format'):
        inputs_of(config)
    (tmp_path / "log/2.csv").write_text(log_at("02/13/2024"))
    assert times_of(inputs_of(config)) == ["2024-01-02 00:00", "2024-02-13 00:00"]

    (tmp_path / "log/2.csv").write_text(log_at("13/02/2024"))
    inputs = inputs_of(config)
    assert times_of(inputs) == ["2024-02-01 00:00", "2024-02-13 00:00"]
    inputs.accept()
    (tmp_path / "log/2.csv").unlink()
    (tmp_path / "log/3.csv").write_text(log_at("1/3/2024 9:05"))
    assert times_of(inputs_of(config))[-1] == "2024-03-01 09:05"

    (tmp_path / "log/4.csv").write_text(log_at("03/14/2024"))
    with pytest.raises(DataError, match=r"day first, and log/4\.csv the month"):
        inputs_of(config)


def test_dates_in_two_orders_or_two_forms_are_not_read(tmp_path, inputs_of):
    with pytest.raises(DataError, match='"13/01/2024" has the day first, and "01/14/2024" the month'):
        inputs_of(text_project(tmp_path, log_at("13/01/2024", "01/14/2024")))
    assert inputs_of(text_project(tmp_path, log_at("2024-12-01", "13/01/2024"))).counts.unreadable == 1


def test_spreadsheet_serial_numbers_are_times_only_when_the_config_says_so(tmp_path, inputs_of, items_of):
    with pytest.raises(DataError, match="time_format: excel"):
        inputs_of(text_project(tmp_path, log_at("45352.75")))
    config = text_project(tmp_path, None, events={"time_format": "excel"}, timezone="Asia/Tokyo")
    assert times_of(inputs_of(config)) == ["2024-03-01 09:00"]
    with pytest.raises(DataError, match="excel"):
        items_of("item,added\na,45352\n", types={"added": "date"})
    [day] = items_of("item,added\na,45352\n", types={"added": "date"}, time_format="excel")["added"]
    assert str(day_date(day)) == "2024-03-01"


def test_a_side_tables_own_dates_settle_their_order(items_of):
    found = items_of("item,added,since\na,01/02/2024,1/2/2024\nb,13/02/2024,1/13/2024\n", time="since")
    assert [str(day_date(day)) for day in found["added"]] == ["2024-02-01", "2024-02-13"]


def test_flat_tables_are_read_in_one_date_order_and_with_decimal_commas(tmp_path):
    (tmp_path / "a.csv").write_text("Export\n\nlabel;day;price\n1;01/02/2024;1,5\n0;02/02/2024;2\n")
    (tmp_path / "b.csv").write_text("label;day;price\n1;13/02/2024;1.000\n0;02/02/2024;2\n")
    tables = load_tables(default_config(), TableFiles(tmp_path / "a.csv", tmp_path / "b.csv"))
    assert str(day_date(tables.train.features.columns["day"][0])) == "2024-02-01"
    assert [each.features.columns["price"][0] for each in (tables.train, tables.valid)] == [1.5, 1000]


@pytest.mark.parametrize(
    ("delimiter", "written", "more", "expected"),
    [
        (",", ["(12.50)", "3.25-", "\u22124", "\uff15"], {}, [-12.5, -3.25, -4, 5]),
        (",", ["5 kg", "500 g"], {}, ["5 kg", "500 g"]),
        (",", ["2D", "3D"], {}, ["2D", "3D"]),
        (",", ["5 kg", "7 kg"], {"where": "x = '5 kg'"}, ["5 kg", "7 kg"]),
        (",", ["1,2", "2,1", "1,2,3", "1", "2,3"], {}, [["1", "2"], ["1", "2"], ["1", "2", "3"], ["1"], ["2", "3"]]),
        ("\t", ["4,5", "3"], {"types": {"x": "number"}}, [4.5, 3]),
        (";", ["1.500", "2,5"], {}, [1500, 2.5]),
        (";", ["1.500", "2.5"], {}, [1.5, 2.5]),
        (";", ["1.500", "2"], {"decimal": ","}, [1500, 2]),
        (";", ["1.500", "2"], {"decimal": "."}, [1.5, 2]),
    ],
)
def test_what_a_column_of_numerals_means(items_of, delimiter, written, more, expected):
    assert items_of(table_of(delimiter, x=written), **more)["x"] == expected


def test_a_point_that_may_group_thousands_is_not_guessed(tmp_path, inputs_of, items_of):
    with pytest.raises(DataError, match=r'"1\.500".*decimal'):
        items_of("item;x\na;1.500\nb;2\n")
    log, events = "user;item;time;n\nu;a;2024-03-01;1.500\nu;b;2024-03-01;2,5\n", {"where": "n > 2"}
    with pytest.raises(DataError, match=r'"1\.500".*decimal'):
        inputs_of(text_project(tmp_path, log, events=events))
    assert inputs_of(text_project(tmp_path, log, events=events | {"decimal": ","})).counts.kept == 2


@pytest.mark.parametrize(
    "text",
    [
        "item,kind,price\na,x,1.5\nb,y,2\nTotal,,3.5\n",
        "item,kind,price\na,x,1.5\nb,y,2\n,,\nGrand total:,,\n",
        "kind,item,price\nx,a,1.5\ny,b,2\nTOTAL,2,3.5\n",
        "item,kind,price\n,-,EUR\na,x,1.5\nb,y,2\n",
        "item,kind,price\na,x,1.5\n\ufeffitem,kind,price\nb,y,2\n",
    ],
    ids=["total", "bare total", "total with a count", "units", "two files joined"],
)
def test_rows_that_are_no_data_become_no_item(items_of, text):
    assert items_of(text) == {"item": ["a", "b"], "kind": ["x", "y"], "price": [1.5, 2]}


def test_an_item_may_be_called_total(items_of):
    assert items_of("item,kind,price\na,x,1.5\nb,y,2\nTotal,yogurt,4\n")["item"] == ["a", "Total", "b"]


def test_the_file_to_score_is_read_like_the_log(tmp_path, inputs_of):
    text = "Asked for\r\nItem;USER\r\ncafé;007\r\n;\r\nb;7\r\n".encode("cp1252")
    inputs = inputs_of(text_project(tmp_path, LOG, {"rows.csv": text}))
    requests = read_requests(inputs.db, load_config(inputs.config), tmp_path / "rows.csv")
    assert (requests.users.to_pylist(), requests.items.to_pylist()) == (["007", "7"], ["café", "b"])


@pytest.mark.parametrize("late", ["zoë,a,2024-03-02\n".encode("cp1252"), "zoë,a,2024-03-02\r\n".encode()])
def test_an_encoding_or_a_line_end_that_shows_late_in_the_file(tmp_path, inputs_of, late):
    inputs = inputs_of(text_project(tmp_path, LOG.encode() + b"u,a,2024-03-01\n" * 250_000 + late))
    assert inputs.db.execute("SELECT max(user), count(*) FROM events").fetchall() == [("zoë", 250_002)]


@pytest.mark.parametrize(("encoding", "ending"), [("utf-16", "\n"), ("utf-8", "\r")])
def test_a_long_file_with_hardly_any_ascii(tmp_path, inputs_of, encoding, ending):
    log = f"user,item,time{ending}" + f"{'漢' * 300},a,20240301{ending}" * 5000
    inputs = inputs_of(text_project(tmp_path, log.encode(encoding)))
    assert inputs.db.execute("SELECT user, count(*) FROM events GROUP BY user").fetchall() == [("漢" * 300, 5000)]


def test_a_header_may_hold_a_line_break(tmp_path, inputs_of):
    inputs = inputs_of(
        text_project(tmp_path, '"User\nID",item,time\nu,a,2024-03-01\nu,b,soon\n', events={"user": "user id"})
    )
    assert (inputs.counts.kept, inputs.counts.unreadable) == (1, 1)
    assert "line 4" in inputs.stores[0].first_fault


@pytest.mark.parametrize("rows", [10, 500_000])
def test_an_open_quote_does_not_swallow_the_rest_of_the_file(tmp_path, inputs_of, rows):
    with pytest.raises(DataError, match="line 3: a quote is not closed"):
        inputs_of(text_project(tmp_path, LOG + 'u,"b,2024-03-01\n' + "u,c,2024-03-01\n" * rows))


def test_the_users_to_forget_are_read_whole_or_refused(tmp_path):
    path = tmp_path / "ids.txt"
    path.write_bytes('zoë\r\n"Lee, Ann"\r\n007;\r\n\r\nauth|1\r\n'.encode("utf-16"))
    assert read_ids(path) == {"zoë", "Lee, Ann", "007", "auth|1"}
    path.write_text("user,reason\nzoë,asked\n")
    with pytest.raises(DataError, match="is a table"):
        read_ids(path)
