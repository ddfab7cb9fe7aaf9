"""The log of decisions: appending to it, showing an entry, and overriding one."""

import datetime
import secrets
from collections.abc import Sequence
from typing import Annotated, NamedTuple

from pydantic import Field, StringConstraints
from pydantic_core import to_jsonable_python
from sqlalchemy import Connection

from scoretrail.ledger.decisions import suspension
from scoretrail.ledger.decisions.checked_rows import CheckedRows, family_of
from scoretrail.ledger.decisions.repeats import Histories, Repeats
from scoretrail.ledger.decisions.views import DecisionDetail, DecisionView, ListedDecision, view
from scoretrail.ledger.errors import BadInput, Conflict, NotFound
from scoretrail.ledger.formats.aggregates import Aggregate
from scoretrail.ledger.formats.approvals import Review
from scoretrail.ledger.formats.decisions import (
    MAX_REASONS,
    Decision,
    DecisionBatch,
    Outcome,
    Sealed,
    StoredDecision,
    decision_id,
    notice_of,
    notice_salt,
)
from scoretrail.ledger.formats.encoding import SALT_BYTES, canonical, commitment
from scoretrail.ledger.formats.legacy.decisions import with_values
from scoretrail.ledger.formats.moments import now
from scoretrail.ledger.formats.notices.told import Told, ToldReason
from scoretrail.ledger.formats.policies import Policy, Wording
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import portfolios
from scoretrail.ledger.shown import Shown
from scoretrail.ledger.store import decisions, entries, setbacks
from scoretrail.ledger.store.subjects import get_decision
from scoretrail.ledger.verify.policy_provenance import policy_provenance


class PendingDecision(NamedTuple):
    """A decision before it has a number."""

    review_id: str
    model_id: str
    pd: float
    score: float
    grade: str
    decision: Outcome
    sealed: Sealed
    overrides: str | None = None
    retry_key: str | None = None


class Override(Frozen):
    decision: Annotated[Outcome, Shown(option="to")]
    """The new outcome."""
    reason: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=2000)]
    """Why. It is erased with the decision's inputs."""
    tell: Annotated[tuple[Wording, ...], Shown(form="TEXT")] = Field((), max_length=MAX_REASONS)
    """A reason that the applicant's receipt gives for a decline. They never see `reason`."""
    was: Outcome | None = None
    """The outcome that the person saw. If another is in force by now, nothing is recorded."""


def append(
    db: Connection,
    portfolio_id: str,
    pending_decisions: Sequence[PendingDecision],
    by: str,
    time: datetime.datetime | None = None,
    policy: Policy | None = None,
    repeats: Repeats | None = None,
) -> list[DecisionView]:
    """Number, seal and store the decisions. A model's need `repeats`, which links them."""
    first, time = decisions.issue(db, portfolio_id, len(pending_decisions)), time or now()
    setbacks.note(db, portfolio_id, first, time)
    rows, views, spelled_time = [], [], to_jsonable_python(time)
    for number, pending in enumerate(pending_decisions, first):
        sealed, salt = pending.sealed, secrets.token_bytes(SALT_BYTES)
        if repeats and (link := repeats.link(sealed.uid)):
            sealed = sealed.model_copy(update={"earlier": link})
        content = canonical(sealed.model_dump() | {"pd": pending.pd, "score": pending.score})
        notice = notice_of(
            pending.review_id, spelled_time, pending.decision, pending.overrides, sealed
        )
        decision = Decision(
            portfolio_id=portfolio_id,
            number=number,
            time=time,
            by=by,
            review_id=pending.review_id,
            model_id=pending.model_id,
            grade=pending.grade,
            decision=pending.decision,
            overrides=pending.overrides,
            sealed=commitment(salt, content).hex(),
            notice=commitment(notice_salt(salt), notice).hex(),
        )
        body = canonical(decision.model_dump(mode="json"))
        id = decision_id(body)
        rows.append(
            StoredDecision(
                portfolio_id, number, id, body, salt, content, sealed.uid, pending.overrides
            )
        )
        told = repeats.fields(pending.review_id, sealed) if repeats else {}
        views.append(view(id, decision, sealed, policy, pd=pending.pd, score=pending.score, **told))
        if repeats:
            repeats.add(id, decision, sealed)
    decisions.add(db, rows, [pending.retry_key for pending in pending_decisions])
    decisions.refer(db, portfolio_id, [each.number for each in views if each.decision == "refer"])
    return views


def override(home: Home, typed: str, request: Override, by: str) -> DecisionView:
    """Record that a person decided otherwise. The model's decision stays in the log."""
    with home.database.writing("no-manifest") as db:
        row = get_decision(db, typed)
        row = get_decision(db, row.overrides) if row.overrides else row
        checked = CheckedRows(home, db, row.portfolio_id)
        original, sealed = checked.open(row)
        if sealed is None:
            raise Conflict("The decision has been erased, so nothing can be added to it.")
        last = family_of(db, row)[-1]
        current, time = checked.open(last)[0], now()
        if request.was not in (None, current.decision):
            if not current.overrides:
                raise Conflict(f"The outcome is {current.decision!r}, and not {request.was!r}.")
            raise Conflict(
                f"{current.by} has changed the outcome to {current.decision!r} meanwhile."
            )
        if current.decision == request.decision:
            raise Conflict(f"The decision is already {current.decision!r}.")
        fault = suspension.behind(current, time) or suspension.behind(original, time)
        if not (fault or home.registry.embedded):
            fault = suspension.behind_node(db, row.portfolio_id, time)
        if fault:
            raise Conflict(fault)
        pending = PendingDecision(
            **original.model_dump(include={"review_id", "model_id", "pd", "score", "grade"}),
            decision=request.decision,
            sealed=Sealed(
                uid=sealed.uid,
                values={},
                reasons=(),
                flags={},
                note=request.reason,
                told=_told_by(request, sealed),
            ),
            overrides=row.id,
        )
        decisions.settle(db, last)
        policy = checked.policy_of(original)
        return append(db, original.portfolio_id, [pending], by, time, policy)[0]


def _told_by(request: Override, original: Sealed) -> Told | None:
    if not request.tell:
        return None
    if request.decision != "decline":
        raise BadInput("An applicant is told reasons only for a decline.", field="tell")
    if original.told is None:
        raise Conflict("An earlier release made this decision, and its receipt takes no reasons.")
    return Told(reasons=tuple(ToldReason(text=text) for text in request.tell))


def listed(
    checked: CheckedRows,
    histories: Histories,
    row: StoredDecision,
    family: Sequence[StoredDecision],
    key: Sequence[str],
) -> ListedDecision:
    """`family` is the model's decision, and then its overrides. `key` names the key's columns."""
    opened = {each.id: checked.open(each) for each in {row, *family}}
    original, sealed = opened[family[0].id]
    in_force, _ = opened[family[-1].id]
    values, ruling = (sealed.inputs, sealed.ruling) if sealed else ({}, None)
    own = opened[row.id]
    shown = view(row.id, *own, checked.policy_of(original), **histories.earlier(*own))
    if ruling:
        more: dict[str, object] = {"rule": ruling.rule, "segment": ruling.segment}
    else:
        more = {"reasons": with_values(shown.reasons, values)}
    return ListedDecision(
        **dict(shown) | more | histories.later(*own),
        current=in_force.decision,
        key={name: values[name] for name in key if name in values},
    )


def aggregates_of(home: Home, made: DecisionDetail) -> list[Aggregate]:
    """Those that were computed for a decision: its policy's own, and those of all its models."""
    tables = made.related.tables if made.related else {}
    with home.database.reading() as db:
        review = entries.linked(db, Review, made.review_id).manifest
        if review.policy is None:
            return []
        named = policy_provenance(entries.Linked(db), review.model_id, review.policy)
    return [each for each in named.aggregates_of(named.models).values() if each.table in tables]


def show(home: Home, typed: str, portfolio_id: str | None = None) -> DecisionDetail:
    """With a `portfolio_id`, another portfolio's decision is not found."""
    with home.database.reading() as db:
        row = get_decision(db, typed)
        if portfolio_id not in (None, row.portfolio_id):
            raise NotFound(f"The portfolio has no decision {typed[:64]!r}.")
        (decision, sealed), portfolio = row.parse(), portfolios.get(db, row.portfolio_id)
        family, checked = family_of(db, row), CheckedRows(home, db, row.portfolio_id)
        histories, policy = Histories(home, db, portfolio.id, [row]), checked.policy_of(decision)
        shown = listed(checked, histories, row, family, portfolio.schema.names("key"))
        batch = None if row.batch is None else entries.linked(db, DecisionBatch, row.batch)
    return DecisionDetail(
        **dict(shown),
        portfolio=portfolio.name,
        values=sealed.values if sealed else None,
        related=sealed.related if sealed else None,
        overridden_by=tuple(
            view(each.id, *each.parse(), policy) for each in family if each.overrides == row.id
        ),
        anchor=batch and batch.anchor,
        has_receipt=bool(sealed and family[0].parse()[0].notice),
    )
