"""Which features drove the lists, and which have drifted since the model learned them."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nightrank.arrays import Array
from nightrank.components.attribution import attribute, family_of
from nightrank.components.feature_rows import frames_to_table, to_table
from nightrank.components.metrics.curves import category_shift, number_shift
from nightrank.components.model import Model
from nightrank.components.recall.recall import Recall
from nightrank.components.training_set import Splits
from nightrank.feature_store.snapshot import Snapshot

_WALKS = 300
_DRIFT_ROWS = 3000
_COMMON_VALUES = 10


@dataclass(frozen=True)
class Drift:
    feature: str
    shift: float
    """From 0, the same distribution, to 1, no overlap."""
    before: float | None
    """The mean of a number."""
    after: float | None


def importance(model: Model, recall: Recall, listed: pa.Table) -> dict[str, float]:
    """Each family's share of the mean absolute effect on some listed pairs' logits, largest first."""
    history = recall.snapshot.history
    # A walk's cost grows with the square of the number of features.
    walks = int(np.clip(_WALKS * (150 / len(model.encoder.field_names)) ** 2, _WALKS / 8, _WALKS))
    pairs = listed.take(np.random.default_rng(history.config.seed).integers(len(listed), size=walks))
    users, items = (side.codes_of(pairs[f"{side.side}_id"]) for side in (history.users, history.items))
    sizes = {name: np.abs(effects).mean() for name, effects in attribute(model, recall, users, items)[0].items()}
    total = sum(sizes.values())
    return {name: sizes[name] / total for name in sorted(sizes, key=lambda name: -sizes[name]) if sizes[name]}


def drift_since_training(splits: Splits, seed: int) -> list[Drift]:
    """From the training rows, with their down-sampling undone, to the test rows."""
    rng = np.random.default_rng(seed)
    drawn = rng.integers(len(splits.train), size=10 * _DRIFT_ROWS)
    kept = (splits.train.labels[drawn] == 0) | (rng.random(len(drawn)) < splits.negative_share)
    before, after = drawn[kept][:_DRIFT_ROWS], rng.integers(len(splits.test), size=_DRIFT_ROWS)
    return _drifts(to_table(splits.train.take(before)), to_table(splits.test.take(after)))


def drift_since_day(now: Snapshot, day: int) -> list[Drift]:
    """For a night with no splits: the users' and the items' features on an earlier day, and tonight."""
    rng = np.random.default_rng(now.history.config.seed)

    def sample(snapshot: Snapshot) -> pa.Table:
        users = rng.integers(max(snapshot.history.users.seen_before(snapshot.day), 1), size=_DRIFT_ROWS, dtype=np.int32)
        items = rng.choice(np.flatnonzero(snapshot.eligible), _DRIFT_ROWS)
        return frames_to_table(snapshot.users(users), snapshot.items.take(items))

    then = Snapshot(now.history, day)
    return _drifts(sample(then), sample(now)) if then.eligible.any() else []


def _drifts(before: pa.Table, after: pa.Table) -> list[Drift]:
    """The most drifted feature of each family, largest first."""
    names = [name for name in before.column_names if name not in ("user_id", "item_id")]
    families: dict[str, Drift] = {}
    for drift in sorted((_drift(name, before[name], after[name]) for name in names), key=lambda each: -each.shift):
        families.setdefault(family_of(drift.feature), drift)
    return list(families.values())


def _drift(name: str, before: pa.ChunkedArray, after: pa.ChunkedArray) -> Drift:
    if pa.types.is_floating(before.type):
        old, new = before.to_numpy(), after.to_numpy()
        return Drift(name, number_shift(old, new), _mean(old), _mean(new))
    counts = [
        Counter((pc.list_flatten(column) if pa.types.is_list(column.type) else column).to_pylist())
        for column in (before, after)
    ]
    common = [value for value, _ in (counts[0] + counts[1]).most_common(_COMMON_VALUES)]
    cells = [np.array([each[value] for value in common]) for each in counts]
    whole = (np.append(some, each.total() - some.sum()) for some, each in zip(cells, counts, strict=True))
    return Drift(name, category_shift(*whole), None, None)


def _mean(values: Array) -> float | None:
    known = values[np.isfinite(values)]
    return float(np.mean(known)) if len(known) else None
