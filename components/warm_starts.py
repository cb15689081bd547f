"""Keeping each night's sparse weights for the next night to continue from.

What is kept is the held-out fit, never the refit, so tonight's validation and test rows stay unseen.
"""

import hashlib
import json
import logging
import math
import shutil
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

from nightrank.components.models.learner import Learner, Lesson
from nightrank.components.models.memory import Memory
from nightrank.components.training_set import Splits
from nightrank.config import Config

_NIGHTS_KEPT = 7

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class WarmStarts:
    """Files are warm/<night>/<what the weights fit>.<the last day trained on>.npz."""

    config: Config
    splits: Splits
    night: date
    predecessor: date | None

    def continued(self, name: str, learner: Learner, lesson: Lesson) -> Lesson:
        """The lesson of continuing on the new days alone, or the same lesson if there is nothing to continue."""
        if not getattr(learner, "warm_start", False):
            return lesson
        first, last = self.splits.periods["train"]
        for path in self._folder(self.predecessor).glob(f"{self._stem(learner, lesson)}.*.npz"):
            reached = int(path.name.split(".")[1])
            if reached < last < self.splits.periods["valid"][0]:
                # Rows do not carry their day, so the new days are taken to hold their share of them.
                rows = math.ceil(len(lesson.train) * min(1, (last - reached) / (last - first + 1)))
                return replace(lesson, train=lesson.train.take(slice(-rows, None)), memory=Memory.load(path))
        log.info("%s starts afresh: the night before left no weights that it can continue from", name)
        return lesson

    def keep(self, learner: Learner, lesson: Lesson, memory: Memory | None) -> None:
        if memory is None:
            return
        stem, folder = self._stem(learner, lesson), self._folder(self.night)
        for earlier_attempt in folder.glob(f"{stem}.*.npz"):
            earlier_attempt.unlink(missing_ok=True)
        memory.save(folder / f"{stem}.{self.splits.periods['train'][1]}.npz")
        earlier = sorted(each for each in folder.parent.iterdir() if each.name < folder.name)
        for old in earlier[:-_NIGHTS_KEPT]:
            shutil.rmtree(old, ignore_errors=True)

    def _folder(self, night: date | None) -> Path:
        return self.config.workspace_path / "warm" / str(night)

    def _stem(self, learner: Learner, lesson: Lesson) -> str:
        """Weights are of no use under other settings, features or labels."""
        assert lesson.naming is not None
        events = self.config.events
        facts = type(learner).__name__, learner.model_dump(), lesson.naming.field_names, events.label, events.where
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16]
