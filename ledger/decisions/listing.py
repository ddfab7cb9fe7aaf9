"""A portfolio's decisions, newest first, by time, outcome, model, rule and segment."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Annotated, NamedTuple

from sqlalchemy import Connection

from scoretrail.ledger.decisions.checked_rows import CheckedRows, Families
from scoretrail.ledger.decisions.log import listed
from scoretrail.ledger.decisions.periods import first_number, last_number
from scoretrail.ledger.decisions.repeats import Histories
from scoretrail.ledger.decisions.views import ListedDecision
from scoretrail.ledger.errors import BadInput, Finding, IntegrityFailure
from scoretrail.ledger.formats.approvals import Review
from scoretrail.ledger.formats.decisions import DecisionBatch, Outcome, StoredDecision
from scoretrail.ledger.formats.manifests import Model
from scoretrail.ledger.formats.moments import parse_period
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import portfolios
from scoretrail.ledger.records.portfolios import Portfolio
from scoretrail.ledger.shown import Shown
from scoretrail.ledger.store import decisions, entries, leaves
from scoretrail.ledger.store.subjects import get_decision
from scoretrail.ledger.tapes import headers

_CHUNK = 500


class DecisionFilter(Frozen):
    since: Annotated[str | None, Shown("From", "TIME")] = None
    """A time (UTC), or a day for its start."""
    until: Annotated[str | None, Shown("Until", "TIME")] = None
    """A time (UTC), or a day for its end."""
    decision: Annotated[Outcome | None, Shown("Outcome now")] = None
    """Only those in force with this outcome. With refer, these are the open referrals."""
    model: Annotated[str | None, Shown(form="MODEL")] = None
    """Only those of this model."""
    rule: Annotated[str | None, Shown(form="NAME")] = None
    """Only those that this rule decided."""
    segment: Annotated[str | None, Shown(form="NAME")] = None
    """Only those of this segment."""


class Damaged(NamedTuple):
    """A stored decision that cannot be shown, since it or one of its family was edited."""

    decision_id: str | None
    """None if its row was deleted."""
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
    since, until = parse_period(wanted.since, wanted.until)
    portfolio = portfolios.named(home, name)
    first, model_id = first_number(home, portfolio.id, since), None
    with home.database.reading() as db:
        last = last_number(db, portfolio.id, until)
        if wanted == DecisionFilter():  # Numbers have no gaps, so nothing need be passed over.
            last, offset = last - offset, 0
        if wanted.model:
            model = entries.get(db, Model, wanted.model)
            if model.manifest.portfolio_id != portfolio.id:
                raise BadInput(f"The model is not one of {portfolio.name!r}.")
            model_id = model.id
        size = min(_CHUNK, offset + limit)
        numbers, ruling = range(first, last + 1), _ruling(db, portfolio, wanted)
        found = _read(home, db, portfolio, numbers, size, wanted.decision, model_id, ruling)
        within = (
            each
            for each in found
            if isinstance(each, Damaged)
            or (since <= each.time <= until and all(getattr(each, n) == ruling[n] for n in ruling))
        )
        return list(islice(within, offset, offset + limit))


def _ruling(db: Connection, portfolio: Portfolio, wanted: DecisionFilter) -> dict[str, str]:
    """The wanted rule and segment. A mistyped name must not pass for one that had no hit."""
    ruling = {part: name for part in ("rule", "segment") if (name := getattr(wanted, part))}
    for part, name in ruling.items():
        policies = (e.manifest.policy for e in entries.find(db, Review, portfolio_id=portfolio.id))
        names = {each.name for own in policies if own for each in getattr(own, f"{part}s")}
        if name not in names:
            known = f" They have {headers.listing(sorted(names))}." if names else ""
            raise BadInput(
                f"No policy of {portfolio.name!r} has the {part} {name[:100]!r}.{known}", field=part
            )
    return ruling


def _read(
    home: Home,
    db: Connection,
    portfolio: Portfolio,
    numbers: range,
    size: int,
    outcome: Outcome | None,
    model_id: str | None,
    ruling: Mapping[str, str],
) -> Iterator[ListedDecision | Damaged]:
    """A deleted decision may have had any outcome, so it shows under every filter."""
    checked = CheckedRows(home, db, portfolio.id)
    while numbers:
        rows = decisions.newest(
            db, portfolio.id, numbers, size, ruling, decision=outcome, model_id=model_id
        )
        # A full page has searched down to its last row, and any other down to the first number.
        searched = range(rows[-1].number if len(rows) == size else numbers.start, numbers.stop)
        if outcome == "refer":
            gone = decisions.missing_referrals(db, portfolio.id, searched)
        else:
            gone = decisions.missing(db, portfolio.id, searched, _CHUNK)
        found = _listed(home, db, checked, portfolio, rows, in_force=outcome is not None)
        deleted = (_deleted(db, portfolio.id, number) for number in gone)
        yield from heapq.merge(found, deleted, key=lambda each: -each.number)
        numbers, size = range(numbers.start, searched.start), _CHUNK


def _listed(
    home: Home,
    db: Connection,
    checked: CheckedRows,
    portfolio: Portfolio,
    rows: Sequence[StoredDecision],
    *,
    in_force: bool,
) -> Iterator[ListedDecision | Damaged]:
    families = Families(db, portfolio.id, {row.overrides or row.id for row in rows})
    histories = Histories(home, db, portfolio.id, rows)
    for row in rows:
        try:
            family = families.of(row)
            shown = listed(checked, histories, row, family, portfolio.schema.names("key"))
            if family[-1].id == row.id or not in_force:
                yield shown
        except IntegrityFailure as failure:
            yield Damaged(row.id, portfolio.id, row.number, failure.findings)


def _deleted(db: Connection, portfolio_id: str, number: int) -> Damaged:
    holding = leaves.deciding(db, portfolio_id, number, number)
    batch = next((leaf.manifest_id for leaf in holding), None)
    message = f"Decision number {number} was made, but the database lacks it."
    finding = Finding.of("decision-missing", batch or portfolio_id, message)
    return Damaged(None, portfolio_id, number, [finding], batch)


def referrals(home: Home, name: str, limit: int, offset: int = 0) -> list[ListedDecision | Damaged]:
    """Those that are open, the one that has waited longest first."""
    with home.database.reading() as db:
        portfolio = portfolios.get(db, name)
        waiting = decisions.referred(db, portfolio.id, limit, offset)
        rows, checked = list(filter(None, waiting.values())), CheckedRows(home, db, portfolio.id)
        found = [*_listed(home, db, checked, portfolio, rows, in_force=True)]
        found += [_deleted(db, portfolio.id, n) for n, row in waiting.items() if row is None]
        return sorted(found, key=lambda each: each.number)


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
