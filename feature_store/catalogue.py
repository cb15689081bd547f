"""Which items may be listed on a day, and which of them share a capped attribute."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from nightrank.arrays import Flags, Floats, Ints
from nightrank.config import Config
from nightrank.errors import ConfigError, DataError
from nightrank.feature_store.attributes import typed_sql
from nightrank.feature_store.casts import as_text
from nightrank.feature_store.database import Database, identifier
from nightrank.feature_store.delimited import column_key
from nightrank.feature_store.entities import Entities
from nightrank.feature_store.expressions import parse_expression
from nightrank.feature_store.side_tables import GONE, ID, LoadedTable


@dataclass(frozen=True)
class Catalogue:
    config: Config
    items: Entities
    passes_by_id: Flags | None
    """`items.where`, when there is no items table."""

    @classmethod
    def load(cls, db: Database, config: Config, items: Entities) -> "Catalogue":
        for attribute in items.attributes:
            if attribute.kind == "tags" and attribute.name in map(column_key, config.ranking.max_per):
                raise ConfigError(f'ranking.max_per: "{attribute.name}" holds several values for an item.')
        if config.items.path or not config.items.where:
            return cls(config, items, None)
        name = column_key(config.items.id or config.events.item)
        relation = f"(SELECT id AS {identifier(name)}, code AS {ID} FROM item_codes)"
        condition = _condition(db, config.items.where, relation, {name: "VARCHAR"}, name)
        passes = db.execute(f"SELECT {condition} AS passes FROM {relation} ORDER BY {ID}").fetchnumpy()
        return cls(config, items, np.append(passes["passes"], False))

    def eligible(self, day: int, idle_days: Floats) -> Flags:
        """A flag for each item code, given the days since each one's last event."""
        items = self.items
        codes = np.arange(items.unknown + 1)
        eligible = codes < items.seen_before(day)
        if self.config.items.path:
            rows, earlier = items.version_rows(codes, day)
            eligible = (eligible | earlier) & rows.is_valid().to_numpy(zero_copy_only=False)
            eligible &= self._rule("rule:where", rows) != 0
            eligible &= ~(self._rule("rule:from", rows) > day) & ~(self._rule("rule:until", rows) < day)
        if self.passes_by_id is not None:
            eligible &= self.passes_by_id
        if self.config.ranking.inactive_days:
            eligible &= ~(idle_days > self.config.ranking.inactive_days)
        return eligible

    def groups(self, day: int) -> Ints:
        """Each item's value of the `ranking.max_per` attribute, as a code; -1 where no cap applies."""
        codes = np.arange(self.items.unknown + 1)
        if "rule:group" not in self.items.versions:
            return np.full(len(codes), -1, np.int32)
        rows, _ = self.items.version_rows(codes, day)
        return np.array(self.items.versions["rule:group"].indices.take(rows).fill_null(-1), np.int32)

    def _rule(self, name: str, rows: pa.Array) -> Floats:
        """NaN, which passes every rule, where none is set."""
        column = self.items.versions.get(name, pa.nulls(len(self.items.version_keys), pa.float32()))
        return np.asarray(column.take(rows).to_numpy(zero_copy_only=False), np.float32)


def rule_columns(db: Database, config: Config, table: LoadedTable | None) -> dict[str, str]:
    """SQL over the items table for each rule that the config sets."""
    if table is None:
        return {}
    where = config.items.where
    condition = _condition(db, where, table.name, table.types, table.id_column) if where else "true"
    rules = {"rule:where": f"({condition} AND NOT {GONE})::FLOAT"}
    for end, column in (("from", config.items.available_from), ("until", config.items.available_until)):
        if column:
            day = rules[f"rule:{end}"] = typed_sql(table, column_key(column), "date")
            written = as_text(identifier(column_key(column)))
            # Placeholders such as 9999-12-31 mean "no limit"; anything else that is no date is a mistake.
            faulty = f"{written} IS NOT NULL AND {day} IS NULL AND {written} NOT SIMILAR TO '(9999|0001)-.*'"
            for (value,) in db.execute(f"SELECT {written} FROM {table.name} WHERE {faulty} LIMIT 1").fetchall():
                raise DataError(f'items.available_{end}: "{value}" is not a date. Set items.time_format.')
    for column in config.ranking.max_per:
        rules["rule:group"] = typed_sql(table, column_key(column), "category")
    return rules


def _condition(db: Database, where: str, relation: str, types: dict[str, str], id_column: str) -> str:
    expression = parse_expression(where, "items.where")
    for column in expression.columns:
        if column_key(column) not in types:
            raise ConfigError(f'items.where: without items.path it sees "{id_column}" alone, not "{column}".')
    condition = f"try(coalesce({expression.to_sql(db, relation, types, condition=True)}, false))"
    faulty = f"SELECT {identifier(id_column)} FROM {relation} WHERE {condition} IS NULL LIMIT 1"
    for (item,) in db.execute(faulty).fetchall():
        raise DataError(f'items.where: a value of item "{item}" is not of the type that "{where}" needs.')
    return condition
