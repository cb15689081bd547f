"""User and item features as they stood when a day began.

Training, ranking and `predict` all call these methods, each for its own day, so there is no skew.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse

from nightrank.arrays import Array, Flags, Floats, Ints, compressed_rows, owners_of, ranges
from nightrank.feature_store.contexts import Context
from nightrank.feature_store.counters import DECAY, HALF_LIVES, Counts
from nightrank.feature_store.delimited import column_key
from nightrank.feature_store.entities import NEVER, Entities
from nightrank.feature_store.frame import Frame, memberships
from nightrank.feature_store.history import History

PRIOR_POSITIVES = 2.0
"""Rates start as if this many positives had been both seen and expected."""

Columns = dict[str, Array | pa.Array]


@dataclass(frozen=True)
class Snapshot:
    history: History
    day: int

    def users(self, codes: Ints, contexts: Ints | None = None) -> Frame:
        """A row for each user in the given context, by default the one that ranking assumes."""
        history = self.history
        contexts = self.usual_contexts(codes) if contexts is None else contexts
        counts = history.by_user.before(self.day, codes)
        columns = history.users.columns(codes, self.day) | self._ages(history.users, codes, counts)
        columns |= _by_horizon("user_visits", self._per_day(counts.sums["visits"]))
        columns |= self._activity("user", counts.sums) | self._own_features("user", codes)
        for name, kind in history.activity.kinds.items():
            events = kind.by_user.before(self.day, codes).sums["events"]
            columns |= _by_horizon(f"user_{name}_events", self._per_day(events))
        for context, values in zip(history.contexts, contexts.T, strict=True):
            columns[f"context.{context.name}"] = _context_column(context, values)
            if context.has_rates:
                sums = context.by_user.before(self.day, context.keys(codes, values)).sums
                columns |= self._activity(f"user_by_{context.name}", sums)
        return Frame.of(len(codes), columns)

    @cached_property
    def items(self) -> Frame:
        """A row for every item code."""
        items, sums = self.history.items, self.item_counts.sums
        codes, everything = np.arange(items.unknown + 1), sums["taken"].sum(axis=0)
        columns = items.columns(codes, self.day) | _popularity("item", sums["taken"], everything)
        late = sums["late"][:, 0]
        columns |= {"item_late_share": late / (late.sum() + 1e-20)} | self._own_features("item", codes)
        for name, kind in self.history.activity.kinds.items():
            events = kind.by_item.before(self.day, codes).sums["events"]
            columns |= _popularity(f"item_{name}", events, events.sum(axis=0))
            expected = events[:, 2] * (everything[2] / (events[:, 2].sum() + 1e-20))
            columns[f"item_positives_per_{name}"] = (sums["taken"][:, 2] + 1) / (expected + 1)
        if self.history.config.labelled:
            columns |= self._ages(items, codes, self.item_counts) | self._activity("item", sums)
        else:
            # Few items get most positives, so trees would use ages and raw counts to memorise those few.
            columns["item_repeat_rate"] = _repeat_rate(sums)
        for name, members in self.item_groups.items():
            # The totals of each value's items, averaged over the values that an item has.
            totals = {measure: members @ (members.sign().T @ values) for measure, values in sums.items()}
            if self.history.config.labelled:
                columns |= self._activity(name, totals, horizons=(1, 3))
            else:
                columns |= _popularity(name, totals["taken"], everything)
        return Frame.of(len(codes), columns)

    @cached_property
    def item_counts(self) -> Counts:
        return self.history.by_item.before(self.day, np.arange(self.history.items.unknown + 1))

    @cached_property
    def item_groups(self) -> dict[str, scipy.sparse.csr_array]:
        """For each category or tags attribute, an item-by-value matrix whose rows sum to one or none."""
        items = self.history.items
        columns = items.columns(np.arange(items.unknown + 1), self.day)
        names = [f"item.{a.name}" for a in items.attributes if a.kind in ("category", "tags")]
        return {name: membership_matrix(columns[name]) for name in names}

    @cached_property
    def eligible(self) -> Flags:
        return self.history.catalogue.eligible(self.day, self.item_counts.idle_days)

    def usual_contexts(self, codes: Ints) -> Ints:
        """For each context: the configured value, else the user's usual, else the most common.

        The position is the first one for every item.
        """
        stated = {column_key(name): value for name, value in self.history.config.ranking.context.items()}
        chosen = np.empty((len(codes), len(self.history.contexts)), np.int32)
        for context, column in zip(self.history.contexts, chosen.T, strict=True):
            if context.name in stated:
                column[:] = context_codes(context, pa.array([stated[context.name]]))
                continue
            if context.is_position:
                column[:] = 0
                continue
            size, keys = len(context.values) + 1, context.by_user.keys
            column[:] = context.overall.before(self.day, np.arange(size)).sums["shown"][:, -1].argmax()
            rows, offsets = ranges(*(np.searchsorted(keys, context.keys(codes, end)) for end in (0, size)))
            shown = context.by_user.before(self.day, keys[rows]).sums["shown"][:, -1]
            owners = owners_of(offsets)
            order = np.lexsort((-shown, owners))
            best = order[np.flatnonzero(np.diff(owners, prepend=-1))]
            best = best[shown[best] > 0]
            column[owners[best]] = keys[rows[best]] % size
        return chosen

    @property
    def _log_days(self) -> int:
        return max(self.day - int(self.history.users.first_day[0]), 1)

    def _per_day(self, sums: Floats) -> Floats:
        """Plain sums grow while a log is young, and a model would take that for a change in its users."""
        return sums / DECAY[: self._log_days].sum(axis=0)  # type: ignore[no-any-return]

    def _own_features(self, by: str, codes: Array) -> Columns:
        wanted = (each for each in self.history.aggregates if each.feature.by == by)
        return {f"own.{each.feature.name}": each.before(self.day, codes) for each in wanted}

    def _ages(self, entities: Entities, codes: Array, counts: Counts) -> Columns:
        first = np.full(len(codes), NEVER)
        first[codes < len(entities)] = entities.first_day[codes[codes < len(entities)]]
        tenure = np.where(first < self.day, (self.day - first) / self._log_days, np.nan)
        return {f"{entities.side}_tenure": tenure, f"{entities.side}_idle_days": counts.idle_days}

    def _activity(self, key: str, sums: dict[str, Floats], horizons: tuple[int, ...] = (0, 1, 2, 3)) -> Columns:
        """With labels: volume, and the log of positives over expected positives. Without: volume, repeats."""
        if self.history.config.labelled:
            lift = log_odds_lift(sums["shown"], sums["taken"], sums["expected"])
            shown = _by_horizon(f"{key}_shown", self._per_day(sums["shown"]), horizons)
            return shown | _by_horizon(f"{key}_lift", lift, horizons)
        columns = _by_horizon(f"{key}_taken", self._per_day(sums["taken"]), horizons)
        if "repeats" in sums:
            columns[f"{key}_repeat_rate"] = _repeat_rate(sums)
        return columns


def log_odds_lift(shown: Floats, taken: Floats, expected: Floats) -> Floats:
    """The log of the odds of a positive over the expected odds; zero with no evidence."""
    positives = (taken + PRIOR_POSITIVES) / (expected + PRIOR_POSITIVES)
    negatives = (shown - taken + PRIOR_POSITIVES) / (shown - expected + PRIOR_POSITIVES)
    return np.log(positives / negatives)


def context_codes(context: Context, values: pa.Array) -> Ints:
    """A number that no event had takes the code of the next one up."""
    codes = np.array(pc.index_in(values, context.values).fill_null(len(context.values)), np.int32)
    if context.numbers is not None:
        known = context.numbers[np.isfinite(context.numbers)]
        numbers = pd.to_numeric(values.to_pandas(), errors="coerce").to_numpy(np.float32)
        new = (codes == len(context.values)) & np.isfinite(numbers)
        codes[new] = np.searchsorted(known, numbers[new]).clip(max=max(len(known) - 1, 0))
    return codes


def membership_matrix(column: pa.Array) -> scipy.sparse.csr_array:
    offsets, codes, values = memberships(column)
    sizes = np.diff(offsets)
    weights = (1 / np.repeat(sizes, sizes)).astype(np.float32)
    return compressed_rows(weights, codes, offsets, len(values))


def _context_column(context: Context, codes: Ints) -> Array | pa.Array:
    if context.numbers is not None:
        return context.numbers[codes]
    known = pa.array(np.ascontiguousarray(codes), mask=codes == len(context.values))
    return pa.DictionaryArray.from_arrays(known, context.values, safe=False)


def _by_horizon(name: str, values: Floats, horizons: tuple[int, ...] = (0, 1, 2, 3)) -> Columns:
    return {f"{name}_{HALF_LIVES[at]}d": values[:, at] for at in horizons}


def _repeat_rate(sums: dict[str, Floats]) -> Floats:
    return sums["repeats"][:, -1] / (sums["taken"][:, -1] + PRIOR_POSITIVES)


def _popularity(key: str, taken: Floats, total: Floats) -> Columns:
    """Shares of all positives, which mean the same in busy and quiet weeks, and how they are moving."""
    shares = taken / (total + np.float32(1e-20))
    trends = (taken[:, :-1] + 1) / (shares[:, 1:] * total[:-1] + 1)
    return _by_horizon(f"{key}_share", shares, (0, 1, 2)) | _by_horizon(f"{key}_trend", trends, (0, 1))
