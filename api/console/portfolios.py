"""Portfolios, their records, and uploads."""

from functools import partial

from fastapi import Request, Response

from scoretrail.api.console.pages import page
from scoretrail.api.console.routing import Fields, Paging, needs, parsed, router
from scoretrail.api.web import access
from scoretrail.api.web.routing import Caller, CurrentHome, paged
from scoretrail.api.web.uploads import ImportForm
from scoretrail.ledger.decisions.live_models import by_portfolio
from scoretrail.ledger.queries import batches, lineage, lookup
from scoretrail.ledger.records import imports, portfolios
from scoretrail.pipeline.services import catalogue

routes = router()


@routes.get("/portfolios/{id}", **needs("browse"))
def portfolio(request: Request, home: CurrentHome, id: str, window: Paging) -> Response:
    view = portfolios.show(home, id)
    return page(
        request,
        "portfolio",
        portfolio=view,
        live=by_portfolio(home)[view.portfolio_id],
        batches=paged(window, partial(batches.listing, home, id)),
        window=window,
    )


@routes.get("/portfolios/{id}/bad-rate", **needs("browse"))
def bad_rate(request: Request, user: Caller, id: str) -> Response:
    """For those who could count it themselves, from records that the API gives them."""
    if not user.may("read-records"):
        access.require(user, "export")
    return page(request, "bad_rate", series=request.app.state.vintages.of(id))


@routes.get("/imports", **needs("provide", "reads", narrows=True))
def upload_form(
    request: Request, home: CurrentHome, user: Caller, portfolio: str | None = None
) -> Response:
    if portfolio:
        access.require_portfolio(home, user, portfolio)
    given = {"portfolio": portfolios.show(home, portfolio).name} if portfolio else {}
    return page(request, "upload", given=given, summary=None)


@routes.post("/imports", **needs("provide", narrows=True))
def upload(request: Request, home: CurrentHome, user: Caller, fields: Fields) -> Response:
    """The browser sends the file again to confirm, so the server keeps nothing of a preview."""
    form, name = parsed(ImportForm, fields), str(fields.get("portfolio", "")).strip()
    access.require_portfolio(home, user, name)
    options = form.options().model_copy(update={"dry_run": "confirm" not in fields})
    tape = form.tape(imports.expected(home, name, options))
    summary = imports.import_tape(home, name, tape, options, user.name)
    id = None if summary.dry_run else portfolios.show(home, name).portfolio_id
    return page(request, "upload", given=fields, summary=summary, portfolio_id=id)


@routes.get("/records/{id}", **needs("read-records"))
def record(request: Request, home: CurrentHome, id: str) -> Response:
    view = lookup.show(home, id)
    models = [catalogue.model(home, each) for each in lineage.lineage(home, view.uid).models]
    owner = portfolios.show(home, view.portfolio)
    return page(request, "record", record=view, models=models, portfolio=owner)
