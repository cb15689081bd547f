"""The output folder. Each night is one Parquet file, whose footer is the record of that night.

The files beside the date folders only repeat the newest footer, so they can always be rebuilt.
"""

import datetime
import json
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from nightrank.config.operations import Experiment
from nightrank.errors import NightrankError
from nightrank.files import Location, remove_drafts, write_text

FOOTER_KEY = "nightrank"
FORMAT = 1


class ModelRef(BaseModel):
    name: str
    """The candidate's name in the config."""
    version: int
    digest: str
    date: datetime.date
    """The night that trained it."""


class ListedItem(BaseModel):
    item_id: int | str
    rank: int
    score: float
    source: str


class Night(BaseModel):
    format: int = FORMAT
    date: datetime.date
    model: ModelRef | None
    """None when a channel ranked."""
    standing: ModelRef | None
    """The champion once this night is published: its model, or else the one before."""
    predecessor: datetime.date | None
    reason: str
    fingerprint: str
    challenger: ModelRef | None = None
    """Tonight's best model, when a pin or manual promotion kept it from ranking."""
    experiment: Experiment | None = None
    arm_model: ModelRef | None = None
    waived: list[str] = []
    distinct_items: int = 0
    users: int = 0
    rows: int = 0
    short_lists: int = 0
    unknown_visitors: list[ListedItem] = []


@dataclass(frozen=True)
class Output:
    folder: Location

    def file(self, date: datetime.date) -> Location:
        return self.folder / f"date={date}" / "lists.parquet"

    @property
    def dates(self) -> list[datetime.date]:
        files = self.folder.glob("date=????-??-??/lists.parquet")
        return sorted(datetime.date.fromisoformat(file.parent.name.removeprefix("date=")) for file in files)

    def night(self, date: datetime.date) -> Night | None:
        path = self.file(date)
        if not path.exists():
            return None
        try:
            with path.open("rb") as stream:
                record = json.loads(pq.read_metadata(stream).metadata[FOOTER_KEY.encode()])
        except (pa.ArrowInvalid, KeyError, TypeError) as error:
            raise NightrankError(f"{path} is damaged, or nightrank did not write it. Move it away.") from error
        if record["format"] > FORMAT:
            raise NightrankError(f"{path} was written by a newer nightrank. Upgrade to use this folder.")
        return Night.model_validate(record)

    def latest(self, before: datetime.date = datetime.date.max) -> Night | None:
        return next(self.earlier(before), None)

    def earlier(self, before: datetime.date = datetime.date.max) -> Iterator[Night]:
        """Newest first."""
        return filter(None, (self.night(date) for date in reversed(self.dates) if date < before))

    def rows(self, date: datetime.date, depth: int) -> pa.Table:
        with self.file(date).open("rb") as stream:
            return pq.read_table(
                stream, columns=["user_id", "item_id", "rank", "score"], filters=[("rank", "<=", depth)]
            )

    def point_to_newest(self) -> Night | None:
        remove_drafts(self.folder)
        newest = self.latest()
        if newest:
            head = {"date": str(newest.date), "model_version": newest.model and newest.model.version}
            visitors = head | {"items": [item.model_dump() for item in newest.unknown_visitors]}
            latest = head | {
                "file": f"date={newest.date}/lists.parquet",
                "rows": newest.rows,
            }
            for name, content in (("_unknown_visitors.json", visitors), ("_latest.json", latest)):
                path, text = self.folder / name, json.dumps(content, indent=2) + "\n"
                if not path.exists() or path.read_text(encoding="utf-8") != text:
                    write_text(path, text)
        return newest
