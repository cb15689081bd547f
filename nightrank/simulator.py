"""A simulated shop whose true click probabilities are known, for the demo, tests and benchmarks.

A click depends on the item's quality, its drifting popularity and its freshness, on how the user's
tastes match its category and its hidden style, on the user's budget against its price, and on the
device. The shop's own display favours popular items and is blind to tastes.
"""

from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.special import expit

from nightrank.arrays import Array

CATEGORIES = ("books", "garden", "games", "kitchen", "music", "outdoors", "pets", "shoes", "tools", "toys")
SEGMENTS = ("family", "student", "hobbyist", "professional", "retired")
TAGS = ("gift", "eco", "sale", "classic", "compact", "premium")
DEVICES = ("mobile", "desktop")
_STYLES = 4


@dataclass(frozen=True)
class _Truth:
    segments: Array
    budgets: Array
    eagerness: Array
    activity: Array
    devices: Array
    tastes: Array
    user_styles: Array
    categories: Array
    prices: Array
    qualities: Array
    exposure: Array
    releases: Array
    item_styles: Array
    tags: Array
    drift_phases: Array


@dataclass(frozen=True)
class Shop:
    """Users and items are numbered from 0, and days from `start`. A day's log does not depend on `days`."""

    users: int = 2000
    items: int = 500
    days: int = 21
    impressions_a_day: int = 10_000
    seed: int = 0
    base_logit: float = -2.8
    start: date = date(2025, 3, 1)

    @cached_property
    def _truth(self) -> _Truth:
        rng = np.random.default_rng(self.seed)
        segments = rng.integers(len(SEGMENTS), size=self.users)
        qualities = rng.normal(0, 0.5, self.items)
        tastes = rng.normal(0, 0.6, (len(SEGMENTS), len(CATEGORIES)))[segments]
        activity = rng.lognormal(0, 0.9, self.users)
        return _Truth(
            segments=segments,
            budgets=rng.normal(3, 0.6, self.users),
            eagerness=rng.normal(0, 0.4, self.users),
            activity=activity / activity.sum(),
            devices=rng.integers(len(DEVICES), size=self.users),
            tastes=tastes + rng.normal(0, 0.6, tastes.shape),
            user_styles=rng.normal(0, 0.5, (self.users, _STYLES)),
            categories=rng.integers(len(CATEGORIES), size=self.items),
            prices=np.exp(rng.normal(3, 0.7, self.items)).round(2),
            qualities=qualities,
            exposure=np.exp(qualities + rng.normal(0, 0.9, self.items)),
            releases=np.where(
                rng.random(self.items) < 0.25,
                rng.integers(1, 45, self.items),
                -rng.integers(300, size=self.items),
            ),
            item_styles=rng.normal(0, 0.5, (self.items, _STYLES)),
            tags=rng.random((self.items, len(TAGS))) < 0.25,
            drift_phases=rng.uniform(0, 2 * np.pi, self.items),
        )

    def date(self, day: int) -> date:
        return self.start + timedelta(days=day)

    def click_probability(self, users: Array, items: Array, day: int, devices: Array | None = None) -> Array:
        """By default on each user's usual device. It is zero before an item's release."""
        truth = self._truth
        age = day - truth.releases[items]
        logits = (
            self.base_logit
            + truth.eagerness[users]
            + 0.3 * (truth.devices[users] if devices is None else devices)
            + truth.qualities[items]
            + 0.5 * np.sin(day / 6 + truth.drift_phases[items])
            + 0.5 * np.exp(-np.abs(age) / 5)
            + 0.2 * truth.tags[items, TAGS.index("sale")]
            + truth.tastes[users, truth.categories[items]]
            + (truth.user_styles[users] * truth.item_styles[items]).sum(axis=-1)
            - 0.5 * np.abs(np.log(truth.prices[items]) - truth.budgets[users])
        )
        return np.where(age >= 0, expit(logits), 0)

    def log(self, day: int) -> pa.Table:
        truth, rng, count = self._truth, np.random.default_rng([self.seed, day]), self.impressions_a_day
        exposure = truth.exposure * (truth.releases <= day)
        users = np.repeat(rng.choice(self.users, -(-count // 5), p=truth.activity), 5)[:count]
        items = rng.choice(self.items, count, p=exposure / exposure.sum())
        devices = truth.devices[users] ^ (rng.random(count) < 0.15)
        clicked = rng.random(count) < self.click_probability(users, items, day, devices)
        times = np.datetime64(self.date(day), "s") + np.sort(rng.integers(86400, size=count))
        columns = {
            "user_id": users,
            "item_id": items,
            "time": times,
            "device": pa.array(DEVICES).take(devices),
        }
        return pa.table(columns | {"clicked": clicked.astype(np.int8)})

    def user_table(self) -> pa.Table:
        truth = self._truth
        segments = pa.array(SEGMENTS).take(truth.segments)
        return pa.table({"user_id": np.arange(self.users), "segment": segments, "spend": np.exp(truth.budgets).round()})

    def item_table(self) -> pa.Table:
        truth = self._truth
        categories = np.array(CATEGORIES)[truth.categories]
        columns = {
            "item_id": np.arange(self.items),
            "title": [f"{category.title()} no. {item}" for item, category in enumerate(categories)],
            "category": categories,
            "price": truth.prices,
            "tags": ["|".join(np.array(TAGS)[has]) for has in truth.tags],
            "released": np.datetime64(self.start) + truth.releases,
        }
        return pa.table(columns)

    def write(self, folder: Path) -> dict[str, Any]:
        """Write the log, a file a day, and both tables. Returns the settings that read them."""
        (folder / "events").mkdir(parents=True, exist_ok=True)
        for day in range(self.days):
            pq.write_table(self.log(day), folder / "events" / f"{self.date(day)}.parquet")
        pq.write_table(self.user_table(), folder / "users.parquet")
        pq.write_table(self.item_table(), folder / "items.parquet")
        return {
            "name": "shop",
            "events": {
                "path": "events",
                "user": "user_id",
                "item": "item_id",
                "time": "time",
                "label": "clicked",
                "context": ["device"],
            },
            "users": {"path": "users.parquet", "id": "user_id"},
            "items": {"path": "items.parquet", "id": "item_id", "available_from": "released"},
            "ranking": {"top_n": 20},
        }
