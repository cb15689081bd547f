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
    personal: bool = False
    """Its values may be users' ids. Messages are kept in MLflow and Prefect, so they never quote those."""


@dataclass(frozen=True)
class Finding:
    check: str
    stops: bool
    message: str

    def __str__(self) -> str:
        return f"{self.check}: {self.message}"


@dataclass(frozen=True)
class Outcome:
    """A row of the Data Docs, in Great Expectations' own words."""

    check: Check
    finding: Finding | None
    """None if it passed."""
    expected: str
    observed: str
    samples: list[str]
    """Values from the rows that failed."""
