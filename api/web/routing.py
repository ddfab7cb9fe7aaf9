"""What every route takes: the home, the caller, and a page of a list."""

from collections.abc import Callable, Sequence
from typing import Annotated, TypeVar

from fastapi import Depends, Request
from pydantic import Field

from scoretrail.api.operations.call import Call
from scoretrail.api.operations.operation import MAX_PAGE, Listing, Page
from scoretrail.ledger.admin.users import User
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.home import Home

T = TypeVar("T")


async def _home(request: Request) -> Home:
    home: Home = request.app.state.home
    return home


async def _caller(request: Request) -> User:
    user: User = request.state.user
    return user


async def _call(request: Request) -> Call:
    """The route's guard has made it."""
    call: Call = request.state.call
    return call


CurrentHome = Annotated[Home, Depends(_home)]
Caller = Annotated[User, Depends(_caller)]
CurrentCall = Annotated[Call, Depends(_call)]


class Window(Frozen):
    limit: int = Field(100, ge=1, le=MAX_PAGE)
    """How many items a page holds."""
    offset: int = Field(0, ge=0, lt=2**31)
    """How many items come before it."""


def paged(window: Window, fetch: Callable[[int, int], Sequence[T]]) -> Page[T]:
    """`fetch` takes a limit and an offset."""
    return Listing(fetch).page(window.limit, window.offset)
