"""Checks on the data, run by Great Expectations."""
