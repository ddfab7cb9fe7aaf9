"""What routes share: the home, the caller's role, paging and uploads."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Generic, Literal, TypeVar

from fastapi import APIRouter, Depends, Path, Query, Request, UploadFile
from fastapi.security import HTTPBearer
from pydantic import Field

from scoretrail.api.http import problems
from scoretrail.api.http.access import guard
from scoretrail.api.http.exact_json import ExactRoute
from scoretrail.api.http.queues import Queue
from scoretrail.api.users import PERMISSIONS, Permission, User
from scoretrail.ledger.formats.frozen import Frozen
from scoretrail.ledger.home import Home
from scoretrail.ledger.tapes.options import Reading, renames
from scoretrail.ledger.tapes.tape import Tape, open_tape

T = TypeVar("T")
MAX_RECORDS = 100_000
_BEARER = HTTPBearer(auto_error=False, description="A token from `scoretrail users add`.")


async def _home(request: Request) -> Home:
    home: Home = request.app.state.home
    return home


async def _caller(request: Request) -> User:
    user: User = request.state.user
    return user


CurrentHome = Annotated[Home, Depends(_home)]
Caller = Annotated[User, Depends(_caller)]
PortfolioName = Annotated[str, Path(description="Its name or ID.", examples=["german"])]
Id = Annotated[str, Path(description="An ID, or a unique prefix of it.", examples=["c228c0c0"])]
Records = Annotated[
    list[dict[str, Any]],
    Field(
        min_length=1,
        max_length=MAX_RECORDS,
        examples=[[{"loan_id": "00123", "amount": 5000, "term": 36, "status": "repaid"}]],
    ),
]


def needs(
    permission: Permission, queue: Queue | None = None, *, narrows: bool = False
) -> dict[str, Any]:
    """A route's arguments that check the caller, and say in OpenAPI which roles pass."""
    checks = [
        Depends(_BEARER),
        Depends(guard(permission, queue, narrows=narrows), scope="function"),
    ]
    return {
        "dependencies": checks,
        "openapi_extra": {"x-roles": [*PERMISSIONS[permission], "admin"]},
    }


@dataclass(frozen=True)
class Window:
    limit: Annotated[int, Query(ge=1, le=1000)] = 100
    offset: Annotated[int, Query(ge=0, lt=2**31)] = 0


Paging = Annotated[Window, Depends()]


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


class Upload(Frozen):
    """A tape, and the answers to what it may leave open."""

    file: UploadFile
    date_order: Literal["dmy", "mdy"] | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    sheet: str | None = None
    rename: list[str] = Field(default_factory=list, description="HEADER=COLUMN pairs.")

    def tape(self, expected: Sequence[str]) -> Tape:
        given = self.model_dump(include=Reading.model_fields.keys() - {"rename"})
        reading = Reading(**given, rename=renames(self.rename))
        return open_tape(self.file.file, self.file.filename or "The upload", reading, expected)


def router(tag: str) -> APIRouter:
    return APIRouter(prefix="/v1", tags=[tag], route_class=ExactRoute, responses=problems.RESPONSES)
