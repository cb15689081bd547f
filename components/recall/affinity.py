"""Pair features from the item's attributes: how the user took to its like, and the tags they share."""

from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse

from nightrank.arrays import Floats, Ints, Offsets, allocating_kernel, offsets_of
from nightrank.components.kernels.sparse_product import Sparse, sample_product
from nightrank.components.recall.channel import PairFeatures, Pairs
from nightrank.components.recall.classes import Classes, classes_of
from nightrank.feature_store.counters import DECAY
from nightrank.feature_store.frame import memberships
from nightrank.feature_store.snapshot import log_odds_lift, membership_matrix

_LAST_ROWS = 500
_MAX_ATTRIBUTES = 12


class _Past(NamedTuple):
    """Each user's rows in a timeline."""

    starts: Offsets
    stops: Offsets
    items: Ints
    days: Ints
    shown: Floats
    taken: Floats
    expected: Floats


class Affinity(PairFeatures):
    def features(self, pairs: Pairs) -> dict[str, Floats]:
        return self._affinities(pairs) | self._overlaps(pairs)

    def _affinities(self, pairs: Pairs) -> dict[str, Floats]:
        """With labels: positives above those expected on like items. Without: their share of positives."""
        if not self._attributes:
            return {}
        history, (has, averages) = self.snapshot.history, self._classes
        timeline = history.timeline if history.config.labelled else history.activity.signals
        starts, stops = timeline.spans(pairs.users, self.snapshot.day)
        starts = np.maximum(starts, stops - _LAST_ROWS)
        past = _Past(starts, stops, timeline.items, timeline.days, timeline.shown, timeline.taken, timeline.expected)
        sums, totals = _sum_over_like(
            past, self.snapshot.day, DECAY[:, -1].copy(), has, averages, pairs.offsets, pairs.items
        )
        runs, features = np.diff(pairs.offsets), {}
        for name, (shown, taken, expected) in zip(self._attributes, sums, strict=True):
            if history.config.labelled:
                features[f"affinity.{name}"] = log_odds_lift(shown, taken, expected)
                features[f"exposure.{name}"] = shown / np.repeat(totals + 2, runs)
            else:
                features[f"affinity.{name}"] = taken / np.repeat(totals + np.float32(1e-30), runs)
        return features

    @cached_property
    def _attributes(self) -> dict[str, scipy.sparse.csr_array]:
        items = self.snapshot.history.items
        return dict(islice(classes_of(items, np.arange(items.unknown + 1), self.snapshot.day).items(), _MAX_ATTRIBUTES))

    @cached_property
    def _classes(self) -> tuple[Sparse, Sparse]:
        """All the classes of each item; and a row for each attribute of each item, whose weights sum to one."""
        classes = Classes.of(self._attributes)
        has = classes.rows
        sizes = np.column_stack([np.diff(each.indptr) for each in self._attributes.values()])
        return has, has._replace(offsets=offsets_of(sizes.ravel()))

    def _overlaps(self, pairs: Pairs) -> dict[str, Floats]:
        if not self._shared:
            return {}
        columns = self.snapshot.history.users.columns(pairs.users, self.snapshot.day)
        features = {}
        for (user_name, item_name), (same_value, has, width) in self._shared.items():
            offsets, codes, _ = memberships(columns[user_name])
            own = Sparse(offsets, codes.copy(), np.ones(len(codes), np.float32))
            overlap = sample_product(own, same_value, width, has, pairs.offsets, pairs.items)
            features[f"overlap.{user_name}.{item_name}"] = overlap
        return features

    @cached_property
    def _shared(self) -> dict[tuple[str, str], tuple[Sparse, Sparse, int]]:
        """User and item attributes with one name, or with mostly the same words for values."""
        shared = {}
        users = self.snapshot.history.users
        for attribute in (each for each in users.attributes if each.kind in ("category", "tags")):
            words = memberships(users.versions[attribute.name])[2]
            for name in self.snapshot.item_groups:
                column = self.snapshot.items.categories[name]
                places = pc.index_in(words, memberships(column)[2])
                found = places.is_valid()
                common = pc.sum(pc.utf8_is_alpha(words.filter(found)).cast(pa.int32())).as_py() or 0
                if name == f"item.{attribute.name}" or common >= max(3, len(words) / 2):
                    counts, targets = found.to_numpy(zero_copy_only=False), places.drop_null().to_numpy()
                    same_value = Sparse(offsets_of(counts), targets.copy(), np.ones(len(targets), np.float32))
                    has = membership_matrix(column).sign()
                    shared[f"user.{attribute.name}", name] = same_value, Sparse.of(has), has.shape[1]
        return shared


@allocating_kernel
def _sum_over_like(
    past: _Past, day: int, decay: Floats, has: Sparse, averages: Sparse, offsets: Offsets, wanted: Ints
) -> tuple[Floats, Floats]:
    """Each user's shown, taken and expected, summed by class and averaged over each wanted item's; and all shown."""
    attributes, one = (len(averages.offsets) - 1) // (len(has.offsets) - 1), np.uint64(1)
    sums, totals = np.empty((attributes, 3, len(wanted)), np.float32), np.zeros(len(offsets) - 1, np.float32)
    width = has.columns.max() + 1 if len(has.columns) else 0
    by_class, seen_by, touched = (
        np.zeros((width, 4), np.float32),
        np.full(width, -1, np.int32),
        np.empty(width + 1, np.uint32),
    )
    for user in range(len(offsets) - 1):
        count = 0
        for row in range(np.uint64(past.starts[user]), np.uint64(past.stops[user])):
            item, weight = np.uint64(past.items[row]), decay[np.uint64(min(day - 1 - past.days[row], len(decay) - 1))]
            shown, taken, expected = weight * past.shown[row], weight * past.taken[row], weight * past.expected[row]
            totals[user] += shown
            for at in range(np.uint64(has.offsets[item]), np.uint64(has.offsets[item + one])):
                touched[np.uint64(count)] = own = np.uint32(has.columns[at])
                count, seen_by[own] = count + (seen_by[own] != user), user
                by_class[own, 0] += shown
                by_class[own, 1] += taken
                by_class[own, 2] += expected
        for attribute in range(attributes):
            for pair in range(np.uint64(offsets[user]), np.uint64(offsets[user + 1])):
                place = np.uint64(wanted[pair] * attributes + attribute)
                shown = taken = expected = np.float32(0)
                for at in range(np.uint64(averages.offsets[place]), np.uint64(averages.offsets[place + one])):
                    own, weight = np.uint32(averages.columns[at]), averages.values[at]
                    shown += weight * by_class[own, 0]
                    taken += weight * by_class[own, 1]
                    expected += weight * by_class[own, 2]
                sums[attribute, 0, pair], sums[attribute, 1, pair], sums[attribute, 2, pair] = shown, taken, expected
        for at in range(count):
            own = touched[at]
            by_class[own, 0] = by_class[own, 1] = by_class[own, 2] = 0
    return sums, totals
