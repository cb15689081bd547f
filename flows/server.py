"""Prefect's server for the length of one command, on loopback, with its database in the workspace.

It runs as a process of its own, which ends when its standard input closes. So it never outlives
the command, however that dies.
"""

import os
import secrets
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from nightrank.errors import NightrankError

_SETTINGS = {
    "PREFECT_SERVER_UI_ENABLED": "false",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "500",
    "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
    "PREFECT_SERVER_API_BLOCKS_REGISTER_ON_START": "false",
    "PREFECT_API_BLOCKS_REGISTER_ON_START": "false",
}


@dataclass(frozen=True)
class TemporaryServer:
    process: subprocess.Popen[str]
    password: str
    log: Path

    def wait(self) -> str:
        """Its API's address, once it answers."""
        assert self.process.stdout is not None
        port = self.process.stdout.readline().strip()
        if not port:
            raise NightrankError(f"Prefect's server did not start. Its log is {self.log}.")
        return f"http://127.0.0.1:{port}/api"


@contextmanager
def temporary_server(home: Path) -> Iterator[TemporaryServer]:
    home.mkdir(parents=True, exist_ok=True)
    password, log = f"nightrank:{secrets.token_hex(16)}", home / "server.log"
    own = {"PREFECT_HOME": str(home), "PREFECT_SERVER_API_AUTH_STRING": password}
    with (
        log.open("w") as errors,
        subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            env={**_SETTINGS, **os.environ, **own},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            start_new_session=True,
        ) as process,
    ):
        yield TemporaryServer(process, password, log)


def _serve() -> None:
    import asyncio

    import uvicorn
    from prefect.server.api.server import create_app

    listener = socket.create_server(("127.0.0.1", 0))
    server = uvicorn.Server(uvicorn.Config(create_app(ephemeral=True, final=True), log_level="error", lifespan="on"))

    async def announce_and_serve() -> None:
        serving = asyncio.create_task(server.serve([listener]))
        while not server.started and not serving.done():
            await asyncio.sleep(0.01)
        if server.started:
            print(listener.getsockname()[1], flush=True)
        await serving

    def stop_with_parent() -> None:
        sys.stdin.read()
        server.should_exit = True

    threading.Thread(target=stop_with_parent, daemon=True).start()
    asyncio.run(announce_and_serve())
    os._exit(0)


if __name__ == "__main__":
    _serve()
