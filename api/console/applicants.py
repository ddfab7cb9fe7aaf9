"""Decisions, and the form that tries an applicant: as a what-if, or for a recorded decision."""

import secrets
from functools import partial
from typing import TYPE_CHECKING

from fastapi import Request, Response
from starlette.datastructures import FormData

from scoretrail.api.console.models import about
from scoretrail.api.console.pages import page
from scoretrail.api.console.routing import Fields, Paging, needs, redirect, router
from scoretrail.api.web.activity import Events
from scoretrail.api.web.routing import Caller, CurrentHome, paged
from scoretrail.ledger.activity.log import Event
from scoretrail.ledger.admin.users import User
from scoretrail.ledger.decisions import log
from scoretrail.ledger.formats.schema import Role
from scoretrail.ledger.records import portfolios
from scoretrail.ledger.tapes.tape import Tape, tape_of
from scoretrail.pipeline.services.deciding.decision_service import DecisionService

if TYPE_CHECKING:
    from scoretrail.pipeline.services.prediction import Predictor

routes = router()
_FIELD = "column:"


@routes.get("/portfolios/{id}/decisions", **needs("read-decisions"))
def list_decisions(
    request: Request, home: CurrentHome, id: str, window: Paging, events: Events
) -> Response:
    decisions, owner = paged(window, partial(log.listing, home, id)), portfolios.show(home, id)
    numbers = [decision.number for decision in decisions.items]
    events.append(Event("read-decision", portfolio=id, decisions=numbers))
    return page(request, "decisions", decisions=decisions, window=window, portfolio=owner)


@routes.get("/decisions/{id}", **needs("read-decisions"))
def show_decision(request: Request, home: CurrentHome, id: str) -> Response:
    decision = log.show(home, id)
    owner = portfolios.show(home, decision.portfolio)
    return page(request, "decision", decision=decision, portfolio=owner)


@routes.api_route("/models/{id}/what-if", methods=["GET", "POST"], **needs("examine"))
def what_if(request: Request, home: CurrentHome, user: Caller, id: str, fields: Fields) -> Response:
    from scoretrail.pipeline.services.prediction import Predictor

    predictor, pd = Predictor.open(home, id), None
    if request.method == "POST":
        [(_, pd)] = predictor.score(_applicant(fields))
    inputs = _inputs(predictor, user)
    return page(request, "what_if", inputs=inputs, given=fields, pd=pd, **about(home, id))


@routes.get("/portfolios/{id}/applicant", **needs("decide"))
def decision_form(request: Request, home: CurrentHome, user: Caller, id: str) -> Response:
    decision_service: DecisionService = request.app.state.decision_service
    predictor = decision_service.scorer(id).predictor
    return page(
        request,
        "applicant",
        inputs=_inputs(predictor, user, "key", "protected"),
        model_id=predictor.id,
        portfolio=portfolios.show(home, id),
        retry_key=secrets.token_hex(16),
    )


@routes.post("/portfolios/{id}/applicant", **needs("decide"))
def decide(request: Request, user: Caller, id: str, fields: Fields) -> Response:
    """The form carries a retry key, so that sending it twice records one decision."""
    decision_service: DecisionService = request.app.state.decision_service
    key = str(fields.get("retry_key", "")) or None
    [(_, decision)] = decision_service.decide(id, _applicant(fields), user.name, key)
    return redirect(f"/decisions/{decision.decision_id}")


def _applicant(fields: FormData) -> Tape:
    named = {name: str(value) for name, value in fields.items() if name.startswith(_FIELD)}
    return tape_of([{name.removeprefix(_FIELD): value for name, value in named.items()}])


def _inputs(predictor: "Predictor", user: User, *roles: Role) -> list[dict[str, object]]:
    """The categories seen at training are offered only to those who may read the report."""
    known, also = predictor.model.columns, predictor.schema.names(*roles) if roles else ()
    inputs: list[dict[str, object]] = []
    for column in predictor.schema.columns:
        used = known.get(column.name)
        if used or column.name in also:
            levels = used.levels if used and user.may("examine") else ()
            choices = ("true", "false") if column.type == "boolean" else column.allowed or levels
            inputs.append({"field": _FIELD + column.name, "column": column, "choices": choices})
    return inputs
