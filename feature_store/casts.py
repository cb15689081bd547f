"""SQL that turns a source column into an id, a time or a label.

Each value is read on its own, so that no later row can change how an earlier one is read.
"""

from nightrank.feature_store.database import literal

_INTEGERS = {f"{sign}{size}" for sign in ("", "U") for size in ("TINYINT", "SMALLINT", "INTEGER", "BIGINT")}


def is_number(sql_type: str) -> bool:
    return sql_type in _INTEGERS or sql_type in ("FLOAT", "DOUBLE") or sql_type.startswith("DECIMAL")


def as_text(column: str, sql_type: str = "VARCHAR") -> str:
    """Text keeps its spelling, a blank is null, and a whole float reads like the integer."""
    if sql_type in _INTEGERS:
        return f"{column}::VARCHAR"
    if is_number(sql_type):
        whole = f"{column} = trunc({column}) AND abs({column}) < 1e38"
        return f"CASE WHEN {whole} THEN {column}::HUGEINT::VARCHAR ELSE nullif({column}::VARCHAR, 'nan') END"
    return f"nullif(trim({column}::VARCHAR), '')"


def as_any_text(sql: str) -> str:
    """A computed value, whose type is not known beforehand. 3.0 reads as 3."""
    return rf"regexp_replace(({sql})::VARCHAR, '^(-?\d+)\.0$', '\1')"


def as_time(column: str, sql_type: str, time_format: str | None) -> str:
    """A TIMESTAMPTZ, or null. A time with no offset is in the project's zone."""
    text = as_text(column, sql_type)
    if sql_type.startswith(("TIMESTAMP", "DATE")):
        parsed = f"{column}::{'TIMESTAMPTZ' if 'ZONE' in sql_type else 'TIMESTAMP::TIMESTAMPTZ'}"
    elif time_format:
        parsed = f"try_strptime({text}, {literal(time_format)})::TIMESTAMPTZ"
    elif is_number(sql_type):
        parsed = _from_number(column)
    else:
        # DuckDB would take 01/02/24 for the year 1, so the year must come first and in full.
        parsed = rf"""CASE WHEN NOT regexp_matches({text}, '^\d{{4}}[-/]') THEN {_from_number(column)}
            ELSE coalesce(
                try_cast({text} AS TIMESTAMPTZ),
                try_strptime({text}, ['%Y-%m-%d %H:%M:%S %z', '%Y-%m-%d %I:%M:%S %p', '%Y-%m-%d %I:%M %p'])
            ) END"""
    return f"try({parsed})"


def is_plausible(time: str) -> str:
    """Outside these years a time is a placeholder or a misread, such as a zero."""
    return f"{time} BETWEEN TIMESTAMPTZ '1900-01-01' AND TIMESTAMPTZ '2200-01-01'"


def _from_number(column: str) -> str:
    """Digits are a calendar date when they spell one, else an epoch whose size gives its unit."""
    number = f"try_cast({column} AS DOUBLE)"
    whole = f"try_cast({column} AS BIGINT)"
    return f"""CASE
        WHEN {number} BETWEEN 19000101 AND 21991231
            THEN try_strptime({whole}::VARCHAR, '%Y%m%d')::TIMESTAMPTZ
        WHEN {number} BETWEEN 19700101e6 AND 22000101e6
            THEN try_strptime({whole}::VARCHAR, '%Y%m%d%H%M%S')::TIMESTAMPTZ
        WHEN {number} < 1e8 THEN NULL
        WHEN {number} < 1e11 THEN to_timestamp({number})
        WHEN {number} < 1e14 THEN make_timestamptz({whole} * 1000)
        WHEN {number} < 1e17 THEN make_timestamptz({whole})
        ELSE make_timestamptz({whole} // 1000) END"""


def as_label(column: str) -> str:
    """'1', '0' or '-1'. Any other value stays as it was written, for validation to name."""
    text = as_text(column)
    return f"""CASE
        WHEN {text} IN ('0', '1') THEN {text}
        WHEN lower({text}) IN ('true', 't', 'yes', 'y') THEN '1'
        WHEN lower({text}) IN ('false', 'f', 'no', 'n') THEN '0'
        WHEN try_cast({text} AS DOUBLE) IN (-1, 0, 1) THEN {text}::DOUBLE::INTEGER::VARCHAR
        ELSE {text} END"""
