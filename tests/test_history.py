"""What the workspace remembers when source files are rotated, corrected or overwritten."""

import gzip

import pytest

import nightrank
from tests.projects import reconfigure, stored_events, text_project
from tests.test_features import FIRST, features_of


def rows(*events):
    """Each is "<item>@<day> <hour>"."""
    lines = [f"u,{item},2024-03-{when}:00:00\n" for item, when in (event.split("@") for event in events)]
    return "user,item,time\n" + "".join(lines)


BEFORE = rows("a@01 10", "b@02 10", "c@02 20", "d@03 01")
CHANGES = {
    "deleted": ({"log.csv": None, "new.csv": rows("e@04 10")}, "abcde"),
    "all deleted": ({"log.csv": None}, "abcd"),
    "compressed": ({"log.csv": None, "log.csv.gz": gzip.compress(BEFORE.encode())}, "abcd"),
    "grown": ({"log.csv": BEFORE + "u,e,2024-03-04 10:00:00\n"}, "abcde"),
    "grown, then renamed": ({"log.csv": rows("f@05 10"), "old.csv": BEFORE + "u,e,2024-03-03 02:00:00\n"}, "abcdef"),
    "started afresh": ({"log.csv": rows("e@03 02")}, "abcde"),
    "rolling export": ({"log.csv": rows("c@02 20", "d@03 01", "e@04 10")}, "abcde"),
    "corrected": ({"log.csv": rows("x@01 11", "c@02 20", "d@03 01")}, "cdx"),
    "late file": ({"late.csv": rows("e@02 11")}, "abcde"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_every_event_is_kept_once(tmp_path, inputs_of, change):
    config = text_project(tmp_path, None, {"log/log.csv": BEFORE}, events={"path": "log"})
    inputs_of(config).accept()
    files, expected = CHANGES[change]
    for name in (name for name, content in files.items() if content is None):
        (tmp_path / "log" / name).unlink()
    text_project(tmp_path, None, {f"log/{name}": content for name, content in files.items()}, events={"path": "log"})
    for _ in range(2):
        inputs = inputs_of(config)
        assert "".join(item for (item,) in stored_events(inputs, "item")) == expected
        inputs.accept()


def test_a_file_that_never_passed_validation_leaves_no_trace_and_costs_no_history(tmp_path, inputs_of):
    config = text_project(tmp_path, None, {"log/log.csv": BEFORE}, events={"path": "log"})
    inputs_of(config).accept()
    (tmp_path / "log/log.csv").write_text(rows("bad@01 10"))
    assert stored_events(inputs_of(config), "item") == [("bad",)]
    (tmp_path / "log/log.csv").unlink()
    assert len(stored_events(inputs_of(config))) == 4


def test_history_is_neither_mixed_with_another_log_nor_lost_to_it(tmp_path, inputs_of):
    config = text_project(tmp_path, BEFORE, {"other.csv": rows("z@09 10")})
    inputs_of(config).accept()
    (tmp_path / "log.csv").unlink()
    inputs = inputs_of(reconfigure(config, events={"path": "other.csv"}))
    inputs.accept()
    assert stored_events(inputs, "item") == [("z",)]
    assert len(stored_events(inputs_of(reconfigure(config, events={"path": "log.csv"})))) == 4
    with pytest.raises(nightrank.ConfigError, match=r"log\.csv is gone"):
        inputs_of(reconfigure(config, timezone="Asia/Tokyo"))


def test_features_after_rotation_and_a_correction_equal_a_rebuild(tmp_path, inputs_of, history_of):
    files = {f"log/{day}.csv": rows(f"a@0{day} 10", f"b{day}@0{day} 11") for day in range(1, 5)}
    config = text_project(tmp_path / "nightly", None, files, events={"path": "log"}, recall={"refit_days": 1})
    inputs_of(config).accept()
    stale = features_of(history_of(config), FIRST + 4, ["u"], ["a"])
    files["log/2.csv"] = rows("c@02 10")
    (tmp_path / "nightly/log/2.csv").write_text(files["log/2.csv"])
    (tmp_path / "nightly/log/1.csv").unlink()
    updated = features_of(history_of(config), FIRST + 4, ["u"], ["a"])
    rebuilt = text_project(tmp_path / "rebuilt", None, files, events={"path": "log"}, recall={"refit_days": 1})
    assert updated.equals(features_of(history_of(rebuilt), FIRST + 4, ["u"], ["a"]))
    assert not updated.equals(stale)


def test_ignored_periods_and_users_are_left_out_and_counted(tmp_path, inputs_of):
    periods = [{"from": "2024-03-01", "to": "2024-03-01"}, {"from": "2024-03-02 09:00", "to": "2024-03-02 20:00"}]
    log = BEFORE + "bot's,e,2024-03-03 05:00:00\n"
    inputs = inputs_of(text_project(tmp_path, log, events={"ignore": {"periods": periods, "users": ["bot's"]}}))
    assert (stored_events(inputs, "item"), inputs.counts.ignored) == ([("c",), ("d",)], 3)


def test_a_table_that_is_overwritten_is_joined_as_each_night_recorded_it(tmp_path, inputs_of, history_of):
    config = text_project(tmp_path, rows("a@01 10", "b@01 10"), items={"path": "items.csv"})
    tables = {
        3: "item,price\na,10\nb,1\n",
        4: "item,price\na,10\nb,1\n",
        5: "item,price\na,15\n",
        7: "item,price,size\na,20,7\nb,2,8\n",
    }
    for night, table in tables.items():
        (tmp_path / "items.csv").write_text(table)
        inputs_of(config, f"2024-03-0{night}").accept()

    def column(history, name, item):
        return [features_of(history, FIRST + day - 1, ["u"], [item])[name].fillna(0)[0] for day in range(2, 8)]

    history = history_of(config, "2024-03-07")
    assert column(history, "item.price", "a") == [10, 10, 10, 15, 15, 20]
    assert column(history, "item.price", "b") == [1, 1, 1, 0, 0, 2]
    assert column(history, "item.size", "a") == [7] * 6
    backfilled = history_of(config, "2024-03-05")
    assert column(backfilled, "item.price", "a") == [10, 10, 10, 15, 15, 15]
    assert backfilled.catalogue.eligible(backfilled.day, None).tolist() == [True, False, False]
