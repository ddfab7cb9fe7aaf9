"""What a request leaves in the activity log. `access.guard` writes it before the answer leaves.

A route whose permission opens applicants' data is logged as a read of the ID that it was given,
unless it notes more exactly what it handed over.
"""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager

from fastapi import Request
from pydantic import TypeAdapter
from starlette.concurrency import run_in_threadpool

from scoretrail.ledger.activity import log
from scoretrail.ledger.activity.items import LoggedAction
from scoretrail.ledger.activity.log import Event
from scoretrail.ledger.admin.users import Permission

READS: dict[Permission, LoggedAction] = {
    "read-records": "read-record",
    "read-decisions": "read-decision",
    "evidence": "read-evidence",
    "export": "export",
}
_ON_CHAIN = ("/portfolios/{portfolio}/exports", "/models/{id}/test-rows", "/models/{id}/exports")
"""Their manifests say who took what."""
_number = TypeAdapter(int).validate_python


@asynccontextmanager
async def logged(
    request: Request, permission: Permission, events: list[Event]
) -> AsyncIterator[None]:
    """The route adds to `events` meanwhile."""
    try:
        yield
        if not events:
            events += await _read_by(request, permission)
    finally:
        if events:
            route = f"{request.method} {request.scope['route'].path}"
            detailed = (e._replace(detail=f"{e.detail}, {route}".lstrip(", ")) for e in events)
            home, user = request.app.state.home, request.state.user
            await run_in_threadpool(log.note, home, user.name, *detailed)


async def _read_by(request: Request, permission: Permission) -> list[Event]:
    """For a request that succeeded, and whose parameters are therefore valid."""
    path = request.scope["route"].path
    if path.endswith("/lineage/{id}") and request.state.user.may("read-decisions"):
        # Of all that has a lineage, only a decision shows anything about an applicant there.
        home, id = request.app.state.home, request.path_params["id"]
        found = await run_in_threadpool(log.is_decision, home, id)
        return [Event("read-decision", id)] if found else []
    if permission not in READS or path.removeprefix("/v1") in _ON_CHAIN:
        return []
    given = _parameters(request)
    id, portfolio = given.get("id"), given.get("portfolio") or given.get("portfolio_id")
    if "batch" in given:
        return [Event(READS[permission], _number(given["batch"]))]
    if portfolio and "first" in given and "size" in given:
        first, size = _number(given["first"]), _number(given["size"])
        return [Event(READS[permission], portfolio=portfolio, decisions=range(first, first + size))]
    if "/portfolios/{id}" in path:
        id, portfolio = None, id
    return [Event(READS[permission], id, portfolio=portfolio)]


def _parameters(request: Request) -> Mapping[str, str]:
    """Only those that the route reads, so that a caller cannot add one to mislead the log."""
    route, query = request.scope["route"], request.query_params
    declared = (field.alias for field in route.dependant.query_params)
    given = {name: query[name] for name in declared if name in query}
    return given | request.path_params
