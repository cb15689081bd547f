"""The arithmetic of the templates' SVG charts."""

import math
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Axis:
    """Maps values from `low` to `high` onto pixels from `start` to `stop`."""

    low: float
    high: float
    start: float
    stop: float

    @classmethod
    def around(cls, values: Iterable[float], start: float, stop: float, padding: float = 0.06) -> "Axis":
        known = [float(value) for value in values if math.isfinite(value)] or [0.0]
        room = (max(known) - min(known)) * padding if max(known) > min(known) else 0.01
        return cls(min(known) - room, max(known) + room, start, stop)

    def __call__(self, value: float) -> float:
        share = (value - self.low) / (self.high - self.low) if math.isfinite(value) else 0.0
        return round(float(self.start + min(max(share, 0), 1) * (self.stop - self.start)), 1)

    @property
    def ticks(self) -> list[float]:
        """At most six round values."""
        power = 10.0 ** math.floor(math.log10((self.high - self.low) / 5))
        step = next(power * factor for factor in (1, 2, 5, 10) if (self.high - self.low) / (power * factor) <= 5.001)
        return [round(at * step, 12) for at in range(math.ceil(self.low / step), int(self.high // (step * 0.9999)) + 1)]


def points(x: Axis, y: Axis, xs: Iterable[float], ys: Iterable[float]) -> str:
    return " ".join(f"{x(across)},{y(up)}" for across, up in zip(xs, ys, strict=True))
