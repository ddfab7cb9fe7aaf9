"""The report's charts of rates over labelled positions, as coordinates for inline SVG."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from scoretrail.pipeline.evaluation.figures import Effect, Evaluation

_SHADES = 6
_SHAPES = {
    "rising": "The PD can only rise.",
    "falling": "The PD can only fall.",
    "turning": "The data shows one turn, and the PD follows it.",
    "free": "No direction is imposed.",
    "unordered": "The values have no order.",
}


class Line(NamedTuple):
    rates: Sequence[float]
    joined: int
    """How many of the rates are in order. The others each stand alone."""
    name: str = ""
    shade: int = 0


@dataclass(frozen=True)
class Chart:
    title: str
    caption: str
    labels: Sequence[str]
    lines: Sequence[Line]
    dots: Sequence[float | None] = ()
    is_alarm: bool = False
    HEIGHT = 130

    @property
    def limit(self) -> float:
        highest = max(
            [
                rate or 0
                for rates in (self.dots, *(line.rates for line in self.lines))
                for rate in rates
            ]
        )
        return next(
            limit for limit in (0.02, 0.04, 0.08, 0.2, 0.4, 0.6, 0.8, 1) if highest <= limit
        )

    @property
    def ticks(self) -> list[float]:
        return [self.limit * step / 4 for step in range(5)]

    def x(self, place: float) -> float:
        return round(44 + 252 * (place + 0.5) / len(self.labels), 1)

    def y(self, rate: float) -> float:
        return round(8 + self.HEIGHT * (1 - rate / self.limit), 1)

    def paths(self, line: Line) -> Iterator[str]:
        joined = line.joined if line.joined > 1 else 0
        yield " ".join(f"{self.x(n)},{self.y(rate)}" for n, rate in enumerate(line.rates[:joined]))
        for place, rate in enumerate(line.rates[joined:], joined):
            yield f"{self.x(place - 0.3)},{self.y(rate)} {self.x(place + 0.3)},{self.y(rate)}"


def effect_charts(evaluation: Evaluation) -> list[Chart]:
    """The most important first."""
    places = {row.column: place for place, row in enumerate(evaluation.importance)}
    return list(
        map(_effect_chart, sorted(evaluation.effects, key=lambda each: places[each.column]))
    )


def _effect_chart(effect: Effect) -> Chart:
    points, caption = effect.points + effect.others, _SHAPES[effect.shape]
    if effect.against:
        caption = f"It runs against the data for {effect.against:.0%} of applicants."
    line = Line([point.pd for point in points], len(effect.points) * (effect.shape != "unordered"))
    labels, dots = [point.label for point in points], [point.bad_rate for point in points]
    return Chart(effect.column, caption, labels, [line], dots, bool(effect.against))


def vintage_charts(evaluation: Evaluation) -> Iterator[Chart]:
    periods = evaluation.maturity.periods if evaluation.maturity else []
    yield Chart(
        "Outcomes by vintage",
        "Shares of the loans made in each period:",
        [period.label for period in periods],
        [
            Line([p.bad_rate for p in periods], len(periods), "defaulted so far"),
            Line([p.open_rate for p in periods], len(periods), "still open", 1),
        ],
    )
    if dated := [period for period in periods if period.curve[1:]]:
        shown = dated[::-1][:: math.ceil(len(dated) / _SHADES)][::-1]
        months = max(len(period.curve) for period in shown)
        step = 12 if months > 36 else 3
        yield Chart(
            "Defaults by months on the book",
            "The share of each vintage that had defaulted:",
            [str(month) * (month % step == 0) for month in range(months)],
            [Line(p.curve, len(p.curve), p.label, shade) for shade, p in enumerate(shown)],
        )
