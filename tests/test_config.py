import json
import re
from pathlib import Path

import jsonschema
import pytest
import yaml

import nightrank
from nightrank.config import load_config
from nightrank.config.loading import SCHEMA_FILE
from tests.projects import cli, text_project

LOG = "user,item,time\nu,i,2024-03-01\n"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rankings": {}}, 'rankings: no such setting. Did you mean "ranking"'),
        ({"ranking": {"topn": 3}}, 'ranking.topn: no such setting. Did you mean "top_n"'),
        ({"ranking": {"top_n": 0}}, "ranking.top_n: Input should be greater"),
        ({"events": {"user": None}}, "events.user: this setting is required"),
        ({"timezone": "Europe/Berlim"}, 'Did you mean "Europe/Berlin"'),
        ({"models": ["gbtd"]}, 'Did you mean "gbdt"'),
        ({"models": [{"type": "fm", "dims": 3}]}, 'models.fm.dims: no such setting. Did you mean "dim"'),
        ({"models": ["fm", "fm"]}, "two models are named"),
        ({"models": ["fm", "blend"]}, "two other models"),
        ({"recall": {"channels": ["trendng"]}}, 'Did you mean "trending"'),
        ({"events": {"label": "y", "context": ["y"]}}, "already the user, item, time or label"),
        ({"items": {"available_from": "start"}}, "path is needed"),
    ],
)
def test_a_mistake_is_named(tmp_path, settings, message):
    with pytest.raises(nightrank.ConfigError, match=message):
        nightrank.validate(text_project(tmp_path, LOG, **settings))


def test_a_key_given_twice_is_refused(tmp_path):
    config = text_project(tmp_path, LOG, seed=1)
    config.write_text(config.read_text() + "seed: 2\n")
    with pytest.raises(nightrank.ConfigError, match='"seed" is set twice'):
        nightrank.validate(config)


def test_exit_statuses_and_no_traceback(tmp_path):
    config = text_project(tmp_path, "user,item\nu,i\n")
    for status, arguments in [
        (2, ["run"]),
        (2, ["run", "-c", config, "--date", "soon"]),
        (1, ["-c", config, "validate"]),
    ]:
        done = cli(*arguments, cwd=tmp_path.parent)
        assert (done.returncode, done.stdout) == (status, "")
        assert done.stderr.startswith("error: ")


def test_a_workspace_of_a_newer_format_or_with_other_files_is_refused(tmp_path):
    config = text_project(tmp_path, LOG, {".nightrank/workspace.json": '{"format": 99}', "events/mine.csv": LOG})
    with pytest.raises(nightrank.NightrankError, match="Upgrade"):
        nightrank.validate(config)
    with pytest.raises(nightrank.ConfigError, match="folder of its own"):
        nightrank.validate(text_project(tmp_path, LOG, workspace="."))
    assert (tmp_path / "events/mine.csv").exists()


EVENTS = "events:\n  path: log.csv\n  user: user\n  item: item\n  time: time\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "ranking:\n  top_n: 3\n  horizon: 2",
            'line 8: ranking.horizon: no such setting. Did you mean "horizon_days"?',
        ),
        ("top_n: 3", 'line 6: top_n: no such setting. Did you mean "ranking.top_n"?'),
        (
            "ranking:\n  mode: catalog",
            "line 7: ranking.mode: Input should be 'recall' or 'catalogue'. Did you mean \"catalogue\"?",
        ),
        ("ranking:\n  top_n: 10001", "line 7: ranking.top_n: Input should be less than or equal to 10000"),
        ("ranking:\n  exclude_seen: 7", "line 7: ranking.exclude_seen: Input should be a valid boolean"),
        ("models:\n  - lr\n  - gbtd", 'line 8: models: there is no model "gbtd"'),
        (
            "models:\n  - lr\n  - type: fm\n    name: wide\n    dims: 3",
            'line 10: models.wide.dims: no such setting. Did you mean "dim"?',
        ),
        ("recall:\n  channels:\n    - fm\n    - trendng", 'line 9: recall.channels: there is no "trendng"'),
        (
            "sources:\n  - kind: cart\n    path: log.csv\n    were: x",
            'line 9: sources.0.were: no such setting. Did you mean "where"?',
        ),
        ("users:\n  id: user", "line 6: users.path: this setting is required"),
        ("items:\n  path: log.csv\n  types: {time: numbr}", "line 8: items.types.time: Input should be"),
        ("  encoding: klingon", 'line 6: events.encoding: "klingon" is not an encoding'),
        ("  where: n >", "line 6: events.where:"),
        ("  context: [usr]", 'line 6: events.context: column "usr" is not in log.csv'),
        ("experiment:\n  arm: gdbt", "line 7: experiment.arm: it must be one of"),
        ("validation:\n  rates_changed_on: 2024-13-45", 'line 7: "2024-13-45" cannot be read'),
        ("ranking: {top_n: 3", "line 6: expected ',' or '}'"),
    ],
)
def test_a_mistake_is_given_its_line_once(tmp_path, text, message):
    config = text_project(tmp_path, LOG)
    config.write_text(EVENTS + text)
    with pytest.raises(nightrank.NightrankError, match=f"^{re.escape(f'{config}, {message}')}") as caught:
        nightrank.validate(config)
    assert str(caught.value).count(config.name) == 1


def test_an_id_with_leading_zeros_is_no_octal_number_and_aliases_work(tmp_path):
    config = text_project(tmp_path, LOG)
    config.write_text(
        EVENTS + "  ignore: {users: [007, 010, 7]}\nusers: &both {path: t.csv}\nitems: {<<: *both, id: n}"
    )
    settings = load_config(config)
    assert (settings.events.ignore.users, settings.items.path) == (["007", "010", "7"], "t.csv")


def test_the_shipped_schema_is_that_of_the_settings():
    pytest.importorskip("torch")
    from nightrank.components.config_schema import config_schema

    assert cli("schema").stdout == config_schema(), "run: python -m nightrank.components.config_schema"


def test_the_schema_accepts_the_examples_and_finds_mistakes():
    checker = jsonschema.Draft202012Validator(json.loads(SCHEMA_FILE.read_text()))
    checker.check_schema(checker.schema)
    root = Path(__file__).parents[1]
    for path in root.glob("examples/*.yaml"):
        checker.validate(yaml.safe_load(path.read_text()))
    checker.validate(
        yaml.safe_load(
            EVENTS + "  context: tab\nmodels: [lr, {type: fm, name: wide, dim: 32}]\nranking: {blocked: b.csv}\n"
            "outcomes: {path: c.csv, key: id, time: ts, within: 1h}"
        )
    )
    for mistake in ("models: [gbtd]", "models: [{type: fm, dims: 3}]", "recall: {channels: [trendng]}", "top_n: 3"):
        assert not checker.is_valid(yaml.safe_load(EVENTS + mistake)), mistake
