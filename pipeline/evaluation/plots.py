"""The report's plots, as coordinates for inline SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from scoretrail.pipeline.evaluation.figures import Evaluation

Point = tuple[float, float]
LEFT, TOP, SIDE = 46, 10, 240  # of the square that holds the data


@dataclass(frozen=True)
class Plot:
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


def plots(evaluation: Evaluation) -> list[Plot]:
    metrics, bands = evaluation.metrics, evaluation.calibration
    highest = max((max(band.high, band.mean_pd) for band in bands), default=1)
    step = 0.05 if highest <= 0.25 else 0.25
    limit = math.ceil(highest / step) * step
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
        Plot(
            "Calibration",
            "Tenths of the loans by PD, with 95% intervals. The dashed line is ideal.",
            "Mean PD",
            "Bad rate",
            [],
            [(0, 0), (limit, limit)],
            [(band.mean_pd, band.bad_rate, band.low, band.high) for band in bands],
            limit,
        ),
    ]
