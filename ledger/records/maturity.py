"""Finds how old a portfolio's loans must be before their outcomes can be trusted.

Of a young vintage, only the early defaults and the prepayments have an outcome. A model of those
has the wrong PDs, so the whole vintage is left out until nearly all of it has run its course.
"""

import datetime
from collections import Counter
from collections.abc import Iterable, Mapping

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.maturity import Maturity, Window, months_after
from scoretrail.ledger.formats.moments import now
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.tapes import vocabulary

MAX_OPEN = 0.1
"""The share of a mature vintage that may still be open."""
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
        today = str(now().date())
        for values in loans if self.origination else ():
            if day := values.get(self.origination or "", "")[:10]:
                is_bad = schema.is_bad(values)
                self._months[day[:7], is_bad is None] += 1
                self._dated_defaults[None] += bool(is_bad)
                self._latest[None] = max(self._latest.get(None, ""), day)
                for name in self._others:
                    if day <= (other := values.get(name, "")[:10]) <= today and is_bad:
                        self._dated_defaults[name] += 1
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
            raise BadInput(
                f"A window needs the date of each default, but {given}. Give --outcome-date with "
                f"one of: {', '.join(self._others) or 'the portfolio has no other dates'}."
            )
        until = months_after(self.observed_until(name), -months)
        return Maturity(
            origination=self.origination,
            until=until,
            window=Window(months=months, outcome_date=name),
        )

    def run_off(self) -> Maturity | None:
        """The vintages that have run their course. None if all have, or the loans have no dates."""
        # Adjacent months are pooled until the share that is open only rises with the date.
        pools: list[tuple[str, int, int]] = []
        for month in sorted({month for month, _ in self._months}):
            first, open = month, self._months[month, True]
            loans = open + self._months[month, False]
            while pools and pools[-1][1] * loans >= open * pools[-1][2]:
                first, more_open, more = pools.pop()
                open, loans = open + more_open, loans + more
            pools.append((first, open, loans))
        young = next((first for first, open, loans in pools if open > MAX_OPEN * loans), None)
        if young is None or self.origination is None:
            return None
        start = max(datetime.date.fromisoformat(f"{young}-01"), datetime.date(1, 1, 2))
        return Maturity(origination=self.origination, until=start - datetime.timedelta(days=1))
