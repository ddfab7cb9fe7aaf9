"""Putting a model into service and taking it out. The contract checks each rule again."""

import datetime

from sqlalchemy import Connection

from scoretrail.ledger.audit.gathering import gather
from scoretrail.ledger.audit.inspection import Inspection
from scoretrail.ledger.audit.service import fault_in, verified_changes
from scoretrail.ledger.decisions import anchoring
from scoretrail.ledger.decisions.proposal import Signed
from scoretrail.ledger.errors import BadInput, Conflict
from scoretrail.ledger.formats.frozen import Frozen
from scoretrail.ledger.formats.manifests import Model, Run
from scoretrail.ledger.formats.moments import now, parse_moment
from scoretrail.ledger.formats.service import (
    Change,
    Enrolment,
    Policy,
    Retirement,
    Review,
    Rollback,
    Service,
)
from scoretrail.ledger.formats.signatures import signer_of
from scoretrail.ledger.formats.stored import Anchor, Entry
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import portfolios
from scoretrail.ledger.store import entries, outbox


class ReviewView(Frozen):
    review_id: str
    model_id: str
    approved: bool
    validator: str
    address: str
    expires: datetime.datetime | None
    policy: Policy | None
    note: str
    anchor: Anchor | None


class Step(Frozen):
    id: str
    action: str
    model_id: str
    by: str
    note: str
    anchor: Anchor | None


class Live(Frozen):
    portfolio: str
    at: datetime.datetime
    model_id: str | None
    """The model that could decide at that moment."""
    approval: ReviewView | None
    """Also one that had expired."""
    history: tuple[Step, ...]


def service_of(db: Connection) -> Service:
    return Service(entries.find(db, Change))


def submit(home: Home, signed: Signed, holder: str | None = None) -> ReviewView:
    """Record a signed review. With `holder`, the key must be that user's."""
    statement = signed.statement
    address = signer_of(statement.digest(home.registry), bytes.fromhex(signed.signature))
    with home.writing() as db:
        service, model = service_of(db), entries.get(db, Model, statement.model_id).manifest
        enrolment = service.validators.get(address or "")
        if enrolment is None:
            raise BadInput(
                "The signature is not an enrolled validator's for this review. A key is enrolled "
                "by `scoretrail users add NAME --role validator --key-file FILE`."
            )
        if holder not in (None, enrolment.manifest.name):
            raise BadInput(f"The key is {enrolment.manifest.name}'s, but the token is {holder}'s.")
        review = Review(
            **dict(statement),
            portfolio_id=model.portfolio_id,
            enrolment_id=enrolment.id,
            validator=enrolment.manifest.validator,
            signature=signed.signature,
        )
        run = entries.linked(db, Run, model.run_id).manifest
        if fault := fault_in(review, model, run, service, home.registry, now()):
            raise Conflict(fault)
        anchoring.seal(db)
        id = outbox.enqueue(db, review).id
    with home.database.reading() as db:
        return _view(db, entries.linked(db, Review, id))


def retire(home: Home, typed: str, reason: str, by: str) -> Live:
    with home.writing() as db:
        model = entries.get(db, Model, typed)
        portfolio_id = model.manifest.portfolio_id
        if model.id not in service_of(db).standing:
            raise Conflict("The model has no approval to take away.")
        anchoring.seal(db)
        outbox.enqueue(
            db, Retirement(portfolio_id=portfolio_id, by=by, model_id=model.id, reason=reason)
        )
    return live(home, portfolio_id)


def roll_back(home: Home, name: str, typed: str | None, reason: str, by: str) -> Live:
    """Make an approved model live again: the one named, or the last that was live before."""
    with home.writing() as db:
        portfolio_id, service = portfolios.get(db, name).id, service_of(db)
        wanted = entries.get(db, Model, typed).id if typed else None
        candidates = [
            review
            for model_id, review in service.standing.items()
            if review.manifest.portfolio_id == portfolio_id
            and review.id != service.live_id(portfolio_id)
            and review.manifest.expiry > now().timestamp()
            and wanted in (None, model_id)
        ]
        if not candidates:
            raise Conflict(
                "There is nothing to roll back to. The model must be another than the live one, "
                "with an approval that has neither expired nor been taken away."
            )
        anchoring.seal(db)
        review_id = candidates[-1].id
        outbox.enqueue(
            db, Rollback(portfolio_id=portfolio_id, by=by, review_id=review_id, reason=reason)
        )
    return live(home, portfolio_id)


def live(home: Home, name: str, moment: str | None = None) -> Live:
    """Which model was live at a moment, from the chain's own events and times."""
    at = parse_moment(moment) if moment else None
    with home.database.reading() as db:
        portfolio = portfolios.get(db, name)
    with gather(home) as evidence:
        changes = verified_changes(Inspection(evidence), portfolio.id)
    changes = [c for c in changes if at is None or (c.anchor and c.anchor.time <= at)]
    with home.database.reading() as db:
        return standing(db, portfolio, changes, at or now())


def standing(
    db: Connection,
    portfolio: portfolios.Portfolio,
    changes: list[Entry[Change]],
    at: datetime.datetime,
) -> Live:
    review = Service(changes).live.get(portfolio.id)
    valid = review is not None and at.timestamp() < review.manifest.expiry
    return Live(
        portfolio=portfolio.name,
        at=at,
        model_id=review.manifest.model_id if review and valid else None,
        approval=review and _view(db, review),
        history=tuple(step for change in changes if (step := _step(db, change))),
    )


def _view(db: Connection, entry: Entry[Review]) -> ReviewView:
    review = entry.manifest
    return ReviewView(
        review_id=entry.id,
        model_id=review.model_id,
        approved=review.approved,
        validator=entries.linked(db, Enrolment, review.enrolment_id).manifest.name,
        address=f"0x{review.validator}",
        expires=datetime.datetime.fromtimestamp(review.expiry, datetime.UTC)
        if review.approved
        else None,
        policy=review.policy,
        note=review.note,
        anchor=entry.anchor,
    )


def _step(db: Connection, entry: Entry[Change]) -> Step | None:
    match change := entry.manifest:
        case Review():
            action, model_id = "approved" if change.approved else "rejected", change.model_id
            by, note = _view(db, entry.of(change)).validator, change.note
        case Retirement():
            action, model_id, by, note = "retired", change.model_id, change.by, change.reason
        case Rollback():
            model_id = entries.linked(db, Review, change.review_id).manifest.model_id
            action, by, note = "rolled back to", change.by, change.reason
        case _:
            return None
    return Step(
        id=entry.id, action=action, model_id=model_id, by=by, note=note, anchor=entry.anchor
    )
