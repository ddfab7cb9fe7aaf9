"""Who did what and when."""

from fastapi import Request, Response

from scoretrail.api.console.pages import Attempt, page
from scoretrail.api.console.routing import Paging, needs, parsed, router
from scoretrail.api.operations.activity import FileRequest, activity_file, list_activity
from scoretrail.api.operations.portfolios import list_portfolios
from scoretrail.api.web.downloads import file_response
from scoretrail.api.web.routing import CurrentCall
from scoretrail.ledger.activity.items import ACTIONS, Filter

routes = router()


@routes.get("/activity", **needs("read-activity", narrows=True))
def activity(request: Request, call: CurrentCall, window: Paging) -> Response:
    given, items = request.query_params, None
    with Attempt() as attempt:
        if "download" in given:
            return file_response(activity_file(call, parsed(FileRequest, given)))
        items = list_activity(call, parsed(Filter, given)).page(window.limit, window.offset)
    choices = {"actions": ACTIONS, "portfolios": list_portfolios(call).read()}
    return page(request, "activity", attempt, items=items, window=window, **choices)
