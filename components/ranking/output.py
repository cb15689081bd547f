"""The output folder. Each night is one Parquet file, whose footer is the record of that night.

The files beside the date folders only repeat the newest footer, so they can always be rebuilt.
"""

import datetime
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic import BaseModel

from nightrank.config.operations import Experiment
from nightrank.errors import ModelError, NightrankError
from nightrank.files import Location, remove_drafts, write_text
from nightrank.results import ShownItem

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

    def shown(self) -> ShownItem:
        return ShownItem(rank=self.rank, item_id=str(self.item_id), score=self.score, source=self.source)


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
    top_n: int = 0
    distinct_items: int = 0
    users: int = 0
    rows: int = 0
    short_lists: int = 0
    unknown_visitors: list[ListedItem] = []

    def ref_of(self, version: int | None) -> ModelRef | None:
        """The model behind a row's `model_version`."""
        return next((ref for ref in (self.model, self.arm_model) if ref and ref.version == version), None)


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

    def lists_of(self, date: datetime.date, users: Sequence[str], columns: list[str] | None = None) -> pa.Table:
        """These users' rows, each list in order, with ids as text."""
        with self.file(date).open("rb") as stream:
            source = pq.ParquetFile(stream)
            kind, parts = source.schema_arrow.field("user_id").type, [source.read_row_groups([], columns)]
            wanted = pa.array(users if not pa.types.is_integer(kind) else _integers(users, kind), kind)
            for group in range(source.num_row_groups):
                theirs = pc.is_in(source.read_row_group(group, ["user_id"])["user_id"], wanted)
                if pc.any(theirs).as_py():
                    parts.append(source.read_row_group(group, columns).filter(theirs))
        rows = pa.concat_tables(parts)
        for name in ("user_id", "item_id"):
            rows = rows.set_column(rows.schema.get_field_index(name), name, rows[name].cast(pa.string()))
        return rows

    def published(self, date: datetime.date | None) -> Night:
        """By default the newest."""
        if (night := self.night(date) if date else self.latest()) is None:
            raise ModelError(f"No night{f' {date}' if date else ''} is published in {self.folder}. Run it first.")
        return night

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


def _integers(ids: Sequence[str], kind: pa.DataType) -> list[int]:
    """Those that a column of integers could hold, spelled as it would spell them: 007 is not 7."""
    low = -(2 ** (kind.bit_width - 1)) if pa.types.is_signed_integer(kind) else 0
    numbers = (int(each) for each in ids if re.fullmatch(r"0|-?[1-9][0-9]{0,19}", each))
    return [number for number in numbers if low <= number < low + 2**kind.bit_width]
