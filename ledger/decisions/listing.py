"""A portfolio's decisions, newest first, by time, outcome and model."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from pydantic import Field
from sqlalchemy import Connection

from scoretrail.ledger.decisions.log import ListedDecision, listed
from scoretrail.ledger.decisions.periods import first_number
from scoretrail.ledger.errors import BadInput, Finding, IntegrityFailure
from scoretrail.ledger.formats.decisions import DecisionBatch, Outcome, StoredDecision
from scoretrail.ledger.formats.manifests import Model
from scoretrail.ledger.formats.moments import parse_moment
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import portfolios
from scoretrail.ledger.records.portfolios import Portfolio
from scoretrail.ledger.store import decisions, entries
from scoretrail.ledger.store.subjects import get_decision

_CHUNK = 500


class DecisionFilter(Frozen):
    since: str | None = Field(None, description="An ISO 8601 time, or a day for its start.")
    until: str | None = Field(None, description="An ISO 8601 time, or a day for its end.")
    decision: Outcome | None = Field(
        None, description="Only entries in force with this outcome. `refer` gives open referrals."
    )
    model: str | None = Field(None, description="A model's ID, or a unique prefix of it.")


class Damaged(NamedTuple):
    """A stored decision that cannot be shown, since it or one of its family was edited."""

    decision_id: str
    portfolio_id: str
    number: int
    findings: Sequence[Finding]
    batch_id: str | None = None


def listing(
    home: Home, name: str, limit: int, offset: int = 0, wanted: DecisionFilter = DecisionFilter()
) -> list[ListedDecision]:
    """Raises IntegrityFailure if one of them is damaged."""
    found = with_damaged(home, name, limit, offset, wanted)
    if findings := [f for each in found if isinstance(each, Damaged) for f in each.findings]:
        raise IntegrityFailure(findings)
    return [each for each in found if isinstance(each, ListedDecision)]


def with_damaged(
    home: Home, name: str, limit: int, offset: int = 0, wanted: DecisionFilter = DecisionFilter()
) -> list[ListedDecision | Damaged]:
    since = parse_moment(wanted.since or "1970-01-01", start_of_day=True)
    until = parse_moment(wanted.until or "9999-12-30")
    if since > until:
        raise BadInput(f"The period ends at {wanted.until}, before it starts at {wanted.since}.")
    portfolio = portfolios.named(home, name)
    first, model_id = first_number(home, portfolio.id, since, ()), None
    with home.database.reading() as db:
        last = decisions.issued(db).get(portfolio.id, 0)
        if wanted == DecisionFilter():  # Numbers have no gaps, so nothing need be passed over.
            last, offset = last - offset, 0
        if wanted.model:
            model = entries.get(db, Model, wanted.model)
            if model.manifest.portfolio_id != portfolio.id:
                raise BadInput(f"The model is not one of {portfolio.name!r}.")
            model_id = model.id
        size = min(_CHUNK, offset + limit) if wanted.until is None else _CHUNK
        found = _read(db, portfolio, range(first, last + 1), size, wanted.decision, model_id)
        within = (
            each for each in found if isinstance(each, Damaged) or since <= each.time <= until
        )
        return list(islice(within, offset, offset + limit))


def _read(
    db: Connection,
    portfolio: Portfolio,
    numbers: range,
    size: int,
    outcome: Outcome | None,
    model_id: str | None,
) -> Iterator[ListedDecision | Damaged]:
    key = portfolio.schema.names("key")
    while rows := decisions.newest(
        db, portfolio.id, numbers, size, decision=outcome, model_id=model_id
    ):
        families = _families(db, rows)
        for row in rows:
            family = families[row.overrides or row.id] or [row]
            try:
                if outcome is None or family[-1].id == row.id:
                    yield listed(row, family, key)
            except IntegrityFailure as failure:
                yield Damaged(row.id, portfolio.id, row.number, failure.findings)
        numbers, size = range(numbers.start, rows[-1].number), _CHUNK


def _families(db: Connection, rows: Sequence[StoredDecision]) -> dict[str, list[StoredDecision]]:
    originals = [row for row in rows if not row.overrides]
    originals += decisions.with_ids(
        db, {r.overrides for r in rows if r.overrides} - {r.id for r in rows}
    )
    families = defaultdict(list, {row.id: [row] for row in originals})
    for row in decisions.overriding(db, list(families)):
        families[row.overrides or ""].append(row)
    return families


def damaged(home: Home, typed: str, failure: IntegrityFailure) -> Damaged:
    """Where the store has a decision whose page met this failure."""
    with home.database.reading() as db:
        row = get_decision(db, typed)
        batch = None if row.batch is None else entries.linked(db, DecisionBatch, row.batch)
    return Damaged(
        row.id, row.portfolio_id, row.number, failure.findings, batch.id if batch else None
    )


def open_referrals(home: Home) -> dict[str, int]:
    """How many wait in each portfolio, by its ID."""
    with home.database.reading() as db:
        return decisions.count_referrals(db)
