"""Finds how old a portfolio's loans must be before their outcomes can be trusted.

Of a young vintage, only the early defaults and the prepayments have an outcome. A model of those
has the wrong PDs, so the whole vintage is left out until nearly all of it has run its course.
"""

import datetime
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import accumulate

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.maturity import Maturity, Window, months_after
from scoretrail.ledger.formats.moments import now
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.tapes import vocabulary

MAX_OPEN = 0.1
"""The share of a mature vintage that may still be open."""
_FEWEST_DEFAULTS = 30
Loans = Iterable[Mapping[str, str]]


class LoanAges:
    """What one pass over a portfolio's loans shows of their dates and outcomes."""

    def __init__(self, schema: Schema, loans: Loans) -> None:
        dates = [c.name for c in schema.columns if c.type == "date" and c.role != "protected"]
        named = (name for name in dates if vocabulary.is_origination(name))
        self.origination = schema.name("date") or next(named, None)
        self._schema, self._others = schema, [name for name in dates if name != self.origination]
        self._months: Counter[tuple[str, bool]] = Counter()
        self._latest: dict[str | None, str] = {}
        self._dated_defaults: Counter[str | None] = Counter()
        self._defaults: Counter[str] = Counter()
        self._lives: Counter[tuple[str, str, int]] = Counter()
        """Defaults by the column that may date them, their vintage, and their months on book."""
        today = str(now().date())
        for values in loans if self.origination else ():
            if day := values.get(self.origination or "", "")[:10]:
                is_bad = schema.is_bad(values)
                self._months[day[:7], is_bad is None] += 1
                self._dated_defaults[None] += bool(is_bad)
                self._defaults[day[:7]] += bool(is_bad)
                self._latest[None] = max(self._latest.get(None, ""), day)
                for name in self._others:
                    if day <= (other := values.get(name, "")[:10]) <= today and is_bad:
                        self._dated_defaults[name] += 1
                        self._lives[name, day[:7], month_of(other) - month_of(day)] += 1
                        self._latest[name] = max(self._latest.get(name, ""), other)

    def outcome_date(self) -> str | None:
        """The column that dates nearly every default, if its name says so too."""
        least = max(1, 0.8 * self._dated_defaults[None])
        filled = [name for name in self._others if self._dated_defaults[name] >= least]
        best = max(filled, key=vocabulary.hints_at_outcome_date, default=None)
        return best if best and vocabulary.hints_at_outcome_date(best) else None

    def observed_until(self, outcome_date: str | None) -> str:
        """The last day on which the records show anything happening."""
        return max(self._latest.get(None, ""), self._latest.get(outcome_date, ""))

    def within(self, months: int, outcome_date: str | None = None) -> Maturity:
        """Defaults within so many months, of the loans that have been watched for that long."""
        if self.origination is None or not self._months:
            raise BadInput(
                "A window needs each loan's date of origination. Name the column with "
                "`scoretrail portfolios revise PORTFOLIO --date COLUMN`."
            )
        if (name := outcome_date or self.outcome_date()) not in self._others or name is None:
            given = f"{name!r} is no column of dates" if name else "none is named like one"
            advice = f"Give --outcome-date with one of: {', '.join(self._others)}."
            raise BadInput(
                f"A window needs the date of each default, but {given}. "
                + (advice if self._others else "Import such a column with --add-columns --amend.")
            )
        until = months_after(self.observed_until(name), -months)
        return Maturity(
            origination=self.origination,
            until=until,
            window=Window(months=months, outcome_date=name),
        )

    def run_off(self) -> Maturity | None:
        """The vintages that have run their course. None if all have, or the loans have no dates."""
        young, _ = self.first_young_vintage()
        if young is None or self.origination is None:
            return None
        start = max(datetime.date.fromisoformat(f"{young}-01"), datetime.date(1, 1, 2))
        return Maturity(origination=self.origination, until=start - datetime.timedelta(days=1))

    def first_young_vintage(self) -> tuple[str | None, str]:
        """Its month, and what shows it. A tape may leave open loans out, or call them good."""
        loans = Counter[str]()
        for (month, _), count in self._months.items():
            loans[month] += count
        open = _rising({month: self._months[month, True] for month in loans}, loans)
        if young := next((month for month, share in open if share > MAX_OPEN), None):
            return young, f"over {MAX_OPEN:.0%} of each later vintage is still open"

        months = sorted(loans)
        totals = accumulate(loans[month] for month in months)
        oldest = {
            m for m, n in zip(months, totals, strict=True) if n - loans[m] < loans.total() / 3
        }
        defaults = sum(self._defaults[month] for month in oldest)
        if defaults < _FEWEST_DEFAULTS:
            return None, ""
        if dated := self.outcome_date():
            lives = Counter[int]()
            for (name, month, life), count in self._lives.items():
                lives[life] += count * (name == dated and month in oldest)
            ordered = sorted(lives.elements()) or [0]
            needed = ordered[int((1 - MAX_OPEN) * (len(ordered) - 1))]
            last = month_of(self.observed_until(dated)) - needed
            young = next((month for month in months if month_of(month) > last), None)
            return young, f"one default in ten comes after {needed} months on the book"
        usual = defaults / sum(loans[month] for month in oldest)
        good = _rising({month: loans[month] - self._defaults[month] for month in loans}, loans)
        scarce = next((month for month, share in good if 1 - share < usual / 3), "9999")
        if (
            usual * sum(count for month, count in loans.items() if month >= scarce)
            < _FEWEST_DEFAULTS
        ):
            return None, ""
        young = next(month for month, share in good if 1 - share < (1 - MAX_OPEN) * usual)
        return young, "defaults dwindle in the later vintages, as they do while loans still run"


def month_of(day: str) -> int:
    return int(day[:4]) * 12 + int(day[5:7]) - 1


def _rising(some: Mapping[str, int], loans: Mapping[str, int]) -> list[tuple[str, float]]:
    """Each pool's first month and share. Adjacent months are pooled until the share only rises."""
    pools: list[tuple[str, int, int]] = []
    for month in sorted(loans):
        first, count, total = month, some[month], loans[month]
        while pools and pools[-1][1] * total >= count * pools[-1][2]:
            first, more, more_loans = pools.pop()
            count, total = count + more, total + more_loans
        pools.append((first, count, total))
    return [(first, count / total) for first, count, total in pools]
