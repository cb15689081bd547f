"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

ConfigFile = Annotated[Path, typer.Option("--config", "-c", metavar="FILE", help="The project's config.")]
Date = Annotated[
    str | None,
    typer.Option(metavar="YYYY-MM-DD", help="The night. It sees only events before this day begins."),
]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]

DEFAULT_CONFIG = Path("nightrank.yaml")


def examples(*commands: str) -> str:
    """The end of a command's help."""
    return "\n".join(["Examples:\n", *(f"  nightrank {command}" for command in commands)])
