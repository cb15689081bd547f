"""A fitted model: a weighted sum of terms, and an intercept.

Calibration, the correction for down-sampling and blending are all affine in the logit, so each is
just another set of weights and is saved with the model.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from nightrank.arrays import Array, Floats, Ints, blocks
from nightrank.components.scoring.catalogue import CatalogueScorer
from nightrank.components.scoring.rows import Encoded, Rows, Side
from nightrank.components.scoring.term import Term

_ROWS_AT_A_TIME = 65536


@dataclass(frozen=True)
class Predictor:
    terms: tuple[Term, ...]
    weights: tuple[float, ...]
    intercept: float

    @classmethod
    def of(cls, *terms: Term, intercept: float = 0.0) -> "Predictor":
        return cls(terms, (1.0,) * len(terms), intercept)

    @classmethod
    def weighted(cls, members: Sequence["Predictor"], weights: Sequence[float], shift: float) -> "Predictor":
        scaled = list(zip(members, weights, strict=True))
        return cls(
            tuple(term for member in members for term in member.terms),
            tuple(weight * own for member, weight in scaled for own in member.weights),
            shift + sum(weight * member.intercept for member, weight in scaled),
        )

    @property
    def parameters(self) -> int:
        return sum(term.parameters for term in self.terms)

    def parts(self, side: Side, rows: Encoded) -> list[Array]:
        return [term.parts(side, rows) for term in self.terms]

    def pair_logits(
        self, users: list[Array], items: list[Array], pairs: Encoded, user_rows: Ints, item_rows: Ints
    ) -> Floats:
        logits = np.full(len(pairs), self.intercept, np.float32)
        for term, weight, user, item in zip(self.terms, self.weights, users, items, strict=True):
            logits += np.float32(weight) * term.pair_logits(user, item, pairs, user_rows, item_rows)
        return logits

    def logits(self, rows: Rows) -> Floats:
        logits = np.empty(len(rows), np.float32)
        for block in blocks(len(rows), _ROWS_AT_A_TIME):
            some = rows.take(block) if len(rows) > _ROWS_AT_A_TIME else rows
            users, items = self.parts(Side.USER, some.users), self.parts(Side.ITEM, some.items)
            logits[block] = self.pair_logits(users, items, some.pairs, some.user_rows, some.item_rows)
        return logits

    def catalogue(self, item_parts: list[Array], item_codes: Ints) -> CatalogueScorer:
        return CatalogueScorer(self.terms, self.weights, self.intercept, item_parts, item_codes)
