"""Scores of the form Σ wᵢxᵢ + Σ_{i<j} ⟨vᵢ, vⱼ⟩xᵢxⱼ: LR, FM and LorentzFM.

The inner product takes a sign for each dimension. For a user and an item alone, the score is
a_user + b_item + ⟨p_user, q_item⟩.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nightrank.arrays import Array, Floats, Ints, kernel
from nightrank.components.kernels.top_n import BLOCK
from nightrank.components.kernels.vector import LANES, load, padded, splat, store, total
from nightrank.components.scoring.rows import Encoded, Side
from nightrank.components.scoring.term import Term, Tiled, pool, transposed


class Products(Tiled):
    """a_user + b_item + ⟨p_user, q_item⟩, where a part is the number and then the vector."""

    def add_tile(self, users: Array, items: Array, weight: float, tile: Floats) -> None:
        _add_products(users, items, weight, tile)


@dataclass(frozen=True)
class Quadratic(Products, Term):
    linear: Floats
    vectors: Floats
    signs: Floats

    @classmethod
    def of_weights(cls, linear: Floats) -> "Quadratic":
        return cls(linear, np.empty((len(linear), 0), np.float32), np.empty(0, np.float32))

    @property
    def parameters(self) -> int:
        return self.linear.size + self.vectors.size

    @cached_property
    def _tables(self) -> tuple[Floats, Floats, Floats]:
        """Pairs are ½(‖Σv‖² - Σ‖v‖²), so each slot's own square is taken off as it is pooled."""
        return (
            padded(self.vectors),
            self.linear,
            -0.5 * np.einsum("sd,sd,d->s", *[self.vectors] * 2, self.signs),
        )

    @cached_property
    def _lane_signs(self) -> Floats:
        return padded(self.signs[None])[0]  # type: ignore[no-any-return]

    def parts(self, side: Side, rows: Encoded) -> Array:
        return pool(rows, *self._tables)

    def pair_logits(self, users: Array, items: Array, pairs: Encoded, user_rows: Ints, item_rows: Ints) -> Floats:
        logits = np.empty(len(pairs), np.float32)
        _pair_logits(users, items, self.parts(Side.PAIR, pairs), user_rows, item_rows, self._lane_signs, logits)
        return logits

    def user_block(self, users: Array) -> Array:
        block = self.item_tile(users)
        block[:, 1:] *= self.signs
        return transposed(block)

    def item_tile(self, items: Array) -> Array:
        """Each row is a side's own terms, then its vector."""
        vectors = items[:, : len(self.signs)]
        return np.column_stack([items[:, -1] + 0.5 * (vectors**2 * self.signs).sum(axis=1), vectors])


@kernel
def _pair_logits(
    users: Floats,
    items: Floats,
    pairs: Floats,
    user_rows: Ints,
    item_rows: Ints,
    signs: Floats,
    logits: Floats,
) -> None:
    width = len(signs)
    for row in range(len(logits)):
        user, item, pair = user_rows[row] * (width + 1), item_rows[row] * (width + 1), row * (width + 1)
        squares = splat(0)
        for lane in range(0, width, LANES):
            summed = load(users, user + lane) + load(items, item + lane) + load(pairs, pair + lane)
            squares += load(signs, lane) * summed * summed
        own = users[user_rows[row], width] + items[item_rows[row], width] + pairs[row, width]
        logits[row] = own + np.float32(0.5) * total(squares)


@kernel
def _add_products(users: Floats, items: Floats, weight: float, tile: Floats) -> None:
    """tile[i, u] += weight · (users[0, u] + items[i, 0] + Σ_d users[d, u]·items[i, d]), two items a pass."""
    for first in range(0, len(items), 2):
        second = min(first + 1, len(items) - 1)
        u0, u1, u2, u3 = load(users, 0), load(users, 16), load(users, 32), load(users, 48)
        x, y = items[first, 0], items[second, 0]
        a0, a1, a2, a3 = u0 + x, u1 + x, u2 + x, u3 + x
        b0, b1, b2, b3 = u0 + y, u1 + y, u2 + y, u3 + y
        for d in range(1, len(users)):
            at = d * BLOCK
            u0, u1, u2, u3 = load(users, at), load(users, at + 16), load(users, at + 32), load(users, at + 48)
            x, y = items[first, d], items[second, d]
            a0, a1, a2, a3 = a0 + u0 * x, a1 + u1 * x, a2 + u2 * x, a3 + u3 * x
            b0, b1, b2, b3 = b0 + u0 * y, b1 + u1 * y, b2 + u2 * y, b3 + u3 * y
        for item, sums in ((first, (a0, a1, a2, a3)), (second, (b0, b1, b2, b3))):
            for quarter in range(4):
                at = item * BLOCK + quarter * LANES
                store(tile, at, load(tile, at) + weight * sums[quarter])
            if first == second:
                break
