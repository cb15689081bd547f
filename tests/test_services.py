"""Schedules, object storage, the cluster and the team stack, with real servers."""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import httpx
import pandas as pd
import pytest

import nightrank
from tests.browser import browser_page
from tests.processes import NIGHTRANK, free_port, listening, own_env, running, wait_for
from tests.projects import SMALL_SHOP, cli, lists_of, reconfigure, shop_project

pytestmark = pytest.mark.slow

ROOT, ZONE = Path(__file__).parents[1], "Pacific/Kiritimati"


def current_project(folder, **settings):
    today = datetime.now(ZoneInfo(ZONE)).date()
    return shop_project(folder, replace(SMALL_SHOP, start=today - timedelta(9)), timezone=ZONE, **settings), today


def wait_for_night(folder, date, log):
    wait_for(
        lambda: (folder / f"rankings/date={date}/lists.parquet").exists() or "Failed" in log.read_text(), date, 300
    )
    assert (folder / f"rankings/date={date}/lists.parquet").exists(), log.read_text()


def test_serve_ranks_a_late_run_for_its_scheduled_date_and_leaves_no_server_behind(tmp_path):
    (config, today), prefect, mlflow = (
        current_project(tmp_path, schedule={"cron": "0 3 1 1 *"}),
        free_port(),
        free_port(),
    )
    command = [*NIGHTRANK, "serve", "-c", config, "--prefect-port", prefect, "--mlflow-port", mlflow]
    with running(command, tmp_path / "log", env=own_env()) as process:
        wait_for(lambda: "Nights run" in (tmp_path / "log").read_text() or process.poll(), "the servers")
        api = httpx.Client(base_url=f"http://127.0.0.1:{prefect}/api", timeout=60)
        wait_for(lambda: api.get("deployments/name/backfill/shop").is_success, "the deployments")
        nightly = api.get("deployments/name/nightly/shop").json()
        assert nightly["schedules"][0]["schedule"] | {"day_or": 0} == {
            "cron": "0 3 1 1 *",
            "timezone": ZONE,
            "day_or": 0,
        }
        for port in (prefect, mlflow):
            assert "<html" in httpx.get(f"http://127.0.0.1:{port}/", follow_redirects=True, timeout=60).text

        def queue(deployment, **run):
            """A busy SQLite answers 503, which Prefect's own client also retries."""
            wait_for(lambda: api.post(f"deployments/{deployment['id']}/create_flow_run", json=run).is_success, "a run")

        # 03:00 there is 13:00 UTC on the day before.
        late = today - timedelta(1)
        state = {"type": "SCHEDULED", "state_details": {"scheduled_time": f"{late - timedelta(1)}T13:00:00Z"}}
        queue(nightly, state=state)
        wait_for_night(tmp_path, late, tmp_path / "log")
        backfill = api.get("deployments/name/backfill/shop").json()
        parameters = {"first": str(today), "last": str(today)}
        queue(backfill, parameters=parameters)
        wait_for_night(tmp_path, today, tmp_path / "log")
        process.kill()
        wait_for(lambda: not listening(prefect) and not listening(mlflow), "the servers to stop", 60)


@pytest.mark.usefixtures("prefect_server")
def test_the_links_that_ui_prints_open_the_candidates_and_mlflow_shows_the_report(tmp_path):
    config, log, port = shop_project(tmp_path), tmp_path / "log", free_port()
    result = nightrank.run(config)
    command = [*NIGHTRANK, "ui", "-c", config, "--mlflow-port", port]
    with browser_page(f"http://127.0.0.1:{port}/") as (page, _), running(command, log):
        wait_for(lambda: "Prefect:" in log.read_text(), "the servers")
        links = dict(re.findall(r"  (\w+): (http\S+)", log.read_text()))
        page.goto(links["candidates"])
        for text in (f"{result.date} gbdt", "champion", "calibration", str(result.candidates[0].ne)[:7]):
            page.get_by_role("treegrid").or_(page.get_by_role("grid")).get_by_text(text).first.wait_for()

        page.goto("about:blank")
        page.goto(links["nights"])
        page.get_by_role("link", name=str(result.date), exact=True).click()
        page.get_by_role("tab", name="Artifacts").click()
        page.get_by_text("report.html").first.click()
        report = page.frame_locator("iframe")
        report.get_by_role("link", name="Data Docs").click()
        report.get_by_text("Every expectation").click()
        assert "label_values" in report.locator("#data-docs").inner_text()
        assert result.reason in report.locator("#verdict").inner_text()


@pytest.mark.usefixtures("prefect_server")
def test_reports_on_a_tracking_server_are_erased_and_expire(tmp_path, monkeypatch):
    config, port, store = shop_project(tmp_path, models=["lr"]), free_port(), tmp_path / "store"
    options = [f"--backend-store-uri=sqlite:///{tmp_path}/server.db", f"--artifacts-destination={store}"]
    command = [sys.executable, "-m", "mlflow", "server", "--host=127.0.0.1", f"--port={port}", "--workers=1", *options]
    with running(command, tmp_path / "log", env=own_env(MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false")):
        wait_for(lambda: listening(port), "MLflow")
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
        nightrank.run(config, "2025-03-08")
        [report] = store.rglob("report.html")
        first, *others = re.findall(r"user: <code>(\d+)", report.read_text("utf-8"))
        (tmp_path / "ids.txt").write_text(first)
        nightrank.forget(config, tmp_path / "ids.txt")
        assert re.findall(r"user: <code>(\d+)", report.read_text("utf-8")) == others
        later = nightrank.backfill(reconfigure(config, retention={"lists_days": 1}), "2025-03-09", "2025-03-10")
    assert [night.warnings for night in later.published] == [[], []]
    assert (report.exists(), len(list(store.rglob("*.html")))) == (False, 4)


@pytest.mark.usefixtures("prefect_server")
def test_sources_and_output_on_s3_give_the_same_lists_and_no_secret_is_stored(tmp_path):
    import s3fs

    config, port, secret = shop_project(tmp_path / "local"), free_port(), secrets.token_hex(20)
    local = lists_of(nightrank.run(config))
    with running([sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", port], tmp_path / "log"):
        wait_for(lambda: listening(port), "the object store")
        endpoint = f"http://127.0.0.1:{port}"
        store = s3fs.S3FileSystem(key="key", secret=secret, endpoint_url=endpoint, use_listings_cache=False)
        store.mkdir("shop")
        for path in (*config.parent.glob("*.parquet"), *config.parent.glob("events/*")):
            store.put(str(path), f"shop/{path.relative_to(config.parent)}")
        remote = reconfigure(
            shop_project(tmp_path / "remote", replace(SMALL_SHOP, days=0)),
            **{
                name: {"path": f"s3://shop/{name}{'.parquet' * (name != 'events')}"}
                for name in ("events", "users", "items")
            },
            output="s3://shop/rankings",
        )
        env = os.environ | {"AWS_ACCESS_KEY_ID": "key", "AWS_SECRET_ACCESS_KEY": secret, "AWS_ENDPOINT_URL": endpoint}
        first = cli("run", "-c", remote, env=env)
        assert first.returncode == 0, first.stderr
        with store.open("shop/rankings/date=2025-03-10/lists.parquet") as stream:
            pd.testing.assert_frame_equal(pd.read_parquet(stream), local)
        shown = json.loads(cli("show", 5, "-c", remote, "--json", env=env).stdout)
        assert [int(each["item_id"]) for each in shown["items"]] == local.query("user_id == 5").item_id.tolist()
        store.rm("shop/events/2025-03-01.parquet")
        second = json.loads(cli("run", "-c", remote, "--date", "2025-03-11", "--json", env=env).stdout)
        assert (second["events"]["kept"], json.loads(store.cat("shop/rankings/_latest.json"))["date"]) == (
            27_000,
            "2025-03-11",
        )
        assert "new since 2025-03-10" in Path(second["report"]).read_text(encoding="utf-8")
    stored = [path.read_bytes() for path in remote.parent.rglob("*") if path.is_file()]
    assert not any(secret.encode() in each for each in [*stored, (first.stdout + first.stderr).encode()])
    with pytest.raises(nightrank.ConfigError, match="credentials in the environment") as refusal:
        nightrank.validate(reconfigure(remote, output=f"s3://key:{secret}@shop/rankings"))
    assert secret not in str(refusal.value)


@pytest.mark.usefixtures("prefect_server")
def test_dask_gives_the_same_lists_though_a_worker_is_killed(tmp_path):
    from distributed import Client

    shop, models, port = replace(SMALL_SHOP, users=9000, impressions_a_day=10_000), ["gbdt", "fm", "blend"], free_port()
    local = lists_of(nightrank.run(shop_project(tmp_path / "local", shop, models=models)))
    address = f"tcp://127.0.0.1:{port}"
    config = shop_project(tmp_path / "cluster", shop, models=models, executor="dask", dask_address=address)
    dask, local_only = (
        [sys.executable, "-m", "dask"],
        ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"],
    )
    with ExitStack() as stack:
        options = {"env": own_env(PREFECT_HOME=str(tmp_path / "home"))}
        stack.enter_context(
            running([*dask, "scheduler", f"--port={port}", *local_only], tmp_path / "scheduler.log", **options)
        )
        command = [*dask, "worker", address, "--nthreads=1", "--no-nanny", *local_only]
        workers = {
            name: stack.enter_context(running([*command, f"--name={name}"], tmp_path / f"{name}.log", **options))
            for name in "ab"
        }
        client = stack.enter_context(Client(address, timeout=120, set_as_default=False))
        client.wait_for_workers(2, timeout=120)
        night = stack.enter_context(running([*NIGHTRANK, "run", "-c", config], tmp_path / "log"))
        wait_for(lambda: "encode (" in (tmp_path / "log").read_text() or night.poll(), "training")
        busy = wait_for(
            lambda: [worker for worker, tasks in client.processing().items() if tasks] or night.poll(), "a task"
        )
        assert night.poll() is None, (tmp_path / "log").read_text()
        workers[client.scheduler_info()["workers"][busy[0]]["name"]].kill()
        assert night.wait(300) == 0, (tmp_path / "log").read_text()
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "cluster/rankings/date=2025-03-10/lists.parquet"), local)


def compose_config(env):
    if not shutil.which("docker-compose"):
        pytest.skip("docker-compose is not installed")
    command = ["docker-compose", "--env-file", os.devnull, "config", "--format", "json"]
    return subprocess.run(command, cwd=ROOT, env=own_env(**env), capture_output=True, text=True, check=False)


def start_postgres(stack, port, password):
    """As its image would: one superuser with a password, and then the init script."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
    if programs is None:
        pytest.skip("PostgreSQL's server is not installed")
    folder, user = (
        Path(stack.enter_context(tempfile.TemporaryDirectory())),
        {"user": "postgres"} if os.geteuid() == 0 else {},
    )
    (folder / "password").write_text(password)
    if user:
        shutil.chown(folder, "postgres")
    initdb = [
        programs / "initdb",
        "-D",
        "data",
        "-U",
        "nightrank",
        "--pwfile=password",
        "-A",
        "scram-sha-256",
        "--no-sync",
    ]
    subprocess.run(initdb, cwd=folder, check=True, capture_output=True, **user)
    command = [programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", folder]
    stack.enter_context(running(command, folder / "log", cwd=folder, **user))
    psql = [programs / "psql", f"postgresql://nightrank:{password}@127.0.0.1:{port}/postgres", "-v", "ON_ERROR_STOP=1"]
    wait_for(
        lambda: not subprocess.run([*psql, "-c", "SELECT 1"], capture_output=True, check=False).returncode, "PostgreSQL"
    )
    subprocess.run([*psql, "-f", ROOT / "infra/databases.sql"], check=True, capture_output=True)
    return str(programs)


def test_the_team_stacks_own_commands_and_settings_run_a_scheduled_night(tmp_path):
    assert "set it in .env" in compose_config({}).stderr
    config, today = current_project(tmp_path / "project", schedule={"cron": "* * * * *"})
    passwords = {
        name: secrets.token_hex(16)
        for name in ("POSTGRES_PASSWORD", "PREFECT_PASSWORD", "MLFLOW_PASSWORD", "MLFLOW_SECRET_KEY")
    }
    services = json.loads(compose_config(passwords | {"NIGHTRANK_PROJECT": str(config.parent)}).stdout)["services"]
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}
    ports = {inside: str(free_port()) for inside in ("5432", "4200", "5000", "8080")}

    def here(text):
        """Only hosts, ports and mount points differ from the containers'."""
        pattern = r"(?<![0-9a-f])(5432|4200|5000|8080)(?![0-9a-f])|0\.0\.0\.0|(?<=[/@])(postgres|prefect|mlflow)(?=:)|/state|/project"
        folders = {"/state": str(tmp_path), "/project": str(config.parent)}
        return re.sub(pattern, lambda found: (ports | folders).get(found[0], "127.0.0.1"), text)

    with ExitStack() as stack:
        programs = start_postgres(stack, ports["5432"], passwords["POSTGRES_PASSWORD"])
        for name in ("postgres", "prefect", "mlflow", "worker"):
            service, log = services[name], tmp_path / f"{name}.log"
            env = own_env(HOME=str(tmp_path), **{key: here(value) for key, value in service["environment"].items()})
            env["PATH"] += os.pathsep + programs
            if name != "postgres":
                stack.enter_context(running(map(here, service["command"]), log, env=env, cwd=tmp_path))
            check = [here(part) for part in service["healthcheck"]["test"][1:]]
            wait_for(lambda: not subprocess.run(check, env=env, capture_output=True, check=False).returncode, name)  # noqa: B023
        wait_for(
            lambda: list(config.parent.glob("rankings/_latest.json")) or "Failed" in log.read_text(), "a night", 300
        )
        assert json.loads((config.parent / "rankings/_latest.json").read_text())["date"] >= str(today), log.read_text()

        alias = f"http://127.0.0.1:{ports['5000']}/api/2.0/mlflow/registered-models/alias?name=shop&alias=champion"
        assert httpx.get(alias).status_code == 401
        assert httpx.post(f"http://127.0.0.1:{ports['4200']}/api/flow_runs/filter").status_code == 401
        wait_for(lambda: httpx.get(alias, auth=("admin", passwords["MLFLOW_PASSWORD"])).is_success, "the alias")
    assert not (config.parent / ".nightrank/mlflow.db").exists()
    assert not any(password in log.read_text() for password in passwords.values())
