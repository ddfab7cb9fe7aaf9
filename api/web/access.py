"""The guard of every route: the caller's role, and the portfolios that their token is limited to.

A limited token is refused by every route that names no portfolio or ID in its path, unless the
route says that it `narrows` its answer itself. So a new route cannot leak by an oversight.
"""

from collections.abc import AsyncIterator, Callable

from fastapi import Request
from starlette.concurrency import run_in_threadpool

from scoretrail.api.operations.call import Call
from scoretrail.api.operations.operation import Queue
from scoretrail.api.web.activity import logged
from scoretrail.api.web.queues import admitted
from scoretrail.ledger.activity.log import Event
from scoretrail.ledger.admin.users import Permission

_WRITES: set[Permission] = {"provide", "revise", "train", "export", "validate", "review"}


def guard(
    permission: Permission, queue: Queue | None, *, narrows: bool
) -> Callable[[Request], AsyncIterator[None]]:
    """A dependency that checks the caller, holds their place in a queue, and logs their reads."""
    own_queue = queue or _usual_queue(permission)

    async def check(request: Request) -> AsyncIterator[None]:
        state, events = request.app.state, list[Event]()
        call = request.state.call = Call(state.home, request.state.user, events.extend)
        call.require(permission)
        if call.user.portfolio_ids is not None:
            await run_in_threadpool(_require_path, call, request, narrows=narrows)
        patience = state.settings.max_queue_seconds
        async with admitted(own_queue, patience), logged(request, permission, events):
            yield

    return check


def _usual_queue(permission: Permission) -> Queue:
    if permission == "decide":
        return "decisions"
    return "writes" if permission in _WRITES else "reads"


def _require_path(call: Call, request: Request, *, narrows: bool) -> None:
    named = request.path_params
    if "/portfolios/{" in request.scope["route"].path:
        call.require_portfolio(named.get("portfolio") or named["id"])
    elif "id" in named or not narrows:
        call.require_subject(named.get("id"))
