"""Which features drive a score, for any model: Shapley values, sampled through the model's own scoring."""

import re
from collections.abc import Iterable

import numpy as np

from nightrank.arrays import Array, Ints
from nightrank.components.encoding import Examples
from nightrank.components.model import Model
from nightrank.components.recall.recall import Recall
from nightrank.feature_store.counters import HALF_LIVES
from nightrank.feature_store.frame import Frame

_HORIZON = re.compile(rf"(?<=_)({'|'.join(map(str, HALF_LIVES))})d$|(?<=^pair_visit_share_).*")
_AS_GIVEN = re.compile(r"(own|context|user|affinity|exposure|overlap)\.")


def family_of(feature: str) -> str:
    """One count over several half-lives moves as one, so it is credited as one."""
    return feature if _AS_GIVEN.match(feature) else _HORIZON.sub("*", feature)


def families_of(features: Iterable[str]) -> dict[str, list[str]]:
    families: dict[str, list[str]] = {}
    for feature in features:
        families.setdefault(family_of(feature), []).append(feature)
    return families


def attribute(model: Model, recall: Recall, users: Ints, items: Ints) -> tuple[dict[str, Array], Array]:
    """For each of the pairs, each family's effect on the logit; and the logit that they start from.

    A walk starts at a random user and item, and takes over the pair's values one family at a time,
    in a random order. So a pair's effects add up to its logit less the start's. One walk is noisy:
    average over many pairs, or over one pair given many times.
    """
    snapshot, count = recall.snapshot, len(users)
    rng = np.random.default_rng(snapshot.history.config.seed)
    anyone = rng.integers(max(snapshot.history.users.seen_before(snapshot.day), 1), size=count)
    anything = rng.choice(np.flatnonzero(snapshot.eligible), count)
    both = (np.concatenate(codes).astype(np.int32) for codes in ((users, anyone), (items, anything)))
    examples = recall.examples(*both, np.zeros(2 * count, np.uint8))  # type: ignore[call-arg]

    sides = [(examples.users, examples.user_rows), (examples.items, examples.item_rows), (examples.pairs, None)]
    families = list(families_of(name for frame, _ in sides for name in frame.columns))
    turns = rng.permuted(np.tile(np.arange(len(families)), (count, 1)), axis=1)
    walks, steps = np.arange(count)[:, None], np.arange(len(families) + 1)
    # For each family, the row that gives it its values at each step of each walk.
    sources = {name: (walks + count * (turns[:, [at]] >= steps)).ravel() for at, name in enumerate(families)}
    each = np.arange(count * len(steps), dtype=np.int32)

    def mixed(frame: Frame, pointers: Ints | None) -> Frame:
        rows = sources if pointers is None else {name: pointers[rows] for name, rows in sources.items()}
        return Frame.of(len(each), {name: column.take(rows[family_of(name)]) for name, column in frame.columns.items()})

    user_frame, item_frame, pair_frame = (mixed(*side) for side in sides)
    walked = Examples(user_frame, item_frame, pair_frame, each, each, np.zeros(len(each), np.uint8), each)
    logits = model.logits(walked).astype(np.float64).reshape(count, len(steps))
    effects = np.take_along_axis(np.diff(logits, axis=1), turns, axis=1)
    return dict(zip(families, effects.T, strict=True)), logits[:, 0]
