"""Running a server so that it never outlives the command that started it, however that dies.

A small process stands between the two. When its standard input closes, it stops the server.
"""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

_GRACE_SECONDS = 15


@contextmanager
def tethered(command: Sequence[str], env: Mapping[str, str], log: Path) -> Iterator[subprocess.Popen[str]]:
    """The server's standard output can be read from the process, and its errors go to `log`."""
    with (
        log.open("w") as errors,
        subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, *command],
            env={**os.environ, **env},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            start_new_session=True,
        ) as process,
    ):
        yield process


def _hold(command: Sequence[str]) -> None:
    server = subprocess.Popen(command, stdin=subprocess.DEVNULL)

    def stop_with_parent() -> None:
        sys.stdin.read()
        server.terminate()
        time.sleep(_GRACE_SECONDS)
        server.kill()

    threading.Thread(target=stop_with_parent, daemon=True).start()
    os._exit(server.wait() != 0)


if __name__ == "__main__":
    _hold(sys.argv[1:])
