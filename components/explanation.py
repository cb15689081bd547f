"""Why an item is in a user's published list, or why it is not."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.special import expit

from nightrank.arrays import Array, Ints
from nightrank.components.attribution import attribute, families_of
from nightrank.components.feature_rows import to_table
from nightrank.components.glossary import meaning_of
from nightrank.components.model import Model
from nightrank.components.ranking.arms import CHAMPION_ARM
from nightrank.components.recall.recall import Recall
from nightrank.days import day_date
from nightrank.results import Driver, Explanation, UserList

_WALKS = 256
_ROUNDING = 1e-3
"""Relative. A larger gap between a published score and today's means that the inputs have changed."""
_CHANGED = "The inputs or the config have changed since the night was published."

Reason = tuple[str, str]
"""A status, and its sentence."""


@dataclass(frozen=True)
class Question:
    """About one item and one published list, with the features as they stood on its night."""

    recall: Recall
    model: Model | None
    """None if no model ranked this list."""
    shown: UserList
    item_id: str
    in_table: bool
    """Whether the night's items table has the item."""

    def answer(self, title: str | None) -> Explanation:
        listed = next((each for each in self.shown.items if each.item_id == self.item_id), None)
        exclusion = None if listed else self._unavailable() or self._excluded()
        fields: dict[str, Any] = self._drivers(self.model) if self.model and not exclusion else {}
        notes = self._notes()
        if listed:
            status, reason = "listed", f"It is at rank {listed.rank} of {len(self.shown.items)}"
            reason += "." if listed.source in ("catalogue", "restored") else f", from the {listed.source} channel."
            if fields and not np.isclose(fields["score"], listed.score, _ROUNDING, 0):
                notes.append(f"Its published score is {listed.score:.4g}. {_CHANGED}")
        else:
            status, reason = exclusion or self._outranked(fields.get("score"))
        fields |= {"status": status, "reason": reason, "notes": notes, "rank": listed.rank if listed else None}
        return Explanation(
            date=self.shown.date, user_id=self.shown.user_id, item_id=self.item_id, title=title, **fields
        )

    @cached_property
    def _user(self) -> Ints:
        users = self.recall.snapshot.history.users
        return users.codes_of(pa.array([self.shown.user_id if self.shown.known else None], pa.string()))

    @cached_property
    def _item(self) -> Ints:
        return self.recall.snapshot.history.items.codes_of(pa.array([self.item_id]))

    def _notes(self) -> list[str]:
        shown, notes = self.shown, []
        if not shown.known:
            notes.append("The night has no list for this user, so this is about the visitors' list.")
        if shown.arm and shown.arm != CHAMPION_ARM:
            notes.append(f"The user is in the experiment's {shown.arm} arm, so the champion did not rank this list.")
        if shown.restored:
            notes.append("This list was restored from an earlier night. Explain that night for its features.")
        elif self.model is None:
            notes.append("No model ranked this list, so it has a channel's order and no features drove it.")
        return notes

    def _unavailable(self) -> Reason | None:
        snapshot, item = self.recall.snapshot, self._item[0]
        items, config = snapshot.history.items, snapshot.history.config
        if item == items.unknown:
            tables = "the events before this night" + " or in items.path" * bool(config.items.path)
            return "unknown_item", f"There is no such item in {tables}."
        if snapshot.eligible[item]:
            return None
        if config.items.path and not self.in_table:
            return "not_in_catalogue", "It has events, but it is not in the catalogue, items.path."
        row, _ = items.version_rows(self._item, snapshot.day)
        rules = {name: column.take(row)[0].as_py() for name, column in items.versions.items()}
        by_id = snapshot.history.catalogue.passes_by_id
        if rules.get("rule:where") == 0 or (by_id is not None and not by_id[item]):
            return "filtered", f"It does not pass items.where: {config.items.where}"
        if (first := rules.get("rule:from")) is not None and first > snapshot.day:
            return "not_yet_available", f"It is not available until {day_date(first)} (items.available_from)."
        if (last := rules.get("rule:until")) is not None and last < snapshot.day:
            return "withdrawn", f"It was withdrawn after {day_date(last)} (items.available_until)."
        idle, limit = snapshot.item_counts.idle_days[item], config.ranking.inactive_days
        if limit and idle > limit:
            return "inactive", f"Its last event was {idle:.0f} days before, and ranking.inactive_days is {limit}."
        return "not_in_catalogue", "It had no event, and was not yet in the catalogue, when this night began."

    def _excluded(self) -> Reason | None:
        snapshot, item = self.recall.snapshot, self._item[0]
        if snapshot.history.blocked[self._user[0], item]:
            return "blocked", "It is blocked for this user, in ranking.blocked."
        if seen := snapshot.history.activity.seen:
            rows, _ = seen.recent(self._user, snapshot.day)
            if len(days := seen.days[rows[(seen.items[rows] == item) & (seen.taken[rows] > 0)]]):
                return "seen", f"The user already had it, on {day_date(days.max())}, and ranking.exclude_seen is on."
        return None

    def _outranked(self, score: float | None) -> Reason:
        """For an item that the rules allow."""
        history, listed, item = self.recall.snapshot.history, self.shown.items, self._item[0]
        allowed, ranking = self.recall.rules.allowed(self._user), history.config.ranking
        cut = listed[-1].score if len(listed) >= ranking.top_n else 0.0
        recalled = ranking.mode == "catalogue" or item in self.recall.candidates(self._user, allowed).pairs.items
        if score is not None and not recalled:
            outcome = f"Its score, {score:.4g}, would {'not ' * (score < cut)}have made the cut of {cut:.4g}."
            return "not_recalled", f"No recall channel proposed it, so the model never scored it. {outcome}"
        if score is not None and score < cut * (1 + _ROUNDING):
            return "below_cut", f"Its score, {score:.4g}, is below the cut of {cut:.4g} at rank {len(listed)}."
        ahead = [each.item_id for each in listed if score is None or each.score > score * (1 - _ROUNDING)]
        groups = allowed.groups[history.items.codes_of(pa.array(ahead, pa.string()))]
        if allowed.cap and allowed.groups[item] >= 0 and (groups == allowed.groups[item]).sum() >= allowed.cap:
            name = next(iter(ranking.max_per))
            return "max_per", f"The list already has {allowed.cap} better items of its {name} (ranking.max_per)."
        if score is None and len(listed) >= ranking.top_n:
            order = "the restored list" if self.shown.restored else f"the {listed[0].source} channel"
            return "below_cut", f"It is not among the first {len(listed)} of {order}."
        return "changed", f"It would be listed now. {_CHANGED}"

    def _drivers(self, model: Model) -> dict[str, Any]:
        effects, starts = attribute(model, self.recall, self._user.repeat(_WALKS), self._item.repeat(_WALKS))
        pair = self.recall.examples(self._user, self._item, np.zeros(1, np.uint8))
        [values] = to_table(pair).to_pylist()
        drivers = [
            Driver(
                feature=family,
                meaning=meaning_of(family),
                values={name: values[name] for name in names},
                effect=effects[family].mean(),
            )
            for family, names in families_of(values).items()
            if effects[family].any()
        ]
        return {
            "score": _probability(model.logits(pair)),
            "typical_score": _probability(starts),
            "drivers": sorted(drivers, key=lambda driver: -abs(driver.effect)),
        }


def _probability(logits: Array) -> float:
    return float(expit(logits.mean(dtype=np.float64)))
