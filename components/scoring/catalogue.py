"""Exact top-N over a whole catalogue, a tile at a time."""

from collections.abc import Sequence

from nightrank.arrays import Array, Ints, blocks
from nightrank.components.kernels.top_n import BLOCK, Allowed, Lists, empty_lists, offer_tile
from nightrank.components.kernels.vector import aligned_zeros
from nightrank.components.scoring.term import Tiled


class CatalogueScorer:
    """Ranks the items `item_codes` by intercept + Σ weight·term. `item_parts` are by term, then by code."""

    def __init__(
        self,
        terms: Sequence[Tiled],
        weights: Sequence[float],
        intercept: float,
        item_parts: Sequence[Array],
        item_codes: Ints,
    ) -> None:
        self._terms, self._weights, self._intercept = terms, weights, intercept
        self._tile_items = max(1, min(len(item_codes), max(term.tile_items for term in terms)))
        self._tiles = [
            (codes, [term.item_tile(parts.take(codes, axis=0)) for term, parts in zip(terms, item_parts, strict=True)])
            for codes in (item_codes[block] for block in blocks(len(item_codes), self._tile_items))
        ]

    def top(self, user_parts: Sequence[Array], allowed: Allowed, length: int) -> Lists:
        lists = empty_lists(len(user_parts[0]), length)
        tile = aligned_zeros(self._tile_items, BLOCK)
        tile.fill(self._intercept)
        for block in blocks(len(lists.items), BLOCK):
            users = [term.user_block(parts[block]) for term, parts in zip(self._terms, user_parts, strict=True)]
            for codes, items in self._tiles:
                for at, term in enumerate(self._terms):
                    term.add_tile(users[at], items[at], self._weights[at], tile)
                offer_tile(lists, allowed, block.start, tile, codes, self._intercept)
        return lists
