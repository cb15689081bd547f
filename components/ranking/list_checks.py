"""The last look at lists before they are written. It shares no code with the selection that it checks."""

import numpy as np

from nightrank.arrays import Array, owners_of
from nightrank.components.kernels.top_n import Allowed
from nightrank.components.ranking.rankers import Ranked
from nightrank.errors import NightrankError


def check_lists(ranked: Ranked, allowed: Allowed) -> None:
    items, filled = ranked.items, ranked.items >= 0
    users, size = len(items), len(allowed.eligible)
    listed = np.sort(np.where(filled, np.arange(users)[:, None] * size + items, -1), axis=1)
    listed = listed[listed >= 0]
    excluded = owners_of(allowed.excluded_offsets).astype(np.int64) * size + allowed.excluded
    scores = np.where(filled, ranked.scores, -1)
    faults = {
        "a score is not finite": not np.isfinite(scores).all(),
        "a list is out of order": (np.diff(scores, axis=1) > 0).any(),
        "an item is listed twice": (np.diff(listed) == 0).any(),
        "an item that is not available is listed": not allowed.eligible[items[filled]].all(),
        "an excluded item is listed": (
            np.searchsorted(listed, excluded) != np.searchsorted(listed, excluded, "right")
        ).any(),
        "too many items share an attribute": _over_cap(items, allowed),
        "a list is shorter than it could be": _needlessly_short(filled, allowed),
    }
    for fault in (fault for fault, found in faults.items() if found):
        raise NightrankError(f"The lists failed their check and were not published: {fault}.")


def _over_cap(items: Array, allowed: Allowed) -> bool:
    if not allowed.cap:
        return False
    groups = np.sort(np.where(items >= 0, allowed.groups[items], -1), axis=1)
    return bool(((groups[:, allowed.cap :] == groups[:, : -allowed.cap]) & (groups[:, allowed.cap :] >= 0)).any())


def _needlessly_short(filled: Array, allowed: Allowed) -> bool:
    short = np.flatnonzero(~filled[:, -1])
    if not len(short):
        return False
    # Group 0 here holds the items that no cap applies to.
    stock = np.bincount(allowed.groups[allowed.eligible] + 1, minlength=1)
    for user in short:
        excluded = allowed.excluded[allowed.excluded_offsets[user] : allowed.excluded_offsets[user + 1]]
        left = stock - np.bincount(allowed.groups[excluded[allowed.eligible[excluded]]] + 1, minlength=len(stock))
        if filled[user].sum() < left[0] + np.minimum(left[1:], allowed.cap).sum():
            return True
    return False
