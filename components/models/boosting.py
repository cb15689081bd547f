"""Growing trees with XGBoost, and turning them into a Forest. Scoring never needs XGBoost."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xgboost

from nightrank.arrays import Array, Floats, blocks
from nightrank.components.models.leaf_values import derivatives
from nightrank.components.models.learner import EarlyStopping, Lesson
from nightrank.components.scoring.forest import Forest
from nightrank.components.scoring.leaf_moves import WORD
from nightrank.components.scoring.rows import Rows

_SKETCH_ROWS = 30_000
_CHECK_EVERY = 5
_FULL_WORD = 2**WORD - 1


@dataclass(frozen=True)
class Grown:
    booster: xgboost.Booster
    trees: list[dict[str, Any]]
    widths: Sequence[int]
    curve: dict[int, float]

    @classmethod
    def of(cls, booster: xgboost.Booster, rows: Rows, curve: dict[int, float]) -> "Grown":
        trees = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
        return cls(booster, trees, [side.dense.shape[1] for side in rows.sides], curve)

    @property
    def importance(self) -> Array:
        gains = np.zeros(sum(self.widths))
        for name, gain in self.booster.get_score(importance_type="total_gain").items():
            gains[int(name[1:])] = gain
        return gains / max(gains.sum(), 1e-300)

    def forest(self) -> Forest:
        values: list[list[float]] = []
        splits = []
        for tree in self.trees:
            nodes, spans = _leaves_in_order(tree)
            numbers, first_word = tree["split_conditions"], len(values)
            for block in blocks(len(nodes), WORD):
                values.append([numbers[node] for node in nodes[block]] + [0.0] * (WORD + 1 - len(nodes[block])))
            for node, (low, middle, high) in spans.items():
                below, above = (1 << middle) - (1 << low), (1 << high) - (1 << middle)
                for word in range(low // WORD, (high - 1) // WORD + 1):
                    masks = [~lost >> word * WORD & _FULL_WORD for lost in (above, below)]
                    splits.append((first_word + word, tree["split_indices"][node], numbers[node], masks))
        words, columns, thresholds, masks = ([split[at] for split in splits] for at in range(4))
        return Forest(
            np.array(self.widths, np.int32),
            np.array(values, np.float32),
            np.array(words, np.int32),
            np.array(columns, np.int32),
            np.array(thresholds, np.float32),
            np.array(masks, np.uint64).reshape(-1, 2),
        )


def grow(lesson: Lesson, settings: dict[str, Any], max_trees: int) -> Grown:
    """Boost from the base logit, which the trees do not include."""
    train, base_logit = lesson.train, np.float32(lesson.base_logit)
    booster, matrices = _prepare(lesson, settings)

    def objective(margins: Array, _: object) -> tuple[Floats, Floats]:
        return derivatives(margins + base_logit, train.labels, lesson.ratings)

    stopping = EarlyStopping(lesson.valid.labels, lesson.ratings, patience=4 * _CHECK_EVERY) if lesson.valid else None
    trees = max_trees if stopping else lesson.rounds[0]
    for tree in range(1, trees + 1):
        booster.update(matrices[0], tree - 1, objective)
        if stopping and (tree % _CHECK_EVERY == 0 or tree == trees):
            stopping.improves(tree, booster.predict(matrices[1], output_margin=True) + base_logit)
            if stopping.exhausted:
                break
    return Grown.of(booster[: stopping.best_round if stopping else trees], train, stopping.curve if stopping else {})


def bag(lesson: Lesson, settings: dict[str, Any], trees: int) -> Grown:
    """Each tree fits the labels' distance from their mean, on a bootstrap sample of its own."""
    booster, [matrix] = _prepare(replace(lesson, valid=None), settings)
    rng, labels = np.random.default_rng(lesson.seed), lesson.train.labels
    gaps, _ = derivatives(np.full(len(labels), labels.mean(), np.float32), labels, ratings=True)

    def objective(*_: object) -> tuple[Floats, Floats]:
        draws = np.bincount(rng.integers(len(labels), size=len(labels)), minlength=len(labels)).astype(np.float32)
        return gaps * draws, draws

    for tree in range(trees):
        booster.update(matrix, tree, objective)
    return Grown.of(booster, lesson.train, {})


def _prepare(lesson: Lesson, settings: dict[str, Any]) -> tuple[xgboost.Booster, list[xgboost.QuantileDMatrix]]:
    train, shape = lesson.train, {"max_bin": settings["max_bin"], "nthread": lesson.threads}
    bins = xgboost.QuantileDMatrix(train.joined(slice(None, None, -(-len(train) // _SKETCH_ROWS))), **shape)
    matrices = [
        xgboost.QuantileDMatrix(rows.joined(slice(None)), ref=bins, **shape) for rows in (train, lesson.valid) if rows
    ]
    return xgboost.Booster({**settings, **shape, "base_score": 0, "seed": lesson.seed}, matrices), matrices


def _leaves_in_order(tree: dict[str, Any]) -> tuple[list[int], dict[int, tuple[int, int, int]]]:
    """The leaves from left to right, and for each split the runs [low, middle) and [middle, high) under it."""
    leaves: list[int] = []
    spans = {}

    def visit(node: int) -> None:
        if tree["left_children"][node] < 0:
            leaves.append(node)
            return
        low = len(leaves)
        visit(tree["left_children"][node])
        middle = len(leaves)
        visit(tree["right_children"][node])
        spans[node] = low, middle, len(leaves)

    visit(0)
    return leaves, spans
