"""What routes share: the home, the caller's role, exact JSON, paging and uploads."""

import codecs
import json
from collections.abc import Callable, Coroutine, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any, Generic, Literal, TypeVar

from fastapi import APIRouter, Depends, HTTPException, Path, Query, Request, Response, UploadFile
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from pydantic import Field
from pydantic_core import from_json
from starlette.concurrency import run_in_threadpool

from scoretrail.api.http import problems
from scoretrail.api.users import PERMISSIONS, Permission, User
from scoretrail.ledger.formats.frozen import Frozen
from scoretrail.ledger.home import Home
from scoretrail.ledger.tapes.options import Reading, renames
from scoretrail.ledger.tapes.tape import Tape, open_tape

T = TypeVar("T")
MAX_DEPTH = 32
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


def require(user: User, permission: Permission) -> None:
    if not user.may(permission):
        roles = ", ".join((*PERMISSIONS[permission], "admin"))
        raise HTTPException(403, f"A {user.role} may not do this. It takes one of: {roles}.")


def needs(permission: Permission) -> dict[str, Any]:
    """A route's arguments that check the caller's role, and say in OpenAPI which ones pass."""

    async def check(user: Caller, _: Annotated[object, Depends(_BEARER)]) -> None:
        require(user, permission)

    roles = [*PERMISSIONS[permission], "admin"]
    return {"dependencies": [Depends(check)], "openapi_extra": {"x-roles": roles}}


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


def _exact(text: str) -> float | Decimal:
    return float(text) if Decimal(repr(float(text))) == Decimal(text) else Decimal(text)


def parse_json(body: bytes) -> Any:
    """JSON in which a long number keeps every digit."""
    too_deep = HTTPException(413, f"The JSON is past the limit of {MAX_DEPTH} levels.")
    try:
        # py-evm raises the recursion limit so far that deep JSON would overflow the standard
        # parser's stack. Pydantic's has a limit of its own, but rounds numbers.
        from_json(body.removeprefix(codecs.BOM_UTF8))
        value = json.loads(body, parse_float=_exact)
    except (ValueError, ArithmeticError) as error:
        if "recursion limit" in str(error):
            raise too_deep from None
        raise HTTPException(400, f"The body is not JSON: {error}") from None
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        nested = (
            item.values() if isinstance(item, dict) else item
            for item in level
            if isinstance(item, dict | list)
        )
        if not (level := [child for children in nested for child in children]):
            return value
    raise too_deep


class _ExactRequest(Request):
    async def json(self) -> Any:
        body = await self.body()
        return (
            await run_in_threadpool(parse_json, body) if len(body) > 1 << 16 else parse_json(body)
        )


class _Route(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def exactly(request: Request) -> Response:
            return await handle(_ExactRequest(request.scope, request.receive))

        return exactly


def router(tag: str) -> APIRouter:
    return APIRouter(prefix="/v1", tags=[tag], route_class=_Route, responses=problems.RESPONSES)
