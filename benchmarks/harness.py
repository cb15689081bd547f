"""Timing, and calling the peers in their own environment."""

import json
import os
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

REPEATS = 3


@dataclass(frozen=True)
class Outcome:
    ratio: float
    """Higher is better."""
    target: float


@dataclass(frozen=True)
class Bench:
    peer_python: Path
    scratch: Path

    def peer(self, script: str, *arguments: object) -> Any:
        """Run benchmarks/peers/<script>.py, which leaves its figures in result.json."""
        command = [self.peer_python, Path(__file__).parent / "peers" / f"{script}.py", *map(str, arguments)]
        # xLearn aborts without USER.
        subprocess.run(
            command, cwd=self.scratch, env={"USER": "bench", **os.environ}, check=True, stdout=subprocess.DEVNULL
        )
        return json.loads((self.scratch / "result.json").read_text())


def median_seconds(work: Callable[[], object]) -> float:
    """After one call to warm up."""
    work()
    times = []
    for _ in range(REPEATS):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times)
