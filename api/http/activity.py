"""Routes for who did what and when."""

from functools import partial
from typing import Annotated

from fastapi import Depends
from fastapi.responses import StreamingResponse

from scoretrail.api.http.routing import Paging, needs, router
from scoretrail.api.web import access
from scoretrail.api.web.downloads import CSV, csv_response
from scoretrail.api.web.routing import Caller, CurrentHome, Page, paged
from scoretrail.ledger.activity import listing
from scoretrail.ledger.activity.items import Filter, Item

routes = router("Activity")


def _permitted(home: CurrentHome, caller: Caller, wanted: Annotated[Filter, Depends()]) -> Filter:
    access.require_filter(home, caller, wanted)
    return wanted


Wanted = Annotated[Filter, Depends(_permitted)]


@routes.get("/activity", **needs("read-activity", narrows=True))
def list_activity(home: CurrentHome, caller: Caller, wanted: Wanted, window: Paging) -> Page[Item]:
    """Who did what and when, newest first. Give `until` to keep the pages from moving."""
    return paged(window, partial(listing.listing, home, wanted, among=caller.portfolio_ids))


@routes.get(
    "/activity/file",
    response_class=StreamingResponse,
    responses=CSV,
    **needs("read-activity", narrows=True),
)
def activity_file(home: CurrentHome, caller: Caller, wanted: Wanted) -> StreamingResponse:
    """Every item that matches, as CSV."""
    write = partial(listing.write, home, wanted, among=caller.portfolio_ids)
    return csv_response("activity.csv", write)
