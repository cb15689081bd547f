"""Help and progress, as a terminal shows them."""

import os
import re
import shlex
import subprocess
import sys
from contextlib import suppress

import pytest
import typer
from typer.testing import CliRunner

from nightrank.cli.main import app
from tests.processes import NIGHTRANK
from tests.projects import shop_project


@pytest.mark.parametrize("command", typer.main.get_command(app).commands)
def test_every_command_has_examples_that_parse(command):
    text = CliRunner().invoke(app, [command, "--help"]).output.partition("Example")[2]
    examples = re.findall(rf"nightrank {command}\b(.*?)(?: > .*)?$", text, re.M)
    assert examples
    for example in examples:
        typer.main.get_command(app).commands[command].make_context(command, shlex.split(example))


def test_help_imports_nothing_slow():
    command = [sys.executable, "-X", "importtime", "-m", "nightrank", "run", "--help"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert imported & {"typer", "numpy", "yaml", "pyarrow", "duckdb"} == {"typer"}


@pytest.mark.usefixtures("prefect_server")
def test_a_terminal_gets_bars_and_lines_and_stdout_stays_json(tmp_path):
    ours, theirs = pytest.importorskip("pty").openpty()
    command = [*NIGHTRANK, "backfill", "--from", "2025-03-09", "--to", "2025-03-10", "--json"]
    shop_project(tmp_path, models=["lr"])
    env, screen = os.environ | {"TERM": "xterm", "COLUMNS": "100"}, b""
    with subprocess.Popen(command, cwd=tmp_path, env=env, stdout=subprocess.PIPE, stderr=theirs) as process:
        os.close(theirs)
        with suppress(OSError):  # The end of a terminal's output.
            while chunk := os.read(ours, 65536):
                screen += chunk
        os.close(ours)
        assert process.stdout.read().startswith(b'{"published"')
    text = re.sub(r"\x1b\[[\d;?]*[a-zA-Z]", "", screen.decode())
    assert re.search(r"nights +[━╸╺]+ +50%", text)
    assert re.search(r"train lr +━", text)
    assert len(re.findall(r"train lr \(\d+\.\d s\)\r\n", text)) == 2
