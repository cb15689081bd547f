"""Synthetic feature rows with a planted user-item interaction, for the models."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
from scipy.special import expit

from nightrank.components.encoding import Encoder, Examples
from nightrank.components.kernels.top_n import Allowed
from nightrank.components.models.learner import Lesson
from nightrank.feature_store.frame import Frame, coded


def words(values):
    return coded(pa.chunked_array([pa.array(values)]))


def planted(rows=30_000, users=150, items=130, pair_features=True, base=-0.5, seed=0, ratings=False):
    rng = np.random.default_rng(seed)
    segment, category = rng.integers(6, size=users), rng.integers(6, size=items)
    age, price = rng.normal(size=users), rng.normal(size=items)
    age[::17] = np.nan
    tags = [[f"t{tag}" for tag in np.flatnonzero(rng.random(5) < 0.3)] for _ in range(items)]
    user_frame = Frame.of(
        users, {"age": age, "user_id": words(np.arange(users).astype(str)), "segment": words(segment.astype(str))}
    )
    item_frame = Frame.of(items, {"price": price, "category": words(category.astype(str)), "tags": words(tags)})
    user, item = rng.integers(users, size=rows, dtype=np.int32), rng.integers(items, size=rows, dtype=np.int32)
    match = rng.normal(size=rows) * pair_features
    logits = base + np.where(segment[user] % 2 == category[item] % 2, 1.2, -1.2) - 0.6 * price[item] + 0.5 * match
    labels = (rng.random(rows) < expit(logits)).astype(np.uint8)
    if ratings:
        labels = ((logits + rng.normal(0, 0.5, rows)) / 1.5).astype(np.float32)
    pairs = Frame.of(rows, {"match": match} if pair_features else {})
    return Examples(user_frame, item_frame, pairs, user, item, labels, user)


def lesson_of(examples, threads=1):
    cut = len(examples) * 4 // 5
    train, valid = examples.take(np.arange(cut)), examples.take(np.arange(cut, len(examples)))
    encoder = Encoder.fit(replace(train, labels=train.labels > 0), min_count=5)
    return encoder, Lesson(
        encoder.encode(train), encoder.field_starts, encoder.encode(valid), threads=threads, naming=encoder
    )


def allowed_of(excluded, eligible, groups=None, cap=0):
    offsets = np.cumsum([0, *map(len, excluded)])
    items = np.array([item for each in excluded for item in sorted(each)], np.int32)
    groups = np.full(len(eligible), -1) if groups is None else groups
    return Allowed(np.array(eligible, bool), offsets, items, np.array(groups, np.int32), cap)


def slot_matrix(rows):
    """The rows as one plain matrix over all slots."""
    parts = rows.users.sparse[rows.user_rows], rows.items.sparse[rows.item_rows], rows.pairs.sparse
    return sum(parts).toarray().astype(np.float64)
