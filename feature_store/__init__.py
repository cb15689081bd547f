"""DuckDB and Parquet: sources, stored events and point-in-time features."""
