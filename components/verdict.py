"""What ranks tonight, and why, in plain words."""

from dataclasses import dataclass, replace

import numpy as np

from nightrank.components.candidates import Candidate
from nightrank.components.metrics.prediction import Quality, measure
from nightrank.components.model import Model
from nightrank.components.ranking.evaluation import MODEL, ListReport
from nightrank.components.ranking.output import ModelRef
from nightrank.components.recall.channel import Pairs
from nightrank.components.recall.recall import TRENDING, Recall
from nightrank.components.scoring.rows import Side
from nightrank.components.selection import Choice
from nightrank.components.training_set import Splits
from nightrank.config import Config
from nightrank.errors import ModelError


@dataclass(frozen=True)
class Standing:
    """The champion that the predecessor left: a diagnostic and a fallback, never a competitor."""

    ref: ModelRef | None = None
    model: Model | None = None
    """None if it cannot rank tonight."""
    prerank: Model | None = None
    pinned: bool = False
    retired: str = ""
    quality: Quality | None = None
    """On tonight's test rows, which it may have trained on."""


@dataclass(frozen=True)
class Verdict:
    """At most one of `winner` and `fallback` is set. With neither, `channel` ranks."""

    reason: str
    winner: Candidate | None = None
    fallback: Model | None = None
    channel: str = TRENDING
    held: Candidate | None = None
    """The best candidate, when it must wait for a person."""


def require_features(model: Model, recall: Recall) -> None:
    """Raises ModelError if tonight's features are not those that it was trained on."""
    snapshot, nobody = recall.snapshot, np.zeros(1, np.int32)
    frames = snapshot.users(nobody), snapshot.items, recall.pair_features(Pairs(nobody, np.arange(2), nobody))
    for side, frame in zip(Side, frames, strict=True):
        model.encoder.sides[side].require(frame)


def quality_of(model: Model, splits: Splits, labelled: bool) -> Quality:
    return measure(model.logits(splits.test), splits.test.labels, splits.test.user_codes, not labelled)


def retire(ref: ModelRef, error: ModelError) -> Standing:
    return Standing(ref, retired=f" Version {ref.version} ({ref.name}) is retired: {error}.")


def decide(choice: Choice, lists: ListReport, standing: Standing, config: Config) -> Verdict:
    """An impression log shows only what the old lists exposed, so there a channel never overrules a model."""
    reason = choice.reason + standing.retired
    if standing.pinned and standing.ref and standing.model:
        pinned = f"Version {standing.ref.version} ({standing.ref.name}) is pinned, so it ranks."
        return Verdict(f"{reason} {pinned}".strip(), fallback=standing.model, held=choice.winner)
    newcomer = choice.winner and standing.ref and choice.winner.name != standing.ref.name
    if config.promotion == "manual" and newcomer and choice.winner:
        waits = f"{reason} {choice.winner.name} waits for `nightrank promote`."
        rest = decide(Choice(choice.incumbent, waits, {}), ListReport(), replace(standing, retired=""), config)
        return replace(rest, held=choice.winner)
    if choice.winner and lists.better_channel and not config.labelled:
        channel, model = lists.quality[lists.better_channel].ndcg, lists.quality[MODEL].ndcg
        rival = f"the {lists.better_channel} channel's ({channel:.4f})"
        lost = f"But its held-out lists (NDCG {model:.4f}) clearly lose to {rival}"
        return Verdict(f"{reason} {lost}, so that channel ranks.", channel=lists.better_channel)
    if choice.winner:
        return Verdict(reason, winner=choice.winner)
    if standing.model and standing.ref:
        stays = f"The standing champion, version {standing.ref.version} ({standing.ref.name}), ranks."
        return Verdict(f"{reason} {stays}".strip(), fallback=standing.model)
    return Verdict(f"{reason} The trending list ranks.".strip())
