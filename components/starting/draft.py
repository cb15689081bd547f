"""A proposed config, and its text: YAML with the reasons as comments."""

import textwrap
from dataclasses import dataclass, field
from typing import Any

import yaml

from nightrank.config.loading import SCHEMA_FILE
from nightrank.errors import printable


@dataclass(frozen=True)
class Setting:
    value: object
    note: str = ""
    active: bool = True
    """False for what nightrank would find by itself: it is written as a comment."""


Section = dict[str, Any]
"""Of settings and further sections."""

_HEADINGS = {"types": "as read from the values; uncomment a line to change or to fix it"}


@dataclass
class Draft:
    settings: Section = field(default_factory=dict)
    left_out: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    """Column names, by table and reason."""

    def section(self, name: str, parent: Section | None = None) -> Section:
        section: Section = (self.settings if parent is None else parent).setdefault(name, {})
        return section

    def leave_out(self, table: str, reason: str, column: str) -> None:
        self.left_out.setdefault(table, {}).setdefault(reason, []).append(column)

    def text(self) -> str:
        lines = [
            f"# yaml-language-server: $schema={SCHEMA_FILE.as_uri()}",
            "# Proposed by `nightrank init`. Paths are relative to this file.",
        ]
        for name, entry in self.settings.items():
            lines += ["", *_lines(name, entry)]
            for reason, columns in self.left_out.get(name, {}).items():
                sentence = printable(f"Left out ({reason}): {', '.join(columns)}")
                lines += textwrap.wrap(sentence, 116, initial_indent="  # ", subsequent_indent="  #   ")
        return "\n".join(lines) + "\n"


def _lines(name: str, entry: Setting | Section) -> list[str]:
    if isinstance(entry, Setting):
        line = f"{'# ' * (not entry.active)}{_flow(name)}: {_flow(entry.value)}"
        return [f"{line}  # {printable(entry.note)}" if entry.note else line]
    below = [f"  {line}" for key, each in entry.items() for line in _lines(key, each)]
    heading = f"{name}:  # {_HEADINGS[name]}" if name in _HEADINGS else f"{name}:"
    return [heading, *below] if below else []


def _flow(value: object) -> str:
    """On one line, whatever it holds."""
    if isinstance(value, list):
        return f"[{', '.join(map(_flow, value))}]"
    style = '"' if isinstance(value, str) and not value.isprintable() else None
    text = yaml.safe_dump([value], default_flow_style=True, default_style=style, allow_unicode=True, width=2**30)
    return text.strip()[1:-1]
