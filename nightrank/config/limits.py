"""The sizes past which an input is refused. Each is far above real use."""

MAX_LINE_BYTES = 2_000_000
"""Also of one cell of a Parquet table."""
MAX_COLUMNS = 10_000
MAX_CELL_VALUES = 10_000
MAX_TOP_N = 10_000
MAX_EXPRESSION_COLUMNS = 500
"""Mentions of a column in one SQL expression."""
MAX_CONFIG_BYTES = 1_000_000
"""With every YAML alias written out."""
MAX_CONFIG_DEPTH = 20
