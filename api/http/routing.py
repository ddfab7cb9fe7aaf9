"""What the API's routes share: the names in a path, and the check of the caller."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Query

from scoretrail.api.http.exact_json import ExactRoute
from scoretrail.api.operations.operation import Queue
from scoretrail.api.web import problems
from scoretrail.api.web.access import guard
from scoretrail.ledger.admin.users import PERMISSIONS, Permission

SECURITY_SCHEMES = {
    "HTTPBearer": {
        "type": "http",
        "scheme": "bearer",
        "description": "A token from `scoretrail users add`.",
    }
}
"""For OpenAPI. The middleware has read the token, so no route need depend on it again."""


PortfolioName = Annotated[str, Path(description="Its name or ID.", examples=["german"])]
Id = Annotated[str, Path(description="An ID, or a unique prefix of it.", examples=["c228c0c0"])]


def needs(
    permission: Permission, queue: Queue | None = None, *, narrows: bool = False
) -> dict[str, Any]:
    """A route's arguments that check the caller, and say in OpenAPI which roles pass."""
    security: list[dict[str, list[str]]] = [{name: []} for name in SECURITY_SCHEMES]
    return {
        "dependencies": [Depends(guard(permission, queue, narrows=narrows), scope="function")],
        "openapi_extra": {"security": security, "x-roles": [*PERMISSIONS[permission], "admin"]},
    }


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
