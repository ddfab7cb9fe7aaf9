"""What every route takes: the home, the caller, and a page of a list."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Generic, TypeVar

from fastapi import Depends, Query, Request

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


CurrentHome = Annotated[Home, Depends(_home)]


Caller = Annotated[User, Depends(_caller)]


@dataclass(frozen=True)
class Window:
    limit: Annotated[int, Query(ge=1, le=1000)] = 100
    offset: Annotated[int, Query(ge=0, lt=2**31)] = 0


class Page(Frozen, Generic[T]):
    items: list[T]
    next_offset: int | None
    """The offset of the next page; null on the last."""


def paged(window: Window, fetch: Callable[[int, int], Sequence[T]]) -> Page[T]:
    """`fetch` takes a limit and an offset."""
    items = list(fetch(window.limit + 1, window.offset))
    more = len(items) > window.limit
    return Page(
        items=items[: window.limit], next_offset=window.offset + window.limit if more else None
    )
