"""The commands for running unattended, and for incidents."""

import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

import nightrank
from nightrank.cli import display
from nightrank.cli.options import DEFAULT_CONFIG, AsJson, ConfigFile, examples
from nightrank.cli.progress import bars

app = typer.Typer()

Port = Annotated[int, typer.Option(min=1, max=65535, help="On 127.0.0.1.")]


@app.command(
    epilog=examples(
        "backfill --from 2024-03-01 --to 2024-03-31",
        "backfill --from 2024-03-01 --to 2024-03-31 --force --retrain-every 7",
    )
)
def backfill(
    first: Annotated[str, typer.Option("--from", metavar="YYYY-MM-DD", help="The first night.")],
    last: Annotated[str, typer.Option("--to", metavar="YYYY-MM-DD", help="The last night, included.")],
    config: ConfigFile = DEFAULT_CONFIG,
    force: Annotated[bool, typer.Option("--force", help="Also run the nights that are published.")] = False,
    retrain_every: Annotated[int, typer.Option(metavar="K", min=1, help="Train every K nights.")] = 1,
    rank_only: Annotated[bool, typer.Option("--rank-only", help="Rank with the standing champion.")] = False,
    json: AsJson = False,
) -> None:
    """Run every night in a range, oldest first. Run it again to resume."""
    with bars("the backfill"):
        result = nightrank.backfill(config, first, last, force, retrain_every, rank_only)
    print(result.model_dump_json()) if json else display.backfill(result)
    for night, reason in result.failed.items():
        display.error(f"{night}: {reason}")
    raise typer.Exit(bool(result.failed))


@app.command(epilog=examples("serve", "serve --prefect-port 4300 --mlflow-port 5100"))
def serve(config: ConfigFile = DEFAULT_CONFIG, prefect_port: Port = 4200, mlflow_port: Port = 5000) -> None:
    """Run nights on the config's schedule, with Prefect's and MLflow's UIs, until stopped."""
    _serve(config, prefect_port, mlflow_port, schedule=True)


@app.command(epilog=examples("ui", "ui --mlflow-port 5100"))
def ui(config: ConfigFile = DEFAULT_CONFIG, prefect_port: Port = 4200, mlflow_port: Port = 5000) -> None:
    """Open Prefect's and MLflow's UIs alone, until stopped."""
    _serve(config, prefect_port, mlflow_port, schedule=False)


@app.command(epilog=examples("status", "status --json"))
def status(config: ConfigFile = DEFAULT_CONFIG, json: AsJson = False) -> None:
    """Show the last nights, the champion and the age of data and lists. Exits with 1 when unhealthy."""
    result = nightrank.status(config)
    print(result.model_dump_json()) if json else display.status(result)
    raise typer.Exit(bool(result.problems))


@app.command(epilog=examples("promote", "promote 12"))
def promote(
    version: Annotated[int | None, typer.Argument(help="Default: the one that waits.")] = None,
    config: ConfigFile = DEFAULT_CONFIG,
) -> None:
    """Make a model version the champion, release any pin, and publish the newest night again."""
    with bars("promote"):
        reason = nightrank.promote(config, version)
    print(reason)


@app.command(epilog=examples("rollback", "rollback --to 2024-03-01", "rollback --release"))
def rollback(
    config: ConfigFile = DEFAULT_CONFIG,
    to: Annotated[str | None, typer.Option(metavar="YYYY-MM-DD", help="Restore this night's lists.")] = None,
    release: Annotated[bool, typer.Option("--release", help="Release the pin, and do nothing else.")] = False,
) -> None:
    """Pin the previous champion until it is released, and publish the newest night again with it."""
    with bars("rollback"):
        reason = nightrank.rollback(config, to, release)
    print(reason)


@app.command(epilog=examples("forget ids.txt"))
def forget(
    file: Annotated[Path, typer.Argument(help="One user id a line.")], config: ConfigFile = DEFAULT_CONFIG
) -> None:
    """Erase users from everything that nightrank has stored, for good. Source files are left alone."""
    with bars("forget"):
        result = nightrank.forget(config, file)
    removed = ", ".join(f"{kind}: {count:,}" for kind, count in result.removed.items())
    print(f"Users forgotten: {result.users:,}. Removed {removed}. Your source files may still hold them.")


def _serve(config: Path, prefect_port: int, mlflow_port: int, schedule: bool) -> None:
    from nightrank import api

    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    api.serve(config, prefect_port, mlflow_port, schedule)
