import pytest

import nightrank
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
