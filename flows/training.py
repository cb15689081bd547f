"""The part of a night that trains models side by side, under one budget of threads."""

from dataclasses import dataclass
from datetime import date
from functools import partial
from typing import Any

from nightrank.components.candidates import (
    Candidate,
    Failure,
    blend_candidates,
    refit_member,
    refitted_model,
    share_threads,
    train_candidate,
)
from nightrank.components.model import Model
from nightrank.components.models.blend import Blend
from nightrank.components.models.catalog import build_models
from nightrank.components.models.learner import Learner
from nightrank.components.recall.prerank import train_prerank
from nightrank.components.recall.recall import PRERANK, wanted_channels
from nightrank.components.training_set import Splits, encode_everything, encode_splits
from nightrank.components.warm_starts import WarmStarts
from nightrank.config import Config
from nightrank.flows.steps import side_by_side, step


@dataclass(frozen=True)
class Trained:
    candidates: list[Candidate | Failure]
    prerank: Model | None = None


def train_all(splits: Splits | None, config: Config, night: date, predecessor: date | None) -> Trained:
    if splits is None:
        return Trained([])
    data = step("encode", encode_splits, splits, config)
    models, warm = build_models(config.models, config.root), WarmStarts(config, splits, night, predecessor)
    # Trees take longest, so they start first.
    learners = sorted(
        ((name, m) for name, m in models.items() if isinstance(m, Learner)),
        key=lambda each: not each[1].threaded,
    )
    threads = share_threads([learner for _, learner in learners], config.threads)
    works: dict[str, Any] = {
        f"train {name}": partial(train_candidate, name, learner, data, splits, config, share, warm)
        for (name, learner), share in zip(learners, threads, strict=True)
    }
    if PRERANK in wanted_channels(config):
        works["fit the pre-rank channel"] = partial(train_prerank, data, config)
    results: list[Any] = side_by_side(works)
    trained, prerank = results[: len(learners)], next(iter(results[len(learners) :]), None)
    blends = [
        step(
            f"blend {name}" if name != "blend" else name,
            blend_candidates,
            name,
            blend,
            trained,
            data,
            splits,
            config,
        )
        for name, blend in models.items()
        if isinstance(blend, Blend)
    ]
    return Trained(sorted(trained + blends, key=lambda each: list(models).index(each.name)), prerank)


def refit(winner: Candidate, splits: Splits, config: Config) -> Model:
    """The winner with the newest days too, or as it stands if that turns out badly."""
    if not config.training.refit:
        return winner.model
    data = step("encode with the newest days", encode_everything, splits, winner.model.encoder, config)
    threads = share_threads([member.learner for member in winner.members], config.threads)
    refits = side_by_side(
        {
            f"refit {member.name}": partial(refit_member, member, data, config, share, len(splits.train))
            for member, share in zip(winner.members, threads, strict=True)
        }
    )
    return step("check the refit", refitted_model, winner, refits, data, splits) or winner.model
