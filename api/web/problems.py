"""Every error as RFC 9457 problem details."""

from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import Response
from starlette.exceptions import HTTPException

from scoretrail.api import wordings
from scoretrail.ledger import errors
from scoretrail.ledger.errors import Finding, Problem
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.messages import Wording

MEDIA_TYPE = "application/problem+json"
_STATUS: dict[type[Exception], int] = {
    errors.Forbidden: 403,
    errors.NotFound: 404,
    errors.Conflict: 409,
    errors.TooLarge: 413,
    errors.BadInput: 422,
    errors.IntegrityFailure: 409,
    errors.Unavailable: 503,
}


class ProblemDetails(Frozen):
    type: str = "about:blank"
    """`urn:scoretrail:integrity-failure` when stored evidence does not match the chain."""
    title: str
    status: int
    detail: str
    field: str | None = None
    """The request's field that is at fault, if one is. A nested one has dots in its name."""
    advised: tuple[str, ...] = ()
    """The other fields that `detail` refers to, any of which may settle the matter."""
    problems: tuple[Problem, ...] = ()
    findings: tuple[Finding, ...] = ()


RESPONSES: dict[int | str, dict[str, Any]] = {
    "default": {
        "description": "Problem details",
        "content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/ProblemDetails"}}},
        "model": ProblemDetails,
    }
}


def problem(
    status: int,
    detail: str,
    headers: Mapping[str, str] | None = None,
    wording: Wording = wordings.HTTP,
    **more: Any,
) -> Response:
    detail = wording.text(detail).encode(errors="replace").decode()
    body = ProblemDetails(title=HTTPStatus(status).phrase, status=status, detail=detail, **more)
    return Response(body.model_dump_json(context=wording), status, headers, MEDIA_TYPE)


def status_and_detail(error: Exception) -> tuple[int, str]:
    if isinstance(error, HTTPException):
        return error.status_code, error.detail
    if isinstance(error, RequestValidationError):
        return 422, errors.explained(error.errors())
    if isinstance(error, OSError):  # Such as a full disk. Its text would name the server's paths.
        return 503, f"The server's storage cannot be used: {error.strerror}."
    for cls, status in _STATUS.items():
        if isinstance(error, cls):
            return status, str(error)
    return 500, "The server met a fault of its own. Its log has the cause."


def wording_of(request: Request) -> Wording:
    return wordings.BY_NAME.get(request.headers.get(wordings.HEADER, ""), wordings.HTTP)


def answer(request: Request, error: Exception) -> Response:
    more: dict[str, Any] = {}
    if isinstance(error, RequestValidationError):
        # FastAPI starts each path with the part of the request, such as `body` or `query`.
        faults = [{**fault, "loc": fault["loc"][1:]} for fault in error.errors()]
        more = {"field": errors.invalid_request(faults).field}
    elif isinstance(error, errors.BadInput):
        more = {"field": error.field, "advised": error.advised, "problems": error.problems}
    elif isinstance(error, errors.IntegrityFailure):
        more = {"type": "urn:scoretrail:integrity-failure", "findings": error.findings}
    status, detail = status_and_detail(error)
    retry = {"Retry-After": "5"} if isinstance(error, errors.Unavailable) else None
    return problem(status, detail, getattr(error, "headers", retry), wording_of(request), **more)


def install(app: FastAPI) -> None:
    for cls in (errors.ScoretrailError, HTTPException, RequestValidationError, OSError, Exception):
        app.add_exception_handler(cls, answer)
