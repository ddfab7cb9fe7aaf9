"""Signing in and out."""

import re
import secrets

from fastapi import Request, Response

from scoretrail.api.console.pages import page
from scoretrail.api.console.routing import (
    ENDED,
    SIGN_IN,
    VISITOR_COOKIE,
    Fields,
    redirect,
    router,
    text_of,
)
from scoretrail.api.web.routing import CurrentHome
from scoretrail.ledger.admin import sessions

routes = router()


@routes.get(SIGN_IN)
def sign_in_form(request: Request, to: str = "/", ended: bool = False) -> Response:
    return _form(request, to, ENDED if ended else "")


@routes.post(SIGN_IN)
def sign_in(request: Request, home: CurrentHome, fields: Fields) -> Response:
    to = str(fields.get("to", "/"))
    cookie = sessions.start(
        home, text_of(fields, "token"), request.cookies.get(sessions.COOKIE, "")
    )
    if cookie is None:
        return _form(request, to, "That token is not known here, or has been revoked.", 403)
    response = redirect(to if re.fullmatch(r"(/[a-z0-9-]+)+", to) else "/")
    return _with_cookie(request, response, sessions.COOKIE, cookie)


@routes.post("/sign-out")
def sign_out(request: Request, home: CurrentHome) -> Response:
    sessions.end(home, request.cookies[sessions.COOKIE])
    response = redirect(SIGN_IN)
    response.delete_cookie(sessions.COOKIE)
    return response


def _form(request: Request, to: str, refusal: str, status: int = 200) -> Response:
    cookie = request.cookies.get(VISITOR_COOKIE, "")
    cookie = cookie if re.fullmatch("[0-9a-f]{64}", cookie) else secrets.token_hex(32)
    values = {"user": None, "csrf": sessions.form_token(cookie), "to": to, "refusal": refusal}
    response = page(request, "sign_in", status, **values)
    return _with_cookie(request, response, VISITOR_COOKIE, cookie)


def _with_cookie(request: Request, response: Response, name: str, value: str) -> Response:
    # Lax, so that a colleague's link opens. No GET changes anything.
    secure = request.url.scheme == "https"
    response.set_cookie(name, value, httponly=True, samesite="lax", secure=secure)
    return response
