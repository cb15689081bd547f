"""Keeping each user's best allowed items. Every list in nightrank is cut here, under the same rules.

A list is a row of `items` and of `scores`, best first, with -1 and -inf in its empty places.
Of two equal scores, the lower item code wins.
"""

from typing import NamedTuple

import numpy as np

from nightrank.arrays import Flags, Floats, Ints, Offsets, Scalar, inlined, kernel
from nightrank.components.kernels.vector import (
    LANES,
    SCRATCH,
    count_bits,
    inserted,
    lanes_at_least,
    load,
    load_first,
    lowest_bit,
    scratch,
    splat,
    splat_bits,
    store,
    store_first,
)

BLOCK = 4 * LANES
"""The users whose scores for one item fill a row of a tile."""
_ROWS_A_SIFT = SCRATCH // BLOCK
_MOVED_TOGETHER = 8 * LANES


class Allowed(NamedTuple):
    """The rules for a run of users."""

    eligible: Flags
    excluded_offsets: Offsets
    excluded: Ints
    """Each user's forbidden items, sorted."""
    groups: Ints
    """By item; -1 is in no group."""
    cap: int
    """How many items of a list may share a group."""


class Lists(NamedTuple):
    items: Ints
    scores: Floats


def empty_lists(users: int, length: int) -> Lists:
    return Lists(np.full((users, length), -1, np.int32), np.full((users, length), -np.inf, np.float32))


@inlined
def _beats(score: float, item: int, rival_score: float, rival: int) -> bool:
    return (score > rival_score) | ((score == rival_score) & (item < rival))


@inlined
def offer(items: Ints, scores: Floats, allowed: Allowed, user: int, item: Scalar, score: Scalar) -> None:
    """Put the item in the user's list if it belongs there.

    When its group is full it competes with that group's worst instead of the list's. The result is
    the same as walking down the sorted catalogue and skipping items whose group is full.
    """
    place = items.shape[1] - 1
    if _beats(score, item, scores[user, place], items[user, place]) and allowed.eligible[item]:
        low = allowed.excluded_offsets[user]
        left = allowed.excluded_offsets[user + 1] - low
        while left > 1:
            half = left >> 1
            low += half * (allowed.excluded[np.uint64(low + half)] <= item)
            left -= half
        wanted = left == 0 or allowed.excluded[low] != item
        group = allowed.groups[item]
        if wanted and group >= 0:
            members = 0
            for at in range(items.shape[1]):
                members += items[user, at] >= 0 and allowed.groups[items[user, at]] == group
                if members == allowed.cap:
                    place = at
                    wanted = _beats(score, item, scores[user, at], items[user, at])
                    break
        if wanted:
            # No branch here depends on where the item lands, which could not be predicted.
            row, to = user * items.shape[1], 0
            for at in range(0, place, LANES):
                lower = lanes_at_least(score, load_first(scores, row + at, place - at))
                to += count_bits(~lower & ((1 << min(place - at, LANES)) - 1))
            while to < place and scores[user, to] == score and items[user, to] < item:
                to += 1
            items_before, scores_before = splat(0), splat(0)
            for at in range(to & -_MOVED_TOGETHER, place + 1, LANES):
                count = place + 1 - at
                these_items, these_scores = load_first(items, row + at, count), load_first(scores, row + at, count)
                store_first(items, row + at, count, inserted(items_before, these_items, to - at, splat_bits(item)))
                store_first(scores, row + at, count, inserted(scores_before, these_scores, to - at, score))
                items_before, scores_before = these_items, these_scores


@kernel
def offer_tile(lists: Lists, allowed: Allowed, first_user: int, tile: Floats, tile_items: Ints, blank: float) -> None:
    """Offer tile[i, u], the score of tile_items[i] for user first_user + u, and leave the tile `blank`."""
    items, scores = lists
    worst, found, found_scores = scratch(np.float32), scratch(np.int32), scratch(np.float32)
    for first in range(0, len(tile_items), _ROWS_A_SIFT):
        for lane in range(BLOCK):
            worst[lane] = scores[first_user + lane, -1] if first_user + lane < len(items) else np.nan
        # Sifting first leaves the insertions independent of one another, so they overlap.
        count = 0
        for row in range(first, min(first + _ROWS_A_SIFT, len(tile_items))):
            hopeful = 0
            for at in range(0, BLOCK, LANES):
                hopeful |= lanes_at_least(load(tile, row * BLOCK + at), load(worst, at)) << at
            while hopeful:
                found[count] = cell = row * BLOCK + lowest_bit(hopeful)
                found_scores[count] = tile[row, cell % BLOCK]
                hopeful, count = hopeful & (hopeful - 1), count + 1
            for at in range(0, BLOCK, LANES):
                store(tile, row * BLOCK + at, blank)
        for at in range(count):
            offer(
                items, scores, allowed, first_user + found[at] % BLOCK, tile_items[found[at] // BLOCK], found_scores[at]
            )


@kernel
def offer_runs(lists: Lists, allowed: Allowed, offsets: Offsets, run_items: Ints, run_scores: Floats) -> None:
    """Offer each user their own run of distinct items. An item of -1 is no item."""
    items, scores = lists
    for user in range(len(items)):
        for at in range(offsets[user], offsets[user + 1]):
            if run_items[at] >= 0:
                offer(items, scores, allowed, user, run_items[at], run_scores[at])


@kernel
def offer_ranking(lists: Lists, allowed: Allowed, ranking: Ints, item_scores: Floats) -> None:
    """Offer everyone the same items, best first, until their list is full."""
    items, scores = lists
    for user in range(len(items)):
        for item in ranking:
            offer(items, scores, allowed, user, item, item_scores[item])
            if items[user, -1] >= 0:
                break
