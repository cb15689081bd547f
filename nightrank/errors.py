"""Failures that a user can put right. Each message names the thing, the place and the remedy."""

import difflib
from collections.abc import Iterable


class NightrankError(Exception):
    """The work failed and nothing was published."""

    exit_status = 1


class ConfigError(NightrankError):
    """The config or the command line is wrong."""

    exit_status = 2


class DataError(NightrankError):
    """An input cannot be read, or fails a check."""


class ModelError(NightrankError):
    """A model cannot be trained, loaded or applied."""


def did_you_mean(wrong: str, valid: Iterable[str]) -> str:
    """A sentence naming the nearest valid name, or nothing when none is near."""
    folded = {name.casefold(): name for name in valid}
    wrong = wrong.casefold()[:200]
    near = difflib.get_close_matches(wrong, folded, n=1) or [name for name in folded if wrong in name]
    return f' Did you mean "{folded[near[0]]}"?' if near else ""


def printable(text: str) -> str:
    """A user's text for one line of a terminal or a comment: control characters are spelled out."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
