"""Bad rate over time, of a portfolio's current records."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal

from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import portfolios, vintage_counts
from scoretrail.ledger.records.vintage_counts import MAX_PERIODS, UNDATED, Counts

Unit = Literal["month", "quarter", "year", "batch"]

_SPANS: dict[Unit, Callable[[str], str]] = {
    "month": lambda month: month,
    "quarter": lambda month: f"{month[:4]} Q{(int(month[5:]) + 2) // 3}",
    "year": lambda month: month[:4],
}


class Vintage(Frozen):
    label: str
    bad: int
    good: int
    no_outcome: int

    @property
    def rate(self) -> float | None:
        return self.bad / (self.bad + self.good) if self.bad + self.good else None


class Series(Frozen):
    unit: Unit
    """Of the origination date; without one, the batch in which a record was first registered."""
    vintages: tuple[Vintage, ...]
    total: Vintage


def bad_rates(home: Home, name: str) -> Series:
    with home.database.reading() as db:
        portfolio = portfolios.get(db, name)
        counts = vintage_counts.current(home, db, portfolio)
    unit, vintages = (
        _by_date(counts.by_vintage) if portfolio.schema.name("date") else _by_batch(counts)
    )
    return Series(unit=unit, vintages=vintages, total=_vintage("All", counts.by_vintage.values()))


def _by_batch(counts: Counts) -> tuple[Unit, list[Vintage]]:
    vintages = []
    for place in sorted(map(int, counts.by_vintage)):
        first, last = place * counts.width + 1, min((place + 1) * counts.width, counts.batches)
        label = f"{first}-{last}" if last > first else str(first)
        vintages.append(_vintage(label, [counts.by_vintage[str(place)]]))
    return "batch", vintages


def _by_date(months: Mapping[str, Sequence[int]]) -> tuple[Unit, list[Vintage]]:
    """In the shortest spans of which there are not too many."""
    for unit in _SPANS:
        spans = defaultdict(list)
        for month, own in months.items():
            spans[month if month == UNDATED else _SPANS[unit](month)].append(own)
        if len(spans) <= MAX_PERIODS:
            break
    return unit, [_vintage(label, spans[label]) for label in sorted(spans)]


def _vintage(label: str, counts: Iterable[Sequence[int]]) -> Vintage:
    bad, good, no_outcome = map(sum, zip((0, 0, 0), *counts, strict=True))
    return Vintage(label=label, bad=bad, good=good, no_outcome=no_outcome)
