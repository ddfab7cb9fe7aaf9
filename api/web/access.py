"""What a caller may reach: by their role, and by the portfolios that their token is limited to.

A limited token is refused by every route that names no portfolio or ID in its path, unless the
route says that it `narrows` its answer itself. So a new route cannot leak by an oversight.
"""

from collections.abc import AsyncIterator, Callable
from contextlib import suppress

from fastapi import HTTPException, Request
from starlette.concurrency import run_in_threadpool

from scoretrail.api.web.activity import logged
from scoretrail.api.web.queues import Queue, admitted
from scoretrail.ledger.activity.items import Filter
from scoretrail.ledger.admin.users import PERMISSIONS, Permission, User
from scoretrail.ledger.errors import NotFound
from scoretrail.ledger.home import Home
from scoretrail.ledger.queries.ownership import owners_of
from scoretrail.ledger.records import portfolios

_WRITES: set[Permission] = {"provide", "revise", "train", "export", "validate", "review"}


def guard(
    permission: Permission, queue: Queue | None, *, narrows: bool
) -> Callable[[Request], AsyncIterator[None]]:
    """A dependency that checks the caller, holds their place in a queue, and logs their read."""
    usual: Queue = "writes" if permission in _WRITES else "reads"
    own = queue or ("decisions" if permission == "decide" else usual)

    async def check(request: Request) -> AsyncIterator[None]:
        user, state = request.state.user, request.app.state
        require(user, permission)
        if user.portfolio_ids is not None:
            await run_in_threadpool(_require_path, request, narrows=narrows)
        async with admitted(own, state.settings.max_queue_seconds), logged(request, permission):
            yield

    return check


def require(user: User, permission: Permission) -> None:
    if not user.may(permission):
        roles = ", ".join((*PERMISSIONS[permission], "admin"))
        raise HTTPException(403, f"A {user.role} may not do this. It takes one of: {roles}.")


def require_portfolio(home: Home, user: User, name: str | None) -> None:
    """None stands for every portfolio. One that does not exist is refused like another's."""
    if user.portfolio_ids is not None:
        portfolio = None
        with suppress(NotFound):
            portfolio = portfolios.named(home, name) if name else None
        if portfolio is None or not user.sees(portfolio.id):
            raise _refusal(user)


def require_subject(home: Home, user: User, typed: str | None) -> None:
    """For a portfolio or any ID. None stands for the whole ledger."""
    if user.portfolio_ids is not None:
        owners = owners_of(home, typed) if typed else None
        if owners is None or not all(map(user.sees, owners)):
            raise _refusal(user)


def require_filter(home: Home, user: User, wanted: Filter) -> None:
    if wanted.portfolio is not None:
        require_portfolio(home, user, wanted.portfolio)
    if wanted.subject is not None:
        require_subject(home, user, wanted.subject)


def sees(home: Home, user: User, id: str) -> bool:
    """Whether something that exists, and has this whole ID, is within the user's portfolios."""
    if user.portfolio_ids is None:
        return True
    owners = owners_of(home, id)
    return bool(owners and all(map(user.sees, owners)))


def _require_path(request: Request, *, narrows: bool) -> None:
    home, user, named = request.app.state.home, request.state.user, request.path_params
    if "/portfolios/{" in request.scope["route"].path:
        require_portfolio(home, user, named.get("portfolio") or named["id"])
    elif "id" in named or not narrows:
        require_subject(home, user, named.get("id"))


def _refusal(user: User) -> HTTPException:
    names = ", ".join(map(repr, user.portfolios or ()))
    return HTTPException(403, f"This token is limited to {names}, and this reaches beyond that.")
