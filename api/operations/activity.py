"""Who did what and when."""

from functools import partial
from typing import TextIO

from pydantic import Field

from scoretrail.api.operations.call import Call
from scoretrail.api.operations.operation import Download, Listing, csv_download, operation
from scoretrail.ledger.activity import listing
from scoretrail.ledger.activity.items import Filter, Item
from scoretrail.ledger.frozen import Frozen


class FileRequest(Filter):
    limit: int | None = Field(None, ge=1, le=2**30)
    """Only so many of the newest items."""


class Written(Frozen):
    rows: int
    altered: int
    """Items that are not genuine."""


@operation("GET", "/activity", "read-activity", narrows=True)
def list_activity(call: Call, request: Filter) -> Listing[Item]:
    """Who did what and when, newest first. Give `until` to keep the pages from moving."""
    _require_within_reach(call, request)
    return Listing(partial(listing.listing, call.home, request, among=call.user.portfolio_ids))


@operation("GET", "/activity/file", "read-activity", narrows=True)
def activity_file(call: Call, request: FileRequest) -> Download[Written]:
    """Every item that matches, as CSV."""
    _require_within_reach(call, request)

    def write(out: TextIO) -> Written:
        is_genuine = listing.write(call.home, request, out, request.limit, call.user.portfolio_ids)
        return Written(rows=is_genuine.total(), altered=is_genuine[False])

    return csv_download("activity.csv", write)


def _require_within_reach(call: Call, wanted: Filter) -> None:
    if wanted.portfolio is not None:
        call.require_portfolio(wanted.portfolio)
    if wanted.subject is not None:
        call.require_subject(wanted.subject)
