"""The manual's configs, commands and links."""

import re
import shlex
from pathlib import Path

import pytest
import typer.main
import yaml

from nightrank.cli.main import app
from nightrank.config import load_config
from nightrank.flows.names import check_names
from tests.projects import merged

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text() for path in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))}
TEXT = "\n".join(text for path, text in PAGES.items() if path.name != "contributing.md")
BASE = {"events": {"path": "log", "user": "user_id", "item": "item_id", "time": "ts"}, "items": {"path": "items"}}


@pytest.mark.parametrize("block", re.findall(r"```yaml\n(.*?)```", TEXT, re.DOTALL), ids=lambda block: block[:25])
def test_every_config_is_valid(block):
    settings = yaml.safe_load(block)
    config = load_config(merged(BASE, settings))
    check_names(config)
    assert config.model_fields_set >= settings.keys()


@pytest.mark.parametrize(
    "line", re.findall(r"(?m)^(?: {4})?nightrank (?!turns)([a-z]+(?: [^#>\[\n]*)?)(?:[#>\[].*)?$", TEXT)
)
def test_every_command_parses(line):
    name, *arguments = shlex.split(line)
    assert typer.main.get_command(app).commands[name].make_context(name, arguments).args == []


def test_every_link_leads_somewhere():
    for path, text in PAGES.items():
        for file, _, anchor in (link.partition("#") for link in re.findall(r"\]\((?!http)([^)]+)\)", text)):
            target = (path.parent / file).resolve() if file else path
            assert target.exists(), f"{path.name}: {file}"
            headings = re.findall(r"(?m)^#+ (.*)", PAGES.get(target, ""))
            anchors = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
            assert not anchor or anchor in anchors, f"{path.name}: {file}#{anchor}"
