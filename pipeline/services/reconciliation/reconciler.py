"""Reconciles a portfolio, and says what the result is worth."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version
from itertools import pairwise
from typing import NamedTuple

from scoretrail.ledger.formats.moments import now, parse_period
from scoretrail.ledger.home import Home
from scoretrail.ledger.messages import Message, Option, revision
from scoretrail.ledger.records import portfolios
from scoretrail.ledger.records.erased_applicants import ErasedApplicants
from scoretrail.ledger.tapes.headers import listing
from scoretrail.ledger.tapes.rows import Row
from scoretrail.ledger.verify.history import Event
from scoretrail.ledger.verify.remarks import counted
from scoretrail.ledger.verify.snapshots import AmendedValues
from scoretrail.pipeline.services.reconciliation.applications import Applications, ListFile
from scoretrail.pipeline.services.reconciliation.book import Book, read_book
from scoretrail.pipeline.services.reconciliation.bookings import Bookings
from scoretrail.pipeline.services.reconciliation.comparing import Applicants, Comparer
from scoretrail.pipeline.services.reconciliation.figures import (
    KINDS,
    OF_A_LIST,
    Coverage,
    Item,
    Kind,
    ListedFile,
    Place,
    Reconciliation,
    ReconciliationRequest,
)
from scoretrail.pipeline.services.reconciliation.loans import (
    ERASED,
    ERASED_LOAN,
    OUTSIDE,
    Loan,
    Loans,
    Period,
)
from scoretrail.pipeline.services.reconciliation.repeats import Repeats

_Checked = Sequence[tuple[Loan, list[Item]]]
_UNAPPROVED: tuple[Kind, ...] = ("declined", "undecided", "unsettled")
_MOST_SERVICED = 20
"""Nearly every loan has such changes. The largest show whether something else hides among them."""
_LIMITS = (
    "It compares what the lender sent. A loan that was never registered is not seen, and neither "
    "is a false value that is the same everywhere. Agree the number of loans with the accounts.",
    "A loan counts as booked on its own date if it has one, and at the latest when it was "
    "registered. An approval counts as late only once that day has ended in every time zone. "
    "Without a date, an approval that came between the booking and the tape is not seen as late.",
    "Only the columns that a decision kept are compared. An offer's rate is not, and neither are "
    "the rows of related tables.",
    "The records and decisions were checked against this ledger's own chain. Only an audit with a "
    "checkpoint shows that the chain was not rewritten, whose key approved each policy, and "
    "that each decision follows its model.",
)


class Reconciled(NamedTuple):
    result: Reconciliation
    batches: set[int]
    """The numbers of the batches that hold the records which it shows."""
    decisions: set[int]
    """The numbers of the decisions that it shows."""


def reconcile(
    home: Home, name: str, request: ReconciliationRequest, file: ListFile | None = None
) -> Reconciled:
    period = Period(*parse_period(request.since, request.until))
    portfolio = portfolios.named(home, name)
    book = read_book(home, portfolio.id, request.last_entry)
    comparer = Comparer(book)
    applicants = Applicants(book, comparer)
    listed = Applications(file, book, applicants, comparer) if file else None
    loans = Loans(book, applicants, period)
    bookings = Bookings(book, applicants, comparer, _servicing(book))
    checked = [(loan, bookings.check(loan)) for loan in loans]
    marks = ErasedApplicants(home, portfolio.id, book.schema)
    _tell_erased(home, marks, checked)
    items = [item for _, own in checked for item in own]
    items += [bookings.item("late-history", loan) for loan in loans.late_history]
    items += filter(None, map(bookings.about_unbooked, loans.not_booked))
    items += sorted(bookings.serviced, key=_rank)[:_MOST_SERVICED]
    items += Repeats(book, applicants, comparer).within(period)
    about_file = None
    if file and listed:
        items += listed.check(period, _erased_rows(home, marks, listed.rows), loans.history)
        rows = _coverage(len(listed.rows), listed.set_aside)
        about_file = ListedFile(
            name=file.name, sha256=file.sha256(), options=file.options(), rows=rows
        )
    places = {kind: place for place, kind in enumerate(KINDS)}
    items.sort(key=lambda item: (places[item.kind], *_rank(item)))
    counts = Counter(item.kind for item in items)
    exceptions = sum(count for kind, count in counts.items() if KINDS[kind].is_exception)
    faulty = sum(any(KINDS[item.kind].is_exception for item in own) for _, own in checked)
    unread = Counter(
        ERASED if made.is_erased else OUTSIDE
        for made in book.decisions
        if made.is_erased or not period.holds(made.time)
    )
    unchecked = loans.set_aside[ERASED_LOAN] + len(loans.late_history)
    result = Reconciliation(
        date=now(),
        release=version("scoretrail"),
        portfolio=portfolio.name,
        portfolio_id=portfolio.id,
        since=request.since,
        until=request.until,
        last_entry=_place(book.last_entry),
        first_approval=_place(book.first_approval) if book.first_approval else None,
        conclusion=_conclusion(book, len(checked), faulty, exceptions) + _unchecked(unchecked),
        exceptions=exceptions,
        counts={kind: counts[kind] for kind in KINDS if file or kind not in OF_A_LIST},
        records=_coverage(len(book.records), loans.set_aside),
        decisions=_coverage(len(book.decisions), unread),
        applications=about_file,
        loans_with_exceptions=faulty,
        unchecked=unchecked,
        at_counter_offer=bookings.at_counter_offer,
        columns=tuple(name for name in book.schema.names() if name in bookings.compared),
        cautions=(
            *_about_labels(book, checked, loans),
            *_about_history(book, loans, counts),
            *_about_columns(bookings),
            *_about_decisions(book, applicants, unread[ERASED]),
        ),
        limits=_LIMITS,
        items=tuple(items),
    )
    return _with_what_it_shows(result, book)


def _rank(item: Item) -> tuple[bool, float, int, str]:
    return not item.became_approval, -item.size, item.row or 0, item.name


def _servicing(book: Book) -> set[str]:
    """The columns that change as a loan runs: by the schema, or as training tells it from tapes."""
    amendments = [
        AmendedValues(later.import_number, earlier.version.content, later.version.content)
        for versions in book.records.values()
        for earlier, later in pairwise(versions)
        if earlier.version.content and later.version.content
    ]
    stated = (c for c in book.schema.columns if c.role == "after-outcome" or c.known.timing.value)
    names = {column.name for column in stated}
    if amendments:
        from scoretrail.pipeline.services.loans.table import changing_columns  # It loads pandas.

        names |= changing_columns(book.schema, amendments)
    return names


def _tell_erased(home: Home, marks: ErasedApplicants, checked: _Checked) -> None:
    """A loan with no decision may have had one. Nothing shows whether that was an approval."""
    lacking = {
        place: loan.values
        for place, (loan, own) in enumerate(checked)
        if own and own[0].kind == "undecided"
    }
    with home.database.reading() as db:
        for place in marks.marked(db, lacking):
            own = checked[place][1]
            own[0] = own[0].model_copy(update={"kind": "decision-erased"})


def _erased_rows(home: Home, marks: ErasedApplicants, rows: Sequence[Row]) -> set[int]:
    with home.database.reading() as db:
        if not marks.exist(db):
            return set()
        return marks.among(db, rows) | marks.marked(db, {row.number: row.values for row in rows})


def _conclusion(book: Book, loans: int, faulty: int, exceptions: int) -> str:
    found = f"{counted(exceptions, 'exception')} to look into." if exceptions else "No exception."
    if book.first_approval is None:
        return f"{found} No model was ever approved, so no loan could be compared."
    if not loans:
        return f"{found} No booked loan was there to be compared."
    if faulty:
        return f"{found} Of {counted(loans, 'booked loan')}, {faulty:,} did not match an approval."
    return f"{found} Of {counted(loans, 'booked loan')}, none contradicts its decision."


def _unchecked(count: int) -> str:
    if not count:
        return ""
    return f" Another {count:,} could not be checked, being erased or dated before any approval."


def _about_labels(book: Book, checked: _Checked, loans: Loans) -> Iterator[str]:
    schema = book.schema
    unapproved = (loan for loan, own in checked if own and own[0].kind in _UNAPPROVED)
    latest = (loan.versions[-1].version.values() for loan in unapproved)
    unsaid = {schema.label_of(each) for each in latest if schema.standing(each) == "unsaid"}
    if unsaid and schema.name("target"):
        yield Message(
            "Some loans with no approval have the label {labels}, whose meaning nobody has given. "
            "If those are applications that were never booked, say so with {revise}.",
            labels=listing(sorted(unsaid)),
            revise=revision(Option("not_booked", placeholder="LABEL")),
        )
    if loans.not_booked:
        yield (
            f"The lender says that a record with the label {listing(schema.not_booked)} is no "
            "loan. Such records were not compared."
        )


def _about_history(book: Book, loans: Loans, counts: Mapping[Kind, int]) -> Iterator[str]:
    if loans.decided_history:
        yield (
            f"Of the loans from before the first approval, {loans.decided_history:,} had a "
            "decision later. They were on the book by then, so they were not compared."
        )
    if loans.dated_earlier:
        yield (
            f"Of the loans, {loans.dated_earlier:,} were registered in the period with an earlier "
            "date. They are compared too, since their own period's reconciliation may lack them."
        )
    if erased := loans.set_aside[ERASED_LOAN]:
        yield (
            f"{counted(erased, 'record')} came after the first approval and cannot be compared, "
            "because of an erasure. Ask the lender for each erasure's cause."
        )
    if late := counts["late-history"]:
        yield (
            f"{counted(late, 'loan')} came after the first approval, with an earlier date and no "
            "decision. Late history looks like that, and so does a loan that was backdated."
        )
    if counts["undecided"] and not book.schema.origination:
        yield Message(
            "The portfolio has no date, so every loan that was registered after the first approval "
            "needs a decision. If some are older, name their date with {revise}.",
            revise=revision(Option("date", placeholder="COLUMN")),
        )


def _about_columns(bookings: Bookings) -> Iterator[str]:
    serviced = Counter(each.column for item in bookings.serviced for each in item.differences)
    for name, count in sorted(serviced.items()):
        yield (
            f"Later tapes changed {name!r} in {counted(count, 'loan')}. It changes as loans run, "
            "so that is no exception."
        )
    if bookings.unlimited:
        yield (
            f"The limit of {counted(bookings.unlimited, 'loan')} was not checked, because the "
            "policy names no column that it bounds."
        )


def _about_decisions(book: Book, applicants: Applicants, erased: int) -> Iterator[str]:
    if not book.schema.names("key"):
        yield (
            "The portfolio has no key, so loans and decisions were matched by their values. A loan "
            "that was booked on other values shows as having no decision, loans that are alike "
            "count once, and repeats cannot be told."
        )
    elif keyless := len(applicants.keyless):
        yield (
            f"{counted(keyless, 'decision')} had no key, and could be matched only by values. A "
            "loan that was booked on other values than one of these shows as having no decision."
        )
    if erased:
        yield f"Erasure has destroyed the values of {counted(erased, 'decision')}."


def _coverage(total: int, set_aside: Counter[str]) -> Coverage:
    by_size = dict(sorted(set_aside.items(), key=lambda each: (-each[1], each[0])))
    return Coverage(total=total, compared=total - set_aside.total(), set_aside=by_size)


def _place(event: Event) -> Place:
    return Place(id=event.id, block=event.anchor.block, time=event.anchor.time)


def _with_what_it_shows(result: Reconciliation, book: Book) -> Reconciled:
    uids = {bytes.fromhex(item.uid) for item in result.items if item.uid}
    ids = {item.decision_id for item in result.items}
    ids |= {each.decision_id for item in result.items for each in item.tries}
    return Reconciled(
        result,
        {each.batch_number for uid in uids for each in book.records[uid]},
        {step.number for made in book.decisions if made.id in ids for step in made.steps},
    )
