"""What routes share: the home, the caller's role, paging and uploads."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Query
from fastapi.security import HTTPBearer
from pydantic import Field

from scoretrail.api.http.exact_json import ExactRoute
from scoretrail.api.web import problems
from scoretrail.api.web.access import guard
from scoretrail.api.web.queues import Queue
from scoretrail.api.web.routing import Window
from scoretrail.ledger.admin.users import PERMISSIONS, Permission

MAX_RECORDS = 100_000
_BEARER = HTTPBearer(auto_error=False, description="A token from `scoretrail users add`.")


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


Paging = Annotated[Window, Depends()]


def router(tag: str) -> APIRouter:
    return APIRouter(prefix="/v1", tags=[tag], route_class=ExactRoute, responses=problems.RESPONSES)


async def _sizes(
    sizes: Annotated[
        str,
        Query(pattern="^([0-9]{1,15}(,[0-9]{1,15}){0,999})?$", description="With commas between."),
    ] = "",
) -> tuple[int, ...]:
    return tuple(int(size) for size in sizes.split(",") if size)


LogSizes = Annotated[tuple[int, ...], Depends(_sizes)]
