"""Which records are loans that needed an approval, and when each was booked."""

import datetime
from calendar import monthrange
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.verify.records import PLACEHOLDER
from scoretrail.pipeline.services.reconciliation.book import Book, Registered, Step, Values
from scoretrail.pipeline.services.reconciliation.comparing import Applicants, Key

ERASED, OUTSIDE = "erased", "outside the period"
ERASED_LOAN = "erased, and registered after the first approval"
NOT_BOOKED = "labelled as never booked"
HISTORY = "registered before the first approval"
LATE_HISTORY = "dated before the first approval, but registered after it"
SAME_LOAN = "another record of the same loan"
_DAY_ENDS_EVERYWHERE = datetime.timedelta(hours=36)
"""After its start in UTC. A loan's date is the lender's own, in a zone that is not known."""


class Period(NamedTuple):
    start: datetime.datetime
    end: datetime.datetime

    def holds(self, time: datetime.datetime) -> bool:
        return self.start <= time <= self.end

    def holds_day(self, day: datetime.date) -> bool:
        return self.start.date() <= day <= self.end.date()


@dataclass(frozen=True)
class Loan:
    versions: Sequence[Registered]
    """From the first in which it was a loan."""
    values: Values
    """Of that first one."""
    dated: datetime.date | None
    """None if it has no date that can be believed."""
    registered_by: datetime.datetime
    is_by_month: bool = False
    """Whether its date names only a month."""

    @property
    def latest(self) -> datetime.date | None:
        """The last day on which its date lets it have been booked."""
        if self.dated and self.is_by_month:
            return self.dated.replace(day=monthrange(self.dated.year, self.dated.month)[1])
        return self.dated

    @property
    def day(self) -> datetime.date:
        return self.dated or self.versions[0].batch.anchor.time.date()

    def follows(self, step: Step) -> bool:
        """Whether it may have been booked after this. Where that is in doubt, it was."""
        if self.latest and (step.time - _DAY_ENDS_EVERYWHERE).date() >= self.latest:
            return False
        return step.order < self.versions[0].batch.order or step.time < self.registered_by


class Loans:
    """Iterate once. Each record is then either given as a loan, or counted in `set_aside`."""

    def __init__(self, book: Book, applicants: Applicants, period: Period) -> None:
        self._book, self._applicants, self._period = book, applicants, period
        self.set_aside = Counter[str]()
        self.late_history: list[Loan] = []
        self.history: set[Key] = set()
        """The identities of the loans from before the first approval."""
        self.decided_history = 0
        """How many of those were registered first, and decided later all the same."""
        self.dated_earlier = 0
        """How many of the loans were registered in the period, with a date before it."""
        self.not_booked: list[Sequence[Registered]] = []
        firsts = (versions[0].version.values() for versions in book.records.values())
        days = {day_of(book.schema, values) for values in firsts}
        self._is_by_month = all(day.day == 1 for day in days if day)
        self._seen: set[Key] = set()
        later = book.schema.names("target", "after-outcome", "excluded")
        self._at_application = [name for name in book.schema.names() if name not in later]

    def __iter__(self) -> Iterator[Loan]:
        for versions in self._book.records.values():
            found = self._loan(versions)
            if isinstance(found, Loan):
                yield found
            else:
                self.set_aside[found] += 1

    def _loan(self, versions: Sequence[Registered]) -> Loan | str:
        """Or the reason to set the record aside."""
        book, first = self._book, self._book.first_approval
        if versions[0].version.content is None:
            return self._why_erased(versions[0])
        if not (booked := _from_booking(book.schema, versions)):
            if self._period.holds(versions[-1].batch.anchor.time):
                self.not_booked.append(versions)
            return NOT_BOOKED
        versions = booked
        values, batch = versions[0].version.values(), versions[0].batch
        if self._is_repeat(values):
            return SAME_LOAN
        if first is None or batch.order < first.order:
            self.history.add(self._applicants.identity(values))
            self.decided_history += bool(self._applicants.keyed(values))
            return HISTORY
        day, registered_by = day_of(book.schema, values), batch.anchor.time + book.slack
        loan = Loan(versions, values, day, registered_by, self._is_by_month)
        if loan.latest and loan.latest < first.anchor.time.date():
            # A loan that was decided here is no history, whatever date it is given.
            undated = Loan(versions, values, None, loan.registered_by)
            tries = self._applicants.keyed(values) or self._applicants.alike(values)
            if not any(undated.follows(made.steps[0]) for made in tries):
                self.history.add(self._applicants.identity(values))
                if self._period.holds(batch.anchor.time):
                    self.late_history.append(loan)
                return LATE_HISTORY
            loan = undated
        if loan.dated and loan.dated > (loan.registered_by + _DAY_ENDS_EVERYWHERE).date():
            loan = Loan(versions, values, None, loan.registered_by)  # It would be in no period.
        if loan.dated and self._period.holds_day(loan.dated):
            return loan
        # The reconciliation of its own period may have been made before it was registered.
        if self._period.holds(batch.anchor.time) and loan.day <= self._period.end.date():
            self.dated_earlier += loan.dated is not None
            return loan
        return OUTSIDE

    def _why_erased(self, first: Registered) -> str:
        approval = self._book.first_approval
        if first.version.uid in self._book.placeholders:
            return PLACEHOLDER
        is_later = approval and first.batch.order > approval.order
        return ERASED_LOAN if is_later and self._period.holds(first.batch.anchor.time) else ERASED

    def _is_repeat(self, values: Values) -> bool:
        """Where there is no key, a loan gets another record when its outcome arrives."""
        if self._applicants.key(values):
            return False
        application = tuple(values.get(name, "") for name in self._at_application)
        is_seen = application in self._seen
        self._seen.add(application)
        return is_seen


def day_of(schema: Schema, values: Values) -> datetime.date | None:
    day = schema.column(schema.origination).day_in(values) if schema.origination else ""
    return datetime.date.fromisoformat(day) if day else None


def _from_booking(schema: Schema, versions: Sequence[Registered]) -> Sequence[Registered]:
    """Empty if it never was a loan. One that was labelled as a loan stays one.

    A label with no stated meaning is a loan's, unless a later version says that none was booked.
    """
    start = None
    for place, each in enumerate(versions):
        standing = schema.standing(each.version.values())
        if standing == "not-booked":
            start = None
            continue
        start = place if start is None else start
        if standing != "unsaid":
            break
    return () if start is None else versions[start:]
