"""Routes for portfolios and their schemas."""

from functools import partial
from typing import Self

from pydantic import Field, model_validator

from scoretrail.api.http.routing import Paging, PortfolioName, Records, needs, router
from scoretrail.api.web.routing import Caller, CurrentHome, Page, paged
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.records import portfolios
from scoretrail.ledger.records.portfolios import PortfolioView
from scoretrail.ledger.tapes.inference import infer_schema, revise_schema
from scoretrail.ledger.tapes.options import Roles
from scoretrail.ledger.tapes.tape import tape_of

routes = router("Portfolios")
_EXAMPLE = {
    "columns": [
        {"name": "loan_id", "role": "key"},
        {"name": "amount", "type": "number", "minimum": "0"},
        {"name": "term", "type": "number"},
        {"name": "status", "role": "target"},
    ],
    "bad": ["default"],
    "good": ["repaid"],
}


class Revision(Frozen):
    definition: Schema | None = Field(None, examples=[_EXAMPLE])
    roles: Roles = Roles()


class NewPortfolio(Revision):
    name: str = Field(examples=["loans"])
    sample: Records | None = Field(None, description="Records to infer the schema from, only.")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.definition is None) == (self.sample is None):
            raise ValueError("give either the schema as `definition`, or a `sample` of records")
        return self


@routes.post("/portfolios", status_code=201, **needs("provide"))
def create_portfolio(home: CurrentHome, user: Caller, body: NewPortfolio) -> PortfolioView:
    """Open a portfolio, and commit its schema. Uploading a first file does the same."""
    if body.definition:
        schema = revise_schema(body.definition, body.roles)
    else:
        schema = infer_schema(tape_of(body.sample or ()), body.roles)
    return portfolios.create(home, body.name, schema, user.name)


@routes.get("/portfolios", **needs("browse", narrows=True))
def list_portfolios(home: CurrentHome, user: Caller, window: Paging) -> Page[PortfolioView]:
    return paged(window, partial(portfolios.listing, home, among=user.portfolio_ids))


@routes.get("/portfolios/{portfolio}", **needs("browse"))
def show_portfolio(home: CurrentHome, portfolio: PortfolioName) -> PortfolioView:
    return portfolios.show(home, portfolio)


@routes.put("/portfolios/{portfolio}/schema", **needs("revise"))
def revise_portfolio(
    home: CurrentHome, user: Caller, portfolio: PortfolioName, body: Revision
) -> PortfolioView:
    """Commit the schema's next version, from an edited definition or new roles."""
    return portfolios.revise(home, portfolio, body.definition, body.roles, user.name)
