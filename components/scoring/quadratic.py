"""Scores of the form Σ wᵢxᵢ + Σ_{i<j} ⟨vᵢ, vⱼ⟩xᵢxⱼ: LR, FM and LorentzFM.

The inner product takes a sign for each dimension. For a user and an item alone, the score is
a_user + b_item + ⟨p_user, q_item⟩.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nightrank.arrays import Array, Floats, Ints, Scalar, inlined, kernel
from nightrank.components.kernels.top_n import BLOCK
from nightrank.components.kernels.vector import LANES, Vector, load, padded, prefetch, splat, store, total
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
    """tile[i, u] += weight · (users[0, u] + items[i, 0] + Σ_k users[k, u]·items[i, k]).

    A pass takes six items and half of the users, which needs few loads for each product.
    """
    last, one = len(items) - 1, splat(1)
    for first in range(0, len(items), 6):
        a, b, c = items[first], items[min(first + 1, last)], items[min(first + 2, last)]
        d, e, f = items[min(first + 3, last)], items[min(first + 4, last)], items[min(first + 5, last)]
        for half in (0, 2 * LANES):
            own, u = (load(users, half), load(users, half + LANES)), (one, one)
            sa, sb, sc = _plus(own, u, a[0]), _plus(own, u, b[0]), _plus(own, u, c[0])
            sd, se, sf = _plus(own, u, d[0]), _plus(own, u, e[0]), _plus(own, u, f[0])
            for k in range(1, len(users)):
                prefetch(items, (first + 24) * len(users) + 6 * k)
                u = load(users, k * BLOCK + half), load(users, k * BLOCK + half + LANES)
                sa, sb, sc = _plus(sa, u, a[k]), _plus(sb, u, b[k]), _plus(sc, u, c[k])
                sd, se, sf = _plus(sd, u, d[k]), _plus(se, u, e[k]), _plus(sf, u, f[k])
            for item, sums in enumerate((sa, sb, sc, sd, se, sf), first):
                if item <= last:
                    at = item * BLOCK + half
                    store(tile, at, load(tile, at) + weight * sums[0])
                    store(tile, at + LANES, load(tile, at + LANES) + weight * sums[1])


@inlined
def _plus(sums: tuple[Vector, Vector], vectors: tuple[Vector, Vector], factor: Scalar) -> tuple[Vector, Vector]:
    return sums[0] + vectors[0] * factor, sums[1] + vectors[1] * factor
