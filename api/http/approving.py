"""Routes that put a model into service and take it out."""

from typing import Annotated

from fastapi import Query
from pydantic import Field

from scoretrail.api.http.routing import Id, PortfolioName, needs, router
from scoretrail.api.web.routing import Caller, CurrentHome
from scoretrail.ledger.decisions import reviews
from scoretrail.ledger.decisions.drafts import Draft
from scoretrail.ledger.decisions.live_models import Live, ReviewView
from scoretrail.ledger.decisions.proposal import Proposal, Signed
from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats import ids
from scoretrail.ledger.formats.encoding import LOCAL
from scoretrail.ledger.frozen import Frozen

routes = router("Approval")


class Note(Frozen):
    note: str = Field("", max_length=2000)


class RollbackRequest(Note):
    model: str | None = None
    """By default, the last that was live before."""


@routes.post("/models/{id}/review-drafts", **needs("review", "reads"))
def draft_review(home: CurrentHome, id: Id, body: Proposal) -> Draft:
    """The statement to sign for an approval or a rejection. Nothing is recorded."""
    from scoretrail.pipeline.services.deciding import drafts

    return drafts.draft(home, id, body)


@routes.post("/models/{id}/reviews", status_code=201, **needs("review"))
def submit_review(home: CurrentHome, user: Caller, id: Id, body: Signed) -> ReviewView:
    """Record a statement that the caller's own key signed. An approval makes the model live."""
    if not body.statement.model_id.startswith(ids.prefix(id)):
        raise BadInput("The statement is about another model than the path names.")
    return reviews.submit(home, body, None if user.name.startswith(LOCAL) else user.name)


@routes.post("/models/{id}/retirement", **needs("review", "withdrawals"))
def retire(home: CurrentHome, user: Caller, id: Id, body: Note = Note()) -> Live:
    """Take a model's approval away."""
    return reviews.retire(home, id, body.note, user.name)


@routes.post("/portfolios/{portfolio}/rollback", **needs("review"))
def roll_back(
    home: CurrentHome,
    user: Caller,
    portfolio: PortfolioName,
    body: RollbackRequest = RollbackRequest(),
) -> Live:
    """Make an earlier approved model live again."""
    return reviews.roll_back(home, portfolio, body.model, body.note, user.name)


@routes.get("/portfolios/{portfolio}/live", **needs("browse"))
def live_model(
    home: CurrentHome,
    portfolio: PortfolioName,
    at: Annotated[
        str | None, Query(description="An ISO 8601 time, a day for its end, or block:NUMBER.")
    ] = None,
) -> Live:
    """Which model is live, or was at a past moment, from the chain's events."""
    return reviews.live(home, portfolio, at)
