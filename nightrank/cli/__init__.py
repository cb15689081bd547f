"""The `nightrank` command."""
