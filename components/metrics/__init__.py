"""Metrics of predictions and of lists."""
