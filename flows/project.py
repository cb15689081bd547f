"""A project opened for one command: locked, repaired after any crash, and with its stores at hand."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from nightrank.components.ranking.output import Output
from nightrank.config import Config
from nightrank.feature_store.database import Database
from nightrank.feature_store.workspace import open_workspace
from nightrank.registry.erasure import finish_erasure
from nightrank.registry.store import Registry


@dataclass(frozen=True)
class Project:
    config: Config
    db: Database
    registry: Registry
    output: Output

    @classmethod
    def repaired(cls, config: Config, db: Database) -> "Project":
        project = cls(config, db, Registry.open(config), Output(config.output_path))
        project.finish_erasure()
        project.follow_newest()
        return project

    def follow_newest(self) -> None:
        """Make the pointer files and the aliases agree with the newest committed night."""
        if newest := self.output.point_to_newest():
            self.registry.set_aliases(newest.standing, newest.challenger)

    def finish_erasure(self) -> dict[str, int]:
        return finish_erasure(self.db, self.config, self.output, self.registry)


@contextmanager
def open_project(config: Config) -> Iterator[Project]:
    with open_workspace(config) as db:
        yield Project.repaired(config, db)
