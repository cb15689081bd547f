"""Pair features from the item's attributes: how the user took to its like, and the tags they share."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nightrank.arrays import Floats, Ints, Offsets, kernel, offsets_of, owners_of
from nightrank.components.kernels.sparse_product import Sparse, sample_product
from nightrank.components.recall.channel import PairFeatures, Pairs, normalised
from nightrank.feature_store.counters import DECAY
from nightrank.feature_store.frame import memberships
from nightrank.feature_store.snapshot import log_odds_lift, membership_matrix

_LAST_ROWS = 500
_MAX_ATTRIBUTES = 12
_SIZE_CLASSES = 512


class Affinity(PairFeatures):
    def features(self, pairs: Pairs) -> dict[str, Floats]:
        return self._affinities(pairs) | self._overlaps(pairs)

    def _affinities(self, pairs: Pairs) -> dict[str, Floats]:
        """With labels: positives above those expected on like items. Without: their share of positives."""
        if not self._groups:
            return {}
        history, day = self.snapshot.history, self.snapshot.day
        timeline = history.timeline if history.config.labelled else history.activity.signals
        rows, offsets = timeline.recent(pairs.users, day, _LAST_ROWS)
        weights = DECAY[np.minimum(day - 1 - timeline.days[rows], len(DECAY) - 1), -1]
        taken = Sparse(offsets, timeline.items[rows], timeline.taken[rows] * weights)
        features = {}
        if history.config.labelled:
            measures = np.column_stack([timeline.shown[rows], timeline.taken[rows], timeline.expected[rows]])
            measures *= weights[:, None]
            totals = np.bincount(owners_of(offsets), measures[:, 0], len(pairs.users)).astype(np.float32)
            for name, (_, averages, width) in self._groups.items():
                sums, room = np.empty((3, len(pairs.items)), np.float32), np.zeros((width, 3), np.float32)
                _sum_over_like(taken, measures, averages, pairs.offsets, pairs.items, room, sums)
                features[f"affinity.{name}"] = log_odds_lift(*sums)
                features[f"exposure.{name}"] = sums[0] / np.repeat(totals + 2, np.diff(pairs.offsets))
            return features
        taken = normalised(taken)
        return {
            f"affinity.{name}": sample_product(taken, has, width, averages, pairs.offsets, pairs.items)
            for name, (has, averages, width) in self._groups.items()
        }

    @cached_property
    def _groups(self) -> dict[str, tuple[Sparse, Sparse, int]]:
        """For each attribute: which values an item has, the same as weights that sum to one, and how many."""
        items = self.snapshot.items
        matrices = {name: (Sparse.of(each), each.shape[1]) for name, each in self.snapshot.item_groups.items()}
        for attribute in self.snapshot.history.items.attributes:
            if attribute.kind == "number":
                name = f"item.{attribute.name}"
                matrices[name] = _size_classes(items.numbers[:, items.names.index(name)]), _SIZE_CLASSES
        return {
            name.removeprefix("item."): (matrix._replace(values=np.ones_like(matrix.values)), matrix, width)
            for name, (matrix, width) in list(matrices.items())[:_MAX_ATTRIBUTES]
        }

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


def _size_classes(numbers: Floats) -> Sparse:
    """Numbers are alike when they fall in the same half of a doubling, whatever the other rows hold."""
    known = np.isfinite(numbers)
    values = numbers[known].astype(np.float64)
    classes = np.sign(values) * np.floor(2 * np.log2(1 + 16 * np.abs(values))) + _SIZE_CLASSES // 2
    columns = classes.clip(0, _SIZE_CLASSES - 1).astype(np.int32)
    return Sparse(offsets_of(known), columns, np.ones(len(columns), np.float32))


@kernel
def _sum_over_like(
    past: Sparse, measures: Floats, values: Sparse, offsets: Offsets, wanted: Ints, by_value: Floats, sums: Floats
) -> None:
    """Three measures of each user's past, summed by attribute value and averaged over each wanted item's values."""
    starts, columns = values.offsets, values.columns
    for user in range(len(offsets) - 1):
        for row in range(past.offsets[user], past.offsets[user + 1]):
            for at in range(starts[past.columns[row]], starts[past.columns[row] + 1]):
                for measure in range(3):
                    by_value[columns[at], measure] += measures[row, measure]
        for pair in range(np.uint64(offsets[user]), np.uint64(offsets[user + 1])):
            item, shown, taken, expected = np.uint32(wanted[pair]), np.float32(0), np.float32(0), np.float32(0)
            for at in range(np.uint64(starts[item]), np.uint64(starts[item + np.uint32(1)])):
                value, weight = np.uint32(columns[at]), values.values[at]
                shown += weight * by_value[value, 0]
                taken += weight * by_value[value, 1]
                expected += weight * by_value[value, 2]
            sums[0, pair], sums[1, pair], sums[2, pair] = shown, taken, expected
        for row in range(past.offsets[user], past.offsets[user + 1]):
            for at in range(starts[past.columns[row]], starts[past.columns[row] + 1]):
                by_value[columns[at]] = 0
