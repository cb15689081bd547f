"""SQL that turns a source column into an id, a time or a label.

Each value is read on its own, so that no later row can change how an earlier one is read.
"""

from nightrank.config.inputs import EXCEL
from nightrank.feature_store.database import literal

_INTEGERS = {f"{sign}{size}" for sign in ("", "U") for size in ("TINYINT", "SMALLINT", "INTEGER", "BIGINT")}

_YEAR_FIRST = ["%Y-%m-%d %H:%M:%S %z", "%Y-%m-%d %I:%M:%S %p", "%Y-%m-%d %I:%M %p"]
_YEAR_LAST = [
    day + time
    for day in ("%d.%m.%Y", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%d %B %Y", "%B %d, %Y")
    for time in (" %H:%M:%S", " %H:%M", "")
]
"""The forms in which day and month cannot be mistaken for each other."""
_TYPOGRAPHIC = "\u2212\uff0e" + "".join(chr(0xFF10 + digit) for digit in range(10))
"""The minus sign, and the full-width point and digits."""
SERIAL_DAYS = "BETWEEN 20000 AND 80000"
"""A spreadsheet's numbers for the days from 1954 to 2119."""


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


def as_number(column: str, decimal_comma: bool, certain: bool = False) -> str:
    """Text ready for a cast: a decimal point, a leading minus, and neither a currency sign nor grouped thousands.

    Unless the decimal comma is `certain`, a lone point is a decimal point too.
    """
    group, point = ("[. \xa0\u202f]", ",") if decimal_comma else ("[, \xa0\u202f]", "[.]")
    grouped = rf"[-+]?[1-9]\d{{0,2}}({group}\d{{3}})+({point}\d+)?"
    # Accountants' negatives, (12.50) and 12.50-, need their cents: (0,10) and 18- are ranges.
    amount = r"[$€£¥₹]?[\d.]+,\d+" if decimal_comma else r"[$€£¥₹]?[\d,]+\.\d+"
    written = f"translate({as_text(column)}, {literal(_TYPOGRAPHIC)}, '-.0123456789')"
    signed = rf"regexp_replace({written}, '^\(({amount})\)$|^({amount})-$', '-\1\2')"
    text = rf"regexp_replace({signed}, '^(-?)[$€£¥₹] ?|[ {chr(0xA0)}]?[$€£¥₹]$', '\1')"
    plain = f"if(regexp_full_match({text}, {literal(grouped)}), regexp_replace({text}, '{group}', '', 'g'), {text})"
    plain = f"replace({plain}, ',', '.')" if decimal_comma else plain
    return plain if certain else f"if(try_cast({column} AS DOUBLE) IS NULL, {plain}, {column}::VARCHAR)"


def as_any_text(sql: str) -> str:
    """A computed value, whose type is not known beforehand. 3.0 reads as 3."""
    return rf"regexp_replace(({sql})::VARCHAR, '^(-?\d+)\.0$', '\1')"


def as_time(column: str, sql_type: str, time_format: str | None) -> str:
    """A TIMESTAMPTZ, or null. A time with no offset is in the project's zone."""
    text = as_text(column, sql_type)
    if sql_type.startswith(("TIMESTAMP", "DATE")):
        parsed = f"{column}::{'TIMESTAMPTZ' if 'ZONE' in sql_type else 'TIMESTAMP::TIMESTAMPTZ'}"
    elif time_format == EXCEL:
        days = f"try_cast(replace({text}, ',', '.') AS DOUBLE)"
        local = f"TIMESTAMP '1899-12-30' + to_seconds(round({days} * 86400))"
        parsed = f"CASE WHEN {days} {SERIAL_DAYS} THEN ({local})::TIMESTAMPTZ END"
    elif time_format:
        parsed = f"try_strptime({text}, {literal(time_format)})::TIMESTAMPTZ"
    elif is_number(sql_type):
        parsed = _from_number(column)
    else:
        # DuckDB would take 01/02/24 for the year 1, so the year must come first and in full.
        parsed = rf"""CASE
            WHEN regexp_matches({text}, '^\d{{4}}[-/]')
                THEN coalesce(try_cast({text} AS TIMESTAMPTZ), try_strptime({text}, {_YEAR_FIRST}))
            WHEN regexp_matches({text}, '^\w+[-. ]\w+[-., ]+\d{{4}}') THEN try_strptime({text}, {_YEAR_LAST})
            ELSE {_from_number(column)} END"""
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
