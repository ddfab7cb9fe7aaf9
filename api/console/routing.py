"""What the console's routes share. Its route class checks every form, so none can forget to."""

import hmac
from collections.abc import Callable, Coroutine
from typing import Annotated, Any, TypeVar
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData, ImmutableMultiDict
from starlette.exceptions import HTTPException

from scoretrail.api.console import pages
from scoretrail.api.fields import fields_of
from scoretrail.api.operations.operation import Queue
from scoretrail.api.web.access import guard
from scoretrail.api.web.routing import Window
from scoretrail.ledger.admin import sessions
from scoretrail.ledger.admin.users import Permission
from scoretrail.ledger.audit import past_audits
from scoretrail.ledger.errors import IntegrityFailure, ScoretrailError, invalid_request

M = TypeVar("M", bound=BaseModel)

SIGN_IN = "/sign-in"
VISITOR_COOKIE = "scoretrail_visitor"
"""Guards the form that signs in, which has no session yet."""
PAGE_SIZE = 25
ENDED = "Your session has ended, so the form was not taken."


class _Route(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            if request.state.user is None and self.path != SIGN_IN:
                return _signed_out(request)
            try:
                if request.method == "POST":
                    cookie = VISITOR_COOKIE if self.path == SIGN_IN else sessions.COOKIE
                    await _check_form(request, request.cookies.get(cookie))
                response = await handle(request)
            except (ScoretrailError, HTTPException, RequestValidationError, OSError) as error:
                if isinstance(error, IntegrityFailure):
                    home = request.app.state.home
                    await run_in_threadpool(past_audits.remember_failures, home, error.findings)
                response = pages.failure(request, error)
            finally:
                await request.close()  # An upload lives no longer than its request.
            for name, value in pages.HEADERS.items():
                response.headers.setdefault(name, value)
            return _for_script(request, response)

        return guarded


def _signed_out(request: Request) -> Response:
    if request.method == "GET":
        query = {"to": request.url.path} if request.url.path != "/" else {}
    elif is_script(request):  # The form stays, with all that was typed.
        advice = "Copy what you typed, and load this page again to sign in."
        return pages.failure(request, HTTPException(403, f"{ENDED} {advice}"))
    else:
        query = {"ended": "true"}
    return _for_script(request, redirect(f"{SIGN_IN}?{urlencode(query)}".removesuffix("?")))


def is_script(request: Request) -> bool:
    return "scoretrail-script" in request.headers


def _for_script(request: Request, response: Response) -> Response:
    """`fetch` would follow a redirect itself, and the page would be read, and logged, twice."""
    if response.status_code == 303 and is_script(request):
        response.status_code = 204
    return response


async def _check_form(request: Request, cookie: str | None) -> None:
    own = request.headers.get("sec-fetch-site", "same-origin") == "same-origin"
    sent = str((await request.form()).get("csrf")).encode(errors="replace")
    if not (own and cookie and hmac.compare_digest(sent, sessions.form_token(cookie).encode())):
        raise HTTPException(403, "The form is out of date, or from another site. Open it again.")


def router() -> APIRouter:
    return APIRouter(route_class=_Route, include_in_schema=False)


def needs(
    permission: Permission, queue: Queue | None = None, *, narrows: bool = False
) -> dict[str, Any]:
    return {"dependencies": [Depends(guard(permission, queue, narrows=narrows), scope="function")]}


def redirect(path: str) -> Response:
    return RedirectResponse(path, 303)


def download(name: str, content: bytes, type: str = "application/json") -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(content, headers=headers, media_type=type)


async def _fields(request: Request) -> FormData:
    return await request.form()


async def _window(offset: Annotated[int, Query(ge=0, lt=2**30)] = 0) -> Window:
    return Window(limit=PAGE_SIZE, offset=offset)


Fields = Annotated[FormData, Depends(_fields)]
Paging = Annotated[Window, Depends(_window)]
FIRST_PAGE = Window(limit=PAGE_SIZE)


def parsed(cls: type[M], fields: ImmutableMultiDict[str, Any], **more: object) -> M:
    """A browser sends every field, so an empty one is not given. A list has an item a line."""
    given: dict[str, object] = {name: fields[name] for name in cls.model_fields if fields.get(name)}
    for field in fields_of(cls):
        if field.takes_several and field.name in given:
            given[field.name] = field.read(lines_of(fields, field.name))
    try:
        return cls.model_validate(given | more)
    except ValidationError as error:
        raise invalid_request(error.errors()) from None


def lines_of(fields: ImmutableMultiDict[str, Any], name: str) -> list[str]:
    lines = (line.strip() for value in fields.getlist(name) for line in str(value).splitlines())
    return list(filter(None, lines))


def text_of(fields: ImmutableMultiDict[str, Any], name: str) -> str:
    return str(fields.get(name, "")).strip()
