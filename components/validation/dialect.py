"""A read-only SQLAlchemy dialect, through which Great Expectations queries an open DuckDB database.

Great Expectations has no DuckDB source, and it fetches results after a rollback, which the usual
DuckDB dialect cannot survive.
"""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import duckdb
import sqlalchemy
from sqlalchemy.dialects import registry
from sqlalchemy.engine.default import DefaultDialect

from nightrank.feature_store.database import Database, column_types, identifier

_OPEN: dict[str, Database] = {}
_TYPES = {
    "BIGINT": sqlalchemy.BIGINT,
    "BOOLEAN": sqlalchemy.BOOLEAN,
    "DATE": sqlalchemy.DATE,
    "DOUBLE": sqlalchemy.DOUBLE,
    "FLOAT": sqlalchemy.FLOAT,
    "INTEGER": sqlalchemy.INTEGER,
}


class ReadOnlyDuckDB(DefaultDialect):
    name = driver = "nightrank_duckdb"
    default_paramstyle = "qmark"
    supports_native_boolean = True
    supports_statement_cache = True

    @classmethod
    def import_dbapi(cls) -> Any:
        return duckdb

    def connect(self, *_: Any, **arguments: Any) -> Any:
        return _OPEN[arguments["database"]].cursor()

    def do_commit(self, dbapi_connection: Any) -> None: ...

    def do_rollback(self, dbapi_connection: Any) -> None: ...

    def has_table(self, connection: Any, table_name: str, schema: str | None = None, **_: Any) -> bool:
        return True

    def get_columns(self, connection: Any, table_name: str, schema: str | None = None, **_: Any) -> Any:
        columns = column_types(connection.connection.cursor(), identifier(str(table_name)))
        return [
            {"name": name, "type": _TYPES.get(kind, sqlalchemy.VARCHAR)(), "nullable": True, "default": None}
            for name, kind in columns.items()
        ]


registry.register(ReadOnlyDuckDB.name, __name__, ReadOnlyDuckDB.__name__)


@contextmanager
def sqlalchemy_url(db: Database) -> Iterator[str]:
    key = uuid.uuid4().hex
    _OPEN[key] = db
    try:
        yield f"{ReadOnlyDuckDB.name}:///{key}"
    finally:
        del _OPEN[key]
