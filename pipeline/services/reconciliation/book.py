"""A portfolio's records and decisions up to one entry, each proved against the chain."""

import datetime
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import NamedTuple

from scoretrail.ledger.decisions.anchoring import anchor
from scoretrail.ledger.evidence import load_evidence
from scoretrail.ledger.formats import ids
from scoretrail.ledger.formats.approvals import Review
from scoretrail.ledger.formats.decisions import (
    CounterOffer,
    Decision,
    DecisionBatch,
    Outcome,
    Sealed,
)
from scoretrail.ledger.formats.manifests import Amendment, Batch, Model, SchemaVersion
from scoretrail.ledger.formats.moments import SKEW_SECONDS
from scoretrail.ledger.formats.policies import Policy
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.home import Home
from scoretrail.ledger.transparency.excerpts import END, Extent
from scoretrail.ledger.verify.decisions import DecisionVerifier, Opened
from scoretrail.ledger.verify.history import Event
from scoretrail.ledger.verify.inspection import Inspection
from scoretrail.ledger.verify.records import RecordVerifier, Version

Values = Mapping[str, str]
_READ = (SchemaVersion.kind, Batch.kind, Amendment.kind, Review.kind, DecisionBatch.kind)
_PATIENCE = 30
_Row = tuple[str, Decision, Sealed | None, int]
"""A decision or an override: its ID, its two parts, and its batch's place on the chain."""


class Registered(NamedTuple):
    """One version of a record."""

    version: Version
    batch: Event
    batch_number: int
    import_number: int
    """The batches of one import share it."""


class Terms(NamedTuple):
    """What the decisions of one model under one approval share."""

    policy: Policy
    read: tuple[str, ...]
    """The portfolio's columns on which they rest."""

    @property
    def request(self) -> set[str]:
        """The columns that say what is asked for, which an applicant may change."""
        grid = self.policy.counter_offer
        return set(filter(None, [self.policy.requested, grid.column if grid else None]))


class Step(NamedTuple):
    """A model's decision, or a person's override of it."""

    number: int
    time: datetime.datetime
    outcome: Outcome
    by: str
    order: int
    """Its batch's place on the chain."""


@dataclass(eq=False, slots=True)
class Decided:
    """A model's decision with its overrides. An erased one has no values."""

    id: str
    steps: list[Step]
    terms: Terms
    is_erased: bool = True
    values: Values = field(default_factory=dict)
    limit: str | None = None
    """Of its grade."""
    was_offered: bool = False
    """Whether the model's decision named that limit."""
    counter_offer: CounterOffer | None = None

    @property
    def time(self) -> datetime.datetime:
        return self.steps[0].time

    @property
    def outcome(self) -> Outcome:
        return self.steps[-1].outcome


@dataclass(frozen=True)
class Book:
    schema: Schema
    records: Mapping[bytes, Sequence[Registered]]
    """By UID, each with its oldest version first."""
    placeholders: Set[bytes]
    """Of those, the ones that only mark an erased applicant."""
    decisions: Sequence[Decided]
    first_approval: Event | None
    last_entry: Event
    slack: datetime.timedelta
    """How long after its block's date a record may have been registered."""


def read_book(home: Home, portfolio_id: str, last_entry: str | None) -> Book:
    """Raises IntegrityFailure unless every record and decision that it reads is sound."""
    anchor(home, patience=_PATIENCE)  # A loan would lack an approval that is not yet on chain.
    extent = Extent(records={portfolio_id: END}, decisions=[(portfolio_id, 1, END)])
    with load_evidence(home, extent) as evidence:
        inspection = Inspection(evidence)
        events = _up_to(evidence.history.of(*_READ, portfolio_id=portfolio_id), last_entry)
        by_kind = defaultdict[str, list[Event]](list)
        for event in events:
            by_kind[event.kind].append(event)
        newest = by_kind[SchemaVersion.kind][-1]
        schema = inspection.require(newest.id, SchemaVersion).manifest.definition
        reviews, last = by_kind[Review.kind], events[-1].order
        approvals = (e for e in reviews if inspection.require(e.id, Review).manifest.approved)
        return Book(
            schema=schema,
            records=_records(inspection, portfolio_id, last),
            placeholders=RecordVerifier(inspection, portfolio_id).placeholders(),
            decisions=_decisions(inspection, schema, _opened(inspection, portfolio_id, last)),
            first_approval=next(approvals, None),
            last_entry=events[-1],
            # A block is dated in whole seconds, and a node has a clock of its own.
            slack=datetime.timedelta(seconds=1 if home.registry.embedded else SKEW_SECONDS),
        )


def _up_to(events: list[Event], typed: str | None) -> list[Event]:
    if typed is None:
        return events
    prefix, known = ids.prefix(typed), [event.id for event in events]
    matches = [id for id in known if id.startswith(prefix)]
    last = ids.only(matches, typed, "batch, schema or review of this portfolio")
    return events[: known.index(last) + 1]


def _records(inspection: Inspection, portfolio_id: str, last: int) -> dict[bytes, list[Registered]]:
    verifier = RecordVerifier(inspection, portfolio_id)
    records = defaultdict[bytes, list[Registered]](list)
    for index, batch in enumerate(each for each in verifier.batches if each.order <= last):
        versions = verifier.verify(batch)
        entry = inspection.require(batch.id, Batch)  # It raises at any finding so far.
        first_part = index - (entry.manifest.part or 0)
        for version in versions or ():
            records[version.uid].append(Registered(version, batch, entry.number, first_part))
    return records


def _decisions(inspection: Inspection, schema: Schema, opened: Iterable[_Row]) -> list[Decided]:
    found, terms = dict[str, Decided](), dict[tuple[str, str], Terms]()
    for id, decision, sealed, order in opened:
        step = Step(decision.number, decision.time, decision.decision, decision.by, order)
        if decision.overrides:
            found[decision.overrides].steps.append(step)
            continue
        if (under := (decision.review_id, decision.model_id)) not in terms:
            terms[under] = _terms(inspection, schema, decision)
        made = found[id] = Decided(id, [step], terms[under])
        if sealed:
            made.is_erased, made.values = False, sealed.values
            offer = made.terms.policy.offers.get(decision.grade)
            made.limit = offer.limit if offer else None
            made.was_offered = bool(sealed.ruling and sealed.ruling.offer)
            if sealed.ruling and (counter := sealed.ruling.counter_offer) and counter.value:
                made.counter_offer = counter
    return list(found.values())


def _opened(inspection: Inspection, portfolio_id: str, last: int) -> Iterator[_Row]:
    """Each has passed an audit's check, except that it is not scored again."""
    parsed: dict[str, tuple[Decision, Sealed]] = {}

    def keep(_inspection: Inspection, _review: object, opened: Sequence[Opened]) -> None:
        """The check hands over what it has parsed, which saves doing that twice."""
        parsed.update((each.id, (each.decision, each.sealed)) for each in opened)

    checking = inspection.apart()  # Decisions of the last moment may be pending, which is no fault.
    verifier = DecisionVerifier(checking, portfolio_id, keep)
    verifier.check_numbers()
    for batch in (each for each in verifier.batches if each.order <= last):
        verifier.verify(batch)
        if checking.failed:
            break
        span = batch.arguments["first"], batch.arguments["size"]
        for row in inspection.evidence.source.decisions(portfolio_id, *span):
            yield row.id, *(parsed.pop(row.id, None) or row.parse()), batch.order
    if checking.failed:
        checking.require_sound()


def _terms(inspection: Inspection, schema: Schema, decision: Decision) -> Terms:
    policy = inspection.require(decision.review_id, Review).manifest.policy
    assert policy is not None  # The check of the decision has found it approved.
    read = {*inspection.require(decision.model_id, Model).manifest.features, policy.requested}
    read |= {name for each in policy.criteria for name in each.columns}
    read |= {each.column for each in policy.population}
    # An application's date is not that of its loan.
    return Terms(policy, tuple(n for n in schema.names() if n in read and n != schema.origination))
