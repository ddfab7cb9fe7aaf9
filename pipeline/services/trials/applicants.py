"""Whom a policy is tried on: a portfolio's records, its past decisions, or a file."""

import datetime
import heapq
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import chain, islice

from sqlalchemy import Connection

from scoretrail.ledger.decisions.checked_rows import CheckedRows
from scoretrail.ledger.decisions.periods import first_number, last_number
from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.evidence import load_evidence
from scoretrail.ledger.formats.approvals import Review
from scoretrail.ledger.formats.decisions import Applicant, Decision, Sealed
from scoretrail.ledger.formats.moments import parse_period
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.formats.values import fold_name
from scoretrail.ledger.home import Home
from scoretrail.ledger.messages import Message
from scoretrail.ledger.records.period import Period
from scoretrail.ledger.store import decisions, entries
from scoretrail.ledger.tapes.options import Expected
from scoretrail.ledger.tapes.rows import Row
from scoretrail.ledger.tapes.tape import Tape
from scoretrail.ledger.transparency.excerpts import END, Extent
from scoretrail.ledger.verify.decisions import require_unchanged
from scoretrail.ledger.verify.inspection import Inspection
from scoretrail.ledger.verify.policy_provenance import PolicyProvenance, policy_provenance
from scoretrail.ledger.verify.records import Version
from scoretrail.pipeline.services.applicants import Aggregator
from scoretrail.pipeline.services.deciding.policy_scorer import PolicyScorer
from scoretrail.pipeline.services.intake import Intake
from scoretrail.pipeline.services.trials.figures import Source, TrialOptions
from scoretrail.pipeline.services.trials.past_loans import PastLoans

CHUNK = 2000


@dataclass(frozen=True)
class Applicants:
    source: Source
    values: Sequence[Mapping[str, str]]
    read_by: Callable[[PolicyScorer], Iterator[Applicant]]
    """Each with that policy's aggregates, and with what was never recorded as `lacking`."""
    uids: Sequence[bytes | None]
    outcomes: Mapping[bytes, bool] = field(default_factory=dict)
    decided: Sequence[datetime.date] | None = None
    notes: Sequence[str] = ()
    doubt: str | None = None
    unasked: frozenset[str] = frozenset()
    """The columns that none of the records has, and that only new applicants bring."""


@dataclass(frozen=True)
class File:
    """Its tapes can be opened only once it is known which columns the policy reads."""

    tape: Callable[[Expected], Tape]
    rows: Callable[[Intake], Mapping[str, Tape]]


def of_records(home: Home, draft: PolicyScorer, options: TrialOptions) -> Applicants:
    period = Period(since=options.since, until=options.until)
    loans = PastLoans.of(home, draft.predictors[draft.model_id], period)
    # A UID is a keyed hash, so the lowest are a random sample that stays the same.
    records = heapq.nsmallest(options.sample, loans.records, key=lambda record: record.uid)
    values = [record.values() for record in records]

    def read_by(scorer: PolicyScorer) -> Iterator[Applicant]:
        related = scorer.intake.related
        aggregator = Aggregator(home, related)
        is_dated = any(table.date for table in related.tables.values())
        dated = scorer.named.schema.column(related.date) if related.date and is_dated else None
        for chunk in entries.in_pages(values, CHUNK):
            # Without its date, a past loan would be given the history that came after it.
            undated = [
                frozenset([dated.name] if dated and not dated.day_in(v) else []) for v in chunk
            ]
            rows = [Row(0, v, (), (), lacking) for v, lacking in zip(chunk, undated, strict=True)]
            yield from aggregator.applicants(rows, None)

    notes = []
    if len(records) < len(loans.records):
        notes.append(f"They are a random sample of {len(loans.records):,} records.")
    uids = [record.uid for record in records]
    unasked = frozenset(draft.named.schema.names()).difference(*values)
    if len(records) < len(loans.records):  # A sample can miss a column that few records have.
        unasked = _in_no_record(unasked, loans.records)
    return Applicants(
        "records", values, read_by, uids, loans.outcomes, None, notes, loans.doubt, unasked
    )


def _in_no_record(columns: frozenset[str], records: Iterable[Version]) -> frozenset[str]:
    for record in records:
        if not columns:
            break
        columns = columns.difference(record.values())
    return columns


def of_decisions(home: Home, draft: PolicyScorer, options: TrialOptions) -> Applicants:
    model = draft.predictors[draft.model_id]
    made, notes = _newest(home, model.portfolio_id, options)
    with home.database.reading() as db:
        named = {id: _policy_of(db, id) for id in {decision.review_id for decision, _ in made}}

    def read_by(scorer: PolicyScorer) -> Iterator[Applicant]:
        intake = scorer.intake

        @cache
        def as_recorded(
            review_id: str, model_id: str, used: tuple[str, ...]
        ) -> tuple[dict[str, str], frozenset[str]]:
            """The name that each aggregate had then, and the columns that need not have come."""
            then = named[review_id]
            computed = {each.formula(): name for name, each in then.aggregates_of(used).items()}
            wanted = {each.name: each.formula() for each in intake.related.needed}
            names = {name: computed[each] for name, each in wanted.items() if each in computed}
            required = {*then.policy.columns, *then.models[model_id].model.manifest.features}
            unsure = {*intake.columns} - required - {*intake.related.links, intake.related.date}
            return names, frozenset(unsure | wanted.keys() - names.keys())

        for decision, sealed in made:
            used = tuple(named[decision.review_id].used_by(sealed.ruling))
            names, unsure = as_recorded(decision.review_id, decision.model_id, used)
            computed = sealed.related.aggregates if sealed.related else {}
            own = {name: computed[then] for name, then in names.items() if then in computed}
            yield Applicant(sealed.values | own, None, unsure.difference(sealed.values))

    uids = [bytes.fromhex(sealed.uid) if sealed.uid else None for _, sealed in made]
    loans = PastLoans.of(home, model, Period()) if any(uids) else PastLoans([], {})
    values, days = [sealed.values for _, sealed in made], [each.time.date() for each, _ in made]
    return Applicants("decisions", values, read_by, uids, loans.outcomes, days, notes, loans.doubt)


def _policy_of(db: Connection, review_id: str) -> PolicyProvenance:
    review = entries.linked(db, Review, review_id).manifest
    assert review.policy
    return policy_provenance(entries.Linked(db), review.model_id, review.policy)


def _newest(
    home: Home, portfolio_id: str, options: TrialOptions
) -> tuple[list[tuple[Decision, Sealed]], list[str]]:
    """Each loan counts once, by its last decision. An override has no applicant of its own."""
    start, end = parse_period(str(options.since or ""), str(options.until or ""))
    first, found = first_number(home, portfolio_id, start), dict[str, tuple[Decision, Sealed]]()
    erased, repeats, notes = 0, 0, list[str]()
    with home.database.reading() as db:
        last = oldest = last_number(db, portfolio_id, end)
        for id, decision, sealed in _backwards(home, db, portfolio_id, range(first, last + 1)):
            if decision.overrides or not start <= decision.time <= end:
                continue
            if len(found) == options.sample:
                notes.append("They are the newest ones, and there are more.")
                break
            oldest = decision.number
            if sealed is None:
                erased += 1
            elif sealed.uid in found:
                repeats += 1
            else:
                found[sealed.uid or id] = decision, sealed
    if found:
        with load_evidence(home, Extent(decisions=[(portfolio_id, oldest, END)])) as evidence:
            require_unchanged(Inspection(evidence), portfolio_id, oldest)
    if erased:
        notes.append(f"Erased decisions are left out: {erased:,}.")
    if repeats:
        notes.append(f"A loan counts by its last decision, which leaves out {repeats:,} earlier.")
    return list(found.values()), notes


def _backwards(
    home: Home, db: Connection, portfolio_id: str, numbers: range
) -> Iterator[tuple[str, Decision, Sealed | None]]:
    checked = CheckedRows(home, db, portfolio_id)
    for first in reversed(numbers[::CHUNK]):
        size = min(CHUNK, numbers.stop - first)
        for row in reversed(decisions.numbered(db, portfolio_id, first, size)):
            yield row.id, *checked.open(row)


def of_file(
    home: Home, draft: PolicyScorer, options: TrialOptions, file: File, schema: Schema
) -> Applicants:
    """`schema` is the portfolio's present one, which has the amounts and the protected columns."""
    if options.since or options.until or options.on != "records":
        raise BadInput.of(
            "A file is tried whole, so leave out {option.on}, {option.since} and {option.until}."
        )
    tape, sent_tapes = file.tape(Expected.of(schema)), file.rows(draft.intake)
    draft.intake.sent(sent_tapes)  # A table that the draft does not know is a slip.
    described = replace(draft.intake, schema=schema, required=(), idle=schema.names())
    rows = list(islice(chain.from_iterable(described.chunks(tape)), options.sample + 1))

    def read_by(scorer: PolicyScorer) -> Iterator[Applicant]:
        intake = scorer.intake
        known = set(map(fold_name, intake.related.tables))
        sent = intake.sent({n: each for n, each in sent_tapes.items() if fold_name(n) in known})
        aggregator = Aggregator(home, intake.related)
        own = islice(chain.from_iterable(intake.chunks(tape)), options.sample)
        for chunk in entries.in_pages(own, CHUNK):
            sent.note(chunk)
            yield from aggregator.applicants(chunk, sent)
        sent.require_matched()

    notes: list[str] = []
    if len(rows) > options.sample:
        notes.append(Message("They are the file's first rows. {option.sample:N} takes more."))
    values = [row.values for row in rows[: options.sample]]
    return Applicants("file", values, read_by, [None] * len(values), notes=notes)
