"""The report's charts and plots, as coordinates for inline SVG."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from scoretrail.pipeline.core.maturity import MaturityReport
from scoretrail.pipeline.evaluation.figures import Band, EffectPoint, Evaluation

SHADES = 6
_SHAPES = {
    "rising": "The PD can only rise.",
    "falling": "The PD can only fall.",
    "turning": "The data shows one turn, and the PD follows it.",
    "free": "No direction is imposed.",
    "unordered": "The values have no order.",
}
Point = tuple[float, float]
LEFT, TOP, SIDE = 46, 10, 240  # of the square that holds the data


class Line(NamedTuple):
    rates: Sequence[float]
    joined: int
    """How many of the rates are in order. The others each stand alone."""
    name: str = ""
    shade: int = 0


@dataclass(frozen=True)
class Chart:
    """Rates over labelled positions."""

    title: str
    caption: str
    labels: Sequence[str]
    lines: Sequence[Line]
    HEIGHT = 130

    @property
    def limit(self) -> float:
        highest = max((rate or 0 for line in self.lines for rate in line.rates), default=0)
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


class EffectChart(NamedTuple):
    """A row for each of an input's values, so that no label is turned or cut short."""

    column: str
    caption: str
    is_alarm: bool
    points: Sequence[EffectPoint]

    def width(self, rate: float) -> float:
        """In percent of the longest."""
        longest = max(max(point.pd, point.bad_rate or 0) for point in self.points)
        return round(97 * rate / longest, 1)


def effect_charts(evaluation: Evaluation) -> Iterator[EffectChart]:
    """The most important first."""
    places = {row.column: place for place, row in enumerate(evaluation.importance)}
    for effect in sorted(evaluation.effects, key=lambda each: places[each.column]):
        caption = _SHAPES[effect.shape]
        if effect.against:
            caption = f"It runs against the data for {effect.against:.0%} of applicants."
        yield EffectChart(
            effect.column, caption, bool(effect.against), effect.points + effect.others
        )


def vintage_charts(maturity: MaturityReport | None) -> Iterator[Chart]:
    periods = maturity.periods if maturity else []
    still_open = maturity.open_label.lower() if maturity else ""
    yield Chart(
        "Outcomes by vintage",
        "Shares of the loans made in each period:",
        [period.label for period in periods],
        [
            Line([p.bad_rate for p in periods], len(periods), "defaulted so far"),
            Line([p.open_rate for p in periods], len(periods), still_open, 1),
        ],
    )
    if curves := {period.label: period.curve for period in periods if len(period.curve) > 1}:
        yield curves_chart(curves)


def curves_chart(curves: Mapping[str, Sequence[float]], first: int = 0) -> Chart:
    """Some of the vintages, with the youngest. Each curve starts at the month `first`."""
    shown = [*curves.items()][:: -math.ceil(len(curves) / SHADES)][::-1]
    months = max(len(curve) for _, curve in shown)
    return Chart(
        "Defaults by months on the book",
        "The share of each vintage that had defaulted:",
        month_labels(first, months),
        [Line(curve, len(curve), label, shade) for shade, (label, curve) in enumerate(shown)],
    )


def month_labels(first: int, months: int) -> list[str]:
    step = 12 if months > 36 else 3
    return ["" if month % step else str(month) for month in range(first, first + months)]


@dataclass(frozen=True)
class Plot:
    """One share against another, in a square."""

    title: str
    caption: str
    across: str
    up: str
    curve: Sequence[Point]
    reference: Sequence[Point]
    whiskers: Sequence[tuple[float, float, float, float]] = ()
    """Points with an interval: across, up, low and high."""
    limit: float = 1.0

    @property
    def ticks(self) -> list[float]:
        return [self.limit * step / 5 for step in range(6)]

    def x(self, value: float) -> float:
        return round(LEFT + SIDE * value / self.limit, 1)

    def y(self, value: float) -> float:
        return round(TOP + SIDE * (1 - value / self.limit), 1)

    def path(self, points: Sequence[Point]) -> str:
        return " ".join(f"{self.x(across)},{self.y(up)}" for across, up in points)


@dataclass(frozen=True)
class Axis:
    """Round values, spread between two coordinates."""

    ticks: Sequence[float]
    start: float
    end: float

    @classmethod
    def around(cls, values: Sequence[float], start: float, end: float) -> Self:
        low, high = min(values) - 0.002, max(values) + 0.002
        step = next((s for s in (0.005, 0.01, 0.02, 0.05, 0.1, 0.2) if high - low <= 6 * s), 0.5)
        steps = range(math.floor(low / step), math.ceil(high / step) + 1)
        return cls([step * n for n in steps], start, end)

    def at(self, value: float) -> float:
        share = (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0])
        return round(self.start + share * (self.end - self.start), 1)

    def label(self, tick: float) -> str:
        return format(tick, ".3f" if self.ticks[1] - self.ticks[0] < 0.009 else ".2f")


def plots(evaluation: Evaluation) -> list[Plot]:
    metrics = evaluation.metrics
    return [
        Plot(
            "ROC",
            f"AUC {metrics.auc:.3f}. The dashed line is chance.",
            "Good loans declined",
            "Defaults declined",
            evaluation.roc,
            [(0, 0), (1, 1)],
        ),
        Plot(
            "Precision and recall",
            f"Average precision {metrics.average_precision:.3f}. The dashed line is the bad rate.",
            "Defaults declined (recall)",
            "Bad rate of the declined",
            evaluation.precision_recall,
            [(0, metrics.bad_rate), (1, metrics.bad_rate)],
        ),
        calibration_plot(evaluation.calibration),
    ]


def calibration_plot(bands: Sequence[Band]) -> Plot:
    highest = max((max(band.high, band.mean_pd) for band in bands), default=1)
    step = 0.05 if highest <= 0.25 else 0.25
    limit = math.ceil(highest / step) * step
    return Plot(
        "Calibration",
        "Equal shares of the loans by PD, with 95% intervals. The dashed line is ideal.",
        "Mean PD",
        "Bad rate",
        [],
        [(0, 0), (limit, limit)],
        [(band.mean_pd, band.bad_rate, band.low, band.high) for band in bands],
        limit,
    )
