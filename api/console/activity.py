"""Who did what and when."""

from dataclasses import fields
from functools import partial

from fastapi import Request, Response

from scoretrail.api.console.pages import Attempt, page
from scoretrail.api.console.routing import Paging, needs, router, text_of
from scoretrail.api.web import access
from scoretrail.api.web.downloads import csv_response
from scoretrail.api.web.routing import Caller, CurrentHome, paged
from scoretrail.ledger.activity import listing
from scoretrail.ledger.activity.items import ACTIONS, Filter
from scoretrail.ledger.records import portfolios

routes = router()


@routes.get("/activity", **needs("read-activity", narrows=True))
def activity(request: Request, home: CurrentHome, user: Caller, window: Paging) -> Response:
    given, among, items = request.query_params, user.portfolio_ids, None
    wanted = Filter(**{each.name: text_of(given, each.name) or None for each in fields(Filter)})
    with Attempt() as attempt:
        access.require_filter(home, user, wanted)
        if "download" in given:
            return csv_response("activity.csv", partial(listing.write, home, wanted, among=among))
        items = paged(window, partial(listing.listing, home, wanted, among=among))
    choices = {"actions": ACTIONS, "portfolios": portfolios.listing(home, among=among)}
    return page(request, "activity", attempt, items=items, window=window, **choices)
