"""The commands for trying models out."""

import typer

app = typer.Typer()
