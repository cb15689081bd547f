"""Where the reports and the Data Docs are kept: `<workspace>/reports/DATE/`, and the night's run in MLflow."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from mlflow.entities import Run, ViewType

from nightrank.components.reports.pages import DATA_DOCS, REPORT
from nightrank.components.reports.personal import erase_from_page
from nightrank.config import Config
from nightrank.files import remove_drafts, write_text
from nightrank.registry.store import Registry

_TAG = "pages"
"""On the runs that hold any."""


def attach_page(registry: Registry, run_id: str, path: Path) -> None:
    """Tagged first, so that `forget` finds the page even after a crash."""
    registry.client.set_tag(run_id, _TAG, "in artifacts")
    registry.client.log_artifact(run_id, str(path))


def erase_from_pages(config: Config, registry: Registry, forgotten: Callable[[str], bool]) -> int:
    """How many pages changed, in both places together."""

    def erase(path: Path) -> bool:
        page = path.read_bytes().decode()
        if (left := erase_from_page(page, forgotten)) != page:
            write_text(path, left)
        return left != page

    for folder in config.workspace_path.glob("reports/*/"):
        remove_drafts(folder)
    changed = sum(map(erase, _on_disk(config)))
    for run in _runs(registry, ViewType.ALL):
        for name in _attached(registry, run):
            with tempfile.TemporaryDirectory(dir=registry.scratch) as scratch:
                path = Path(registry.client.download_artifacts(run.info.run_id, name, scratch))
                if erase(path):
                    registry.replace_artifact(run.info.run_id, path, Path(name))
                    changed += 1
    return changed


def remove_pages(config: Config, registry: Registry, expired: Callable[[str], bool]) -> None:
    """`expired` takes a night's date as ISO text."""
    for path in (path for path in _on_disk(config) if expired(path.parent.name)):
        path.unlink()
        if not any(path.parent.iterdir()):
            path.parent.rmdir()
    for run in [run for run in _runs(registry, ViewType.ACTIVE_ONLY) if expired(run.data.tags["date"])]:
        for name in _attached(registry, run):
            registry.delete_artifact(run.info.run_id, name)
        registry.client.delete_tag(run.info.run_id, _TAG)


def _on_disk(config: Config) -> list[Path]:
    return [path for name in (REPORT, DATA_DOCS) for path in config.workspace_path.glob(f"reports/*/{name}")]


def _attached(registry: Registry, run: Run) -> list[str]:
    return [each.path for each in registry.client.list_artifacts(run.info.run_id) if each.path in (REPORT, DATA_DOCS)]


def _runs(registry: Registry, which: int) -> Iterator[Run]:
    token = None
    while True:
        found = registry.client.search_runs([registry.experiment_id], f"tags.{_TAG} LIKE '%'", which, page_token=token)
        yield from found
        if not (token := found.token):
            return
