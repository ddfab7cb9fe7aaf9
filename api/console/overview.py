"""The overview and the chain."""

from contextlib import suppress
from functools import partial

from fastapi import Request, Response

from scoretrail.api.console.auditing import visible_audits
from scoretrail.api.console.pages import page
from scoretrail.api.console.routing import Paging, needs, router
from scoretrail.api.web.routing import CurrentCall, CurrentHome, paged
from scoretrail.ledger.audit import witnesses
from scoretrail.ledger.decisions.listing import open_referrals
from scoretrail.ledger.decisions.live_models import by_portfolio
from scoretrail.ledger.errors import Unavailable
from scoretrail.ledger.queries import explorer
from scoretrail.ledger.queries.verified_lineage import states_of
from scoretrail.ledger.records import portfolios
from scoretrail.pipeline.services.training import jobs

routes = router()


@routes.get("/", **needs("browse", narrows=True))
def overview(request: Request, home: CurrentHome, call: CurrentCall) -> Response:
    head, own = None, call.user.portfolio_ids
    audits, failures = visible_audits(call)
    with suppress(Unavailable):
        head = explorer.head(home)
    live_models = by_portfolio(home, own)
    return page(
        request,
        "overview",
        states=states_of(home, [x.approval.model_id for x in live_models.values() if x.approval]),
        referrals=open_referrals(home) if call.user.may("read-decisions") else {},
        portfolios=portfolios.listing(home, among=own),
        live_models=live_models,
        jobs=jobs.listing(home, "running", among=own) + jobs.listing(home, "queued", among=own),
        head=head,
        audits=audits,
        failures=failures,
        witnesses=witnesses.listing(home),
    )


@routes.get("/chain", **needs("browse", narrows=True))
def chain(request: Request, home: CurrentHome, window: Paging) -> Response:
    blocks = paged(window, partial(explorer.listing, home))
    return page(request, "chain", blocks=blocks, window=window, registry=home.registry)


@routes.get("/chain/{number}", **needs("browse", narrows=True))
def block(request: Request, home: CurrentHome, number: int) -> Response:
    span = range(home.registry.first_block, explorer.head(home).block + 1)
    return page(
        request,
        "block",
        block=explorer.show(home, number),
        span=span,
        accounts=explorer.accounts(home),
    )
