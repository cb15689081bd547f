"""The users and the items of a night: their ids, their codes and their attributes as of any day.

Codes follow the day on which an id was first seen, then its text. Those known before any day
therefore hold the lowest codes, and the same ones on every later night. One more code, `unknown`,
stands for anything that the night has never seen.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nightrank.arrays import Array, Flags, Ints, first_at_least, offsets_of
from nightrank.feature_store.attributes import Attribute, type_attributes
from nightrank.feature_store.database import Database, identifier
from nightrank.feature_store.frame import coded
from nightrank.feature_store.side_tables import ID, TIME, LoadedTable

NEVER = 2**30
_DAY_BITS = 20


@dataclass(frozen=True)
class Entities:
    side: str
    ids: pa.Array
    """As text."""
    integer_ids: bool
    first_day: Ints
    """The day of the first event, or NEVER."""
    attributes: list[Attribute]
    version_keys: Array
    """For each row of the side table, its code and its day in one sorted number."""
    versions: dict[str, pa.Array]
    """The typed columns of the side table, in that order."""

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def unknown(self) -> int:
        return len(self.ids)

    @cached_property
    def ids_as_given(self) -> pa.Array:
        if self.integer_ids:
            for integer in (pa.int64(), pa.uint64()):
                try:
                    return self.ids.cast(integer)
                except pa.ArrowInvalid:
                    continue
        return self.ids

    def codes_of(self, ids: pa.Array) -> Ints:
        return np.asarray(pc.index_in(ids, self.ids).fill_null(self.unknown), np.int32)

    def seen_before(self, day: int) -> int:
        """How many have an event before `day`: they hold the codes below this."""
        return int(np.searchsorted(self.first_day, day))

    def version_rows(self, codes: Array, day: int) -> tuple[pa.Array, Flags]:
        """Each code's latest row from before `day`, else its oldest, else null; and whether it is earlier."""
        starts, stops = self._version_starts[codes], self._version_starts[codes + 1]
        at = first_at_least(self.version_keys, starts, stops, version_key(codes, day))
        return pa.array(at - (at > starts), mask=starts == stops), at > starts

    @cached_property
    def _version_starts(self) -> Array:
        return offsets_of(np.bincount(self.version_keys >> _DAY_BITS, minlength=self.unknown + 1))

    def columns(self, codes: Array, day: int) -> dict[str, Array | pa.Array]:
        """The id and the attributes as of `day`. Dates become ages in days."""
        rows, _ = self.version_rows(codes, day)
        known = pa.array(codes, pa.int32(), mask=codes == self.unknown)
        columns = {f"{self.side}_id": pa.DictionaryArray.from_arrays(known, self.ids, safe=False)}
        for attribute in self.attributes:
            values = self.versions[attribute.name].take(rows)
            if attribute.kind in ("number", "date"):
                values = values.to_numpy(zero_copy_only=False)
            columns[f"{self.side}.{attribute.name}"] = day - values if attribute.kind == "date" else values
        return columns


def version_key(codes: Array, days: Array | int) -> Array:
    """Orders by code, then day."""
    return np.asarray((codes.astype(np.int64) << _DAY_BITS) + days + 2 ** (_DAY_BITS - 1))


def load_entities(
    db: Database, side: str, table: LoadedTable | None, integer_events: bool, rules: dict[str, str]
) -> Entities:
    """Also creates the table `<side>_codes(id, code)`. `rules` are further columns to keep, as SQL."""
    listed = f"UNION ALL SELECT {ID}, {NEVER} FROM {table.name}_now WHERE {ID} NOT NULL" if table else ""
    db.execute(f"""
        CREATE OR REPLACE TABLE {side}_codes AS
        WITH mentions (id, day) AS (SELECT {side}, day - DATE '1970-01-01' FROM heeded {listed})
        SELECT id, min(day)::INTEGER AS first_day, (row_number() OVER (ORDER BY min(day), id) - 1)::INTEGER AS code
        FROM mentions GROUP BY id
    """)
    codes = db.sql(f"SELECT id, first_day FROM {side}_codes ORDER BY code").to_arrow_table()
    ids, first_day = codes["id"].combine_chunks(), codes["first_day"].to_numpy()
    if table is None:
        return Entities(side, ids, integer_events, first_day, [], np.empty(0, np.int64), {})

    attributes = type_attributes(db, replace(table, name=f"{table.name}_now"))
    wanted = {attribute.name: attribute.sql for attribute in attributes} | rules
    typed = "".join(f", {sql} AS {identifier(name)}" for name, sql in wanted.items())
    rows = db.sql(f"""
        WITH typed AS (SELECT {ID}, {TIME} {typed} FROM {table.name})
        SELECT codes.code AS "row:code", coalesce({TIME}::DATE - DATE '1970-01-01', -100000) AS "row:day", typed.*
        FROM typed JOIN {side}_codes AS codes ON codes.id = {ID}
        ORDER BY codes.code, {TIME} NULLS FIRST, typed
    """).to_arrow_table()
    versions = {name: _column(rows[name]) for name in wanted}
    keys = version_key(rows["row:code"].to_numpy(), rows["row:day"].to_numpy())
    return Entities(side, ids, integer_events and table.integer_ids, first_day, attributes, keys, versions)


def _column(column: pa.ChunkedArray) -> pa.Array:
    textual = pa.types.is_string(column.type) or pa.types.is_list(column.type)
    return coded(column) if textual else column.combine_chunks()
