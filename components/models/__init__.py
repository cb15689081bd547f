"""Learners: each turns encoded rows into scoring terms."""
