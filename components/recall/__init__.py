"""Channels that propose candidates, and the features of a user-item pair."""
