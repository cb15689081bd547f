"""Fitted models as sums of terms that split into a user part and an item part."""
