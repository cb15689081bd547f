"""A weighted mean of the best candidates' logits, with members and weights chosen on validation rows."""

from collections.abc import Callable
from typing import Annotated

import numpy as np
from pydantic import Field

from nightrank.arrays import Array
from nightrank.components.calibration import Calibrator
from nightrank.config.section import Section


class Blend(Section):
    max_members: Annotated[int, Field(ge=2)] = 3
    min_gain: Annotated[float, Field(ge=0)] = 0.0005
    """The share of the loss that a third or later member must save, since each one slows ranking."""

    def choose(self, logits: list[Array], calibrate: Callable[[Array], Calibrator]) -> tuple[list[int], Calibrator]:
        """Add members greedily, each time the one that lowers the loss most."""
        members: list[int] = []
        best = None
        while len(members) < min(self.max_members, len(logits)):
            trials = {
                new: calibrate(np.stack([logits[at] for at in (*members, new)]))
                for new in range(len(logits))
                if new not in members
            }
            new = min(trials, key=lambda new: trials[new].loss)
            if best and len(members) >= 2 and trials[new].loss > best.loss * (1 - self.min_gain):
                break
            members.append(new)
            best = trials[new]
        assert best is not None
        return members, best
