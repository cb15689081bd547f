"""A check on the data, and its outcome."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Check:
    name: str
    table: str
    """A table or view in the night's database."""
    expectation: str
    arguments: dict[str, Any]
    stops: bool
    complaint: str
    """What a failure means. It may end in a colon, which the failing rows or value then follow."""


@dataclass(frozen=True)
class Finding:
    check: str
    stops: bool
    message: str

    def __str__(self) -> str:
        return f"{self.check}: {self.message}"
