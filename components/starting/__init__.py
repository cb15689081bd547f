"""Proposing a first config from a user's files."""
