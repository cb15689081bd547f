"""`nightrank ui` and `nightrank serve`: the two servers on loopback, unless others are configured."""

import logging
import os
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path

from nightrank.config import Config
from nightrank.errors import ConfigError, NightrankError
from nightrank.feature_store.workspace import open_workspace
from nightrank.flows.runtime import configure_client
from nightrank.flows.server import prefect_server
from nightrank.flows.tether import tethered
from nightrank.registry.backend import store_exists, tracking_uri
from nightrank.registry.store import Registry
from nightrank.registry.views import save_views, view_links

log = logging.getLogger(__name__)


def serve(config: Config, path: Path | None, prefect_port: int, mlflow_port: int) -> None:
    """With a `path`, also the deployments of that config. Returns when interrupted."""
    with _servers(config, prefect_port, mlflow_port):
        if path is None:
            threading.Event().wait()
        else:
            from nightrank.flows.deployments import serve_deployments

            log.info("Nights run at %r, %s", config.schedule.cron, config.timezone)
            serve_deployments(config, path)


@contextmanager
def _servers(config: Config, prefect_port: int, mlflow_port: int) -> Iterator[None]:
    # A service's output is its log, so Prefect may report each run there.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "INFO")
    home = configure_client(config)
    with ExitStack() as stack:
        server = None
        if not os.environ.get("PREFECT_API_URL"):
            server = stack.enter_context(prefect_server(home, _free(prefect_port, "--prefect-port")))
        print(f"MLflow:  {stack.enter_context(_mlflow_ui(config, mlflow_port))}", flush=True)
        if server:
            os.environ["PREFECT_API_URL"] = server.wait()
        print(f"Prefect: {os.environ['PREFECT_API_URL'].rstrip('/').removesuffix('/api')}", flush=True)
        yield


@contextmanager
def _mlflow_ui(config: Config, port: int) -> Iterator[str]:
    """Yields its address and, for the workspace's own store, the links of the saved views."""
    uri = tracking_uri(config)
    if not uri.startswith("sqlite"):
        yield uri
        return
    # Only making the store needs the lock, so the UIs can start while a night runs.
    with nullcontext() if store_exists(config) else open_workspace(config):
        save_views(registry := Registry.open(config))
    options = {"backend-store-uri": uri, "host": "127.0.0.1", "port": _free(port, "--mlflow-port"), "workers": 1}
    options["default-artifact-root"] = (config.workspace_path / "artifacts").as_uri()
    command = [sys.executable, "-P", "-m", "mlflow", "server", "--no-serve-artifacts"]
    command += [f"--{name}={value}" for name, value in options.items()]
    log_file = config.workspace_path / "mlflow.log"
    with tethered(command, {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}, log_file) as process:
        while not _listening(port):
            if process.poll() is not None:
                raise NightrankError(f"MLflow's UI did not start. Its log is {log_file}.")
            time.sleep(0.2)
        address = f"http://127.0.0.1:{port}"
        yield address + "".join(f"\n  {name}: {link}" for name, link in view_links(address, registry).items())


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _free(port: int, option: str) -> int:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        raise ConfigError(f"Port {port} is in use. Choose another with {option}.") from error
    return port
