import pytest

import nightrank
from nightrank.components.validation.suite import validate
from nightrank.days import day_date
from tests.projects import text_project


def log_of(*days, label=str):
    """Each day is (rows, positives)."""
    lines = [
        f"u{row},i{row % 7},2024-03-{day:02},{label(int(row < positives))},{row}\n"
        for day, (rows, positives) in enumerate(days, 1)
        for row in range(rows)
    ]
    return "user,item,time,y,price\n" + "".join(lines)


STEADY = [(400, 80)] * 5


def check(folder, log, files=None, **settings):
    return nightrank.validate(text_project(folder, log, files, events={"label": "y"}, **settings))


@pytest.mark.parametrize("label", [str, lambda y: 2 * y - 1])
def test_sound_data_passes_with_no_warning(tmp_path, label):
    result = check(tmp_path, log_of(*STEADY, label=label))
    assert (result.warnings, result.events["kept"]) == ([], 2000)


@pytest.mark.parametrize(
    ("log", "message"),
    [
        (log_of(*STEADY) + "u,i,2024-03-02,maybe,1\n", r'label_values.*1 of 2,001 rows, such as "maybe"'),
        (log_of(*STEADY) + "u,i,2024-03-02,-1,1\n", r'label_values.*"-1"'),
        (log_of(*STEADY, (400, 2)), r"label_collapse.*2024-03-06 is 0.50%, against 20.00%.*stalled"),
        (log_of(*STEADY, *[(400, 0)] * 20), r"label_collapse.*against 20.00%"),
        (log_of((400, 0)), "both_labels: no row is positive"),
        (log_of(*STEADY) + "u,i,never,1,1\n" * 30, r"unreadable_rows: 30 of 2,030 rows \(1.5%\) in log.csv.*line 2002"),
    ],
    ids=["label", "three labels", "collapse", "long collapse", "no positive", "unreadable"],
)
def test_what_stops_a_night(tmp_path, log, message):
    with pytest.raises(nightrank.DataError, match=message):
        check(tmp_path, log)


@pytest.mark.parametrize(
    ("log", "warning"),
    [
        (log_of(*STEADY, (8, 0)), "volume: 2024-03-06 has 8 rows, against 400"),
        (log_of(*STEADY, (4000, 800)), "volume"),
        (log_of(*STEADY, (400, 160)), "label_drift"),
        (log_of(*STEADY) + ",i,2024-03-02,1,1\n" * 900, "rows_without_user: 900"),
        (log_of(*STEADY) + "Total: 2000\n", "rows_set_aside: 1 rows cannot be read. log.csv, line 2002"),
    ],
    ids=["thin", "jump", "drift", "no user", "footer"],
)
def test_what_only_warns(tmp_path, log, warning):
    assert warning in "".join(check(tmp_path, log).warnings)


def test_a_collapsed_day_stays_out_of_later_training(tmp_path, inputs_of, history_of):
    config = text_project(tmp_path, log_of(*STEADY, (400, 1), (400, 80)), events={"label": "y"})
    collapsed = validate(inputs_of(config)).collapsed_days
    assert [str(day_date(day)) for day in collapsed] == ["2024-03-06"]
    history = history_of(config, None, collapsed)
    assert collapsed[0] not in history.impressions.days
    assert history.timeline.shown[history.timeline.days == collapsed[0]].sum() == 1


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ("item,kind\ni1,a\ni1,b\ni2,c\n", r'items_unique.*2 of 3 rows, such as "i1"'),
        ("item,kind\ni1,a\n,b\n", "items_ids"),
        ("item,kind\nI-1,a\n", r'items_match: 0% .*"i0" is not'),
        ("item,kind\ni1,a,b\n", "items.csv, line 2"),
    ],
)
def test_faulty_side_tables(tmp_path, items, message):
    with pytest.raises(nightrank.DataError, match=message):
        check(tmp_path, log_of(*STEADY), {"items.csv": items}, items={"path": "items.csv"})


def test_users_own_expectations(tmp_path):
    prices = {"type": "expect_column_values_to_be_between", "column": "price", "min_value": 0, "max_value": 398}
    kinds = {"type": "expect_column_values_to_be_in_set", "table": "items", "column": "Kind", "value_set": ["a"]}

    def run(*expectations):
        files = {"items.csv": "item,Kind\n" + "".join(f"i{item},{'ab'[item == 3]}\n" for item in range(7))}
        return check(
            tmp_path,
            log_of(*STEADY),
            files,
            items={"path": "items.csv"},
            validation={"expectations": list(expectations)},
        )

    with pytest.raises(nightrank.DataError, match=r'"price" in events fails: 5 of 2,000 rows, such as "399'):
        run(prices)
    [warning] = run(prices | {"max_value": 399}, kinds | {"on_failure": "warn"}).warnings
    assert '"Kind" in items fails: 1 of 7 rows, such as "b"' in warning
    with pytest.raises(nightrank.DataError, match="could not run"):
        run(prices | {"column": "user"})
    with pytest.raises(nightrank.ConfigError, match="no expectation"):
        run({"type": "expect_miracles"})
