"""Where a library's limits or habits differ from what nightrank needs, against the real library."""

import shutil
import sys
from types import SimpleNamespace

import duckdb
import mlflow.cli
import numpy as np
import pytest
from click.testing import CliRunner

from nightrank.components.kernels.top_n import Allowed
from nightrank.components.recall.vector_search import ApproximateSearch, ExactSearch
from nightrank.components.validation.check import Check
from nightrank.components.validation.runner import run_checks
from nightrank.config import load_config
from nightrank.errors import ModelError
from nightrank.feature_store.sources import find_files
from nightrank.feature_store.workspace import create_workspace
from nightrank.registry.backend import create_store, tracking_uri
from nightrank.registry.store import Registry
from nightrank.registry.trials import trial_log
from tests.processes import free_port, listening, running, wait_for
from tests.projects import text_project


@pytest.fixture(scope="module")
def empty_project(tmp_path_factory):
    config = load_config(text_project(tmp_path_factory.mktemp("empty"), "", name="shop"))
    create_workspace(config)
    (config.workspace_path / "scratch").mkdir(exist_ok=True)
    create_store(config)
    return config.root


@pytest.fixture
def config(empty_project, tmp_path):
    """In a folder whose name an address must escape."""
    return load_config(shutil.copytree(empty_project, tmp_path / "é 50%20off #1") / "nightrank.yaml")


def register(registry):
    """The same files each time, in a new run."""

    def save(folder):
        folder.mkdir()
        (folder / "model.json").write_text("{}")

    run_id = registry.client.create_run(registry.experiment_id).info.run_id
    model = SimpleNamespace(save=save, requirement="nightrank")
    return run_id, registry.register(model, None, run_id, {"date": "2025-03-10", "model": "lr"}, "")


def test_artifacts_are_deleted_from_a_folder_with_a_percent_sign(config):
    registry = Registry.open(config)
    run_id, ref = register(registry)
    registry.client.log_text(run_id, "page", "report.html")
    folder = config.workspace_path / "artifacts" / run_id / "artifacts"
    assert sorted(path.name for path in folder.iterdir()) == ["model", "report.html"]
    registry.delete(ref)
    registry.delete_artifact(run_id, "report.html")
    assert list(folder.iterdir()) == registry.versions() == []


def test_a_version_whose_run_mlflow_collected_counts_as_gone(config, monkeypatch):
    registry = Registry.open(config)
    run_id, gone = register(registry)
    registry.client.delete_run(run_id)
    assert register(registry)[1] == gone

    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_uri(config))
    collected = CliRunner().invoke(mlflow.cli.gc, ["--backend-store-uri", tracking_uri(config)])
    assert collected.exit_code == 0, collected.output
    with pytest.raises(ModelError, match="no longer in MLflow"):
        registry.load(gone)
    _, again = register(registry)
    with registry.files_of(again) as folder:
        assert (folder / "model.json").exists()
    registry.delete(gone)
    assert registry.versions() == [again]


def test_any_model_name_and_any_figure_can_be_recorded(config):
    with trial_log(config, "tune") as record:
        for at, name in enumerate(["मॉडल", "मोडल", "my model.v2"]):
            record.note({name: "x" * 9000}, {f"{name} valid_ne": at, "failed": float("inf")})
    data = record.registry.client.get_run(record.run_id).data
    assert sorted(data.metrics.values()) == [0, 1, 2]
    assert data.metrics["my model.v2 valid_ne"] == 2
    assert list(data.params.values()) == ["x" * 5000] * 3


def test_an_expectation_on_distinct_values_with_its_own_meta_is_rendered(caplog):
    arguments = {"column": "device", "value_set": ["mobile"], "meta": {"owner": "growth"}}
    check = Check("devices", "visits", "expect_column_distinct_values_to_be_in_set", arguments, True, "fails:")
    with duckdb.connect() as db:
        db.execute("CREATE TABLE visits AS FROM (VALUES ('mobile'), ('tv')) AS visit(device)")
        [outcome] = run_checks(db, [check])
    assert outcome.finding
    assert outcome.samples == ["tv"]
    assert "Traceback" not in caplog.text


@pytest.mark.parametrize("items", [1, 3, 40])
def test_approximate_search_with_fewer_items_than_the_list_holds(items):
    rng = np.random.default_rng(0)
    parts, users = rng.normal(size=(items, 9)).astype(np.float32), rng.normal(size=(5, 8)).astype(np.float32)
    codes = np.arange(items, dtype=np.int32)
    allowed = Allowed(
        np.ones(items, bool), np.zeros(6, np.int64), np.empty(0, np.int32), np.full(items, -1, np.int32), 0
    )
    found = ApproximateSearch(parts, codes, users, seed=0).top(users, allowed, 50)
    np.testing.assert_array_equal(found.items, ExactSearch(parts, codes, users).top(users, allowed, 50).items)


def test_a_bucket_and_a_disk_give_the_same_files(tmp_path, monkeypatch):
    s3fs = pytest.importorskip("s3fs")
    data = ["a.csv", "b #1?.csv", "c::d.csv", "hour=10%3A00/e.csv"]
    names = [f"log/{name}" for name in (*data, ".staging/f.csv", "_temporary/0/g.csv", "_SUCCESS")] + ["old[1]/h.csv"]
    config, port = load_config(text_project(tmp_path / "shop", None, dict.fromkeys(names, "1"))), free_port()
    expected = {
        "log": [f"log/{name}" for name in data],
        "log/**/*.csv": [f"log/{name}" for name in data],
        "log/.staging": ["log/.staging/f.csv"],
        "log/_temporary/*/*.csv": ["log/_temporary/0/g.csv"],
        "old[1]": ["old[1]/h.csv"],
    }
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "key")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
    with running([sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port], tmp_path / "log"):
        wait_for(lambda: listening(port), "the object store")
        s3fs.S3FileSystem.clear_instance_cache()  # A cached one keeps the endpoint that it first saw.
        store = s3fs.S3FileSystem()
        store.mkdir("shop")
        for name in names:
            store.pipe_file(f"shop/{name}", b"1")
        for place in (config.root, "s3://shop"):
            for pattern, files in expected.items():
                found = find_files(config, f"{place}/{pattern}", "events.path")
                assert list(map(str, found)) == [f"{place}/{name}" for name in files]
    s3fs.S3FileSystem.clear_instance_cache()
