"""Real processes on loopback, each ended by its own id."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

NIGHTRANK = [sys.executable, "-m", "nightrank"]


def own_env(**changes):
    """Without the test process's shared Prefect server, and with its tools on the path."""
    env = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("PREFECT_API") and name != "PREFECT_HOME"
    }
    return env | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{env['PATH']}"} | changes


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_for(condition, what, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.2)
    return result


@contextmanager
def running(command, log, **options):
    with log.open("w") as output:
        options = {"stdout": output, "stderr": output, "start_new_session": True} | options
        process = subprocess.Popen(list(map(str, command)), text=True, **options)
        try:
            yield process
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(30)
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
