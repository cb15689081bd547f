"""The output folder. Each night is one Parquet file, whose footer is the record of that night.

The files beside the date folders only repeat the newest footer, so they can always be rebuilt.
"""

import datetime
import json
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel

from nightrank.errors import NightrankError
from nightrank.files import remove_drafts, write_text

FOOTER_KEY = "nightrank"
FORMAT = 1


class ModelRef(BaseModel):
    name: str
    """The candidate's name in the config."""
    version: int
    digest: str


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
    users: int = 0
    rows: int = 0
    short_lists: int = 0
    unknown_visitors: list[ListedItem] = []


@dataclass(frozen=True)
class Output:
    folder: Path

    def file(self, date: datetime.date) -> Path:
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
            record = json.loads(pq.read_metadata(path).metadata[FOOTER_KEY.encode()])
        except (pa.ArrowInvalid, KeyError, TypeError) as error:
            raise NightrankError(f"{path} is damaged, or nightrank did not write it. Move it away.") from error
        if record["format"] > FORMAT:
            raise NightrankError(f"{path} was written by a newer nightrank. Upgrade to use this folder.")
        return Night.model_validate(record)

    def latest(self, before: datetime.date = datetime.date.max) -> Night | None:
        earlier = [date for date in self.dates if date < before]
        return self.night(earlier[-1]) if earlier else None

    def point_to_newest(self) -> Night | None:
        remove_drafts(self.folder)
        newest = self.latest()
        if newest:
            head = {"date": str(newest.date), "model_version": newest.model and newest.model.version}
            visitors = head | {"items": [item.model_dump() for item in newest.unknown_visitors]}
            latest = head | {
                "file": self.file(newest.date).relative_to(self.folder).as_posix(),
                "rows": newest.rows,
            }
            for name, content in (("_unknown_visitors.json", visitors), ("_latest.json", latest)):
                path, text = self.folder / name, json.dumps(content, indent=2) + "\n"
                if not path.exists() or path.read_text(encoding="utf-8") != text:
                    write_text(path, text)
        return newest
