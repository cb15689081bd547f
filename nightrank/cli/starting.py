"""The commands for starting a project."""

import typer

app = typer.Typer()
