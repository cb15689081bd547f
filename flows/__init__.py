"""Prefect flows: they order the steps and hold no logic of their own."""
