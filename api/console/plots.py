"""Bars of rates, as coordinates for inline SVG."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Bars:
    labels: Sequence[str]
    rates: Sequence[float | None]
    width: int = 960

    left, top, height = 44, 10, 170

    @property
    def limit(self) -> float:
        highest = max((rate or 0 for rate in self.rates), default=0)
        return next(limit for limit in (0.02, 0.04, 0.1, 0.2, 0.4, 0.6, 0.8, 1) if highest <= limit)

    def y(self, rate: float) -> float:
        return round(self.top + self.height * (1 - rate / self.limit), 1)

    def ticks(self) -> list[tuple[float, str]]:
        return [(self.y(self.limit * n / 4), f"{25 * self.limit * n:g}%") for n in range(5)]

    def __iter__(self) -> Iterator[tuple[float, float, str, float | None, bool]]:
        """Each bar's middle, width, label and rate, and whether there is room to label it."""
        step = (self.width - self.left - 20) / max(1, len(self.rates))
        every = math.ceil(70 / step)
        for place, (label, rate) in enumerate(zip(self.labels, self.rates, strict=True)):
            middle = round(self.left + step * (place + 0.5), 1)
            yield middle, round(min(56, step * 0.7), 1), label, rate, place % every == 0
