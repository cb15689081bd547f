"""Prefect's server on loopback, with its database in the workspace."""

import gc
import os
import secrets
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from nightrank.errors import NightrankError
from nightrank.flows.tether import tethered


@dataclass(frozen=True)
class PrefectServer:
    process: subprocess.Popen[str]
    password: str | None
    log: Path

    def wait(self) -> str:
        """Its API's address, once it answers."""
        assert self.process.stdout is not None
        port = self.process.stdout.readline().strip()
        if not port:
            raise NightrankError(f"Prefect's server did not start. Its log is {self.log}.")
        return f"http://127.0.0.1:{port}/api"


@contextmanager
def prefect_server(home: Path, port: int = 0) -> Iterator[PrefectServer]:
    """With a port, the full server with its UI and scheduler. Without, a bare one for a single command."""
    home.mkdir(parents=True, exist_ok=True)
    env, password = (
        {"PREFECT_HOME": str(home), "PREFECT_LOGGING_HANDLERS_CONSOLE_STREAM": "ext://sys.stderr"},
        None,
    )
    if port:
        env |= {"PREFECT_SERVER_UI_API_URL": "/api", "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home / "ui")}
        # A web page could otherwise call a server on loopback that has no password.
        env["PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS"] = f"http://127.0.0.1:{port}"
    else:
        password = env["PREFECT_SERVER_API_AUTH_STRING"] = f"nightrank:{secrets.token_hex(16)}"
        env |= {"PREFECT_SERVER_UI_ENABLED": "false", "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false"}
    with tethered([sys.executable, "-P", "-m", __name__, str(port)], env, home / "server.log") as process:
        yield PrefectServer(process, password, home / "server.log")


def _serve(port: int) -> None:
    import asyncio

    import filelock
    import uvicorn
    from prefect.server.api.server import create_app

    listener = socket.create_server(("127.0.0.1", port))
    app = create_app(ephemeral=not port, final=True)
    server = uvicorn.Server(uvicorn.Config(app, log_level="error", lifespan="on", timeout_graceful_shutdown=5))

    async def announce_and_serve() -> None:
        # Two servers that migrate one database at once would corrupt it.
        with filelock.FileLock(Path(os.environ["PREFECT_HOME"], "starting.lock")):
            serving = asyncio.create_task(server.serve([listener]))
            while not server.started and not serving.done():
                await asyncio.sleep(0.01)
        if server.started:
            print(listener.getsockname()[1], flush=True)
        await serving

    asyncio.run(announce_and_serve())


if __name__ == "__main__":
    gc.set_threshold(1_000_000 if sys.argv[1] == "0" else 50_000)
    _serve(int(sys.argv[1]))
    gc.freeze()
