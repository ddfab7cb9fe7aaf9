"""Rendering. Every value is escaped, and a page may load only the console's own files."""

import datetime
import re
import shlex
from http import HTTPStatus
from pathlib import Path

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from scoretrail.api.console import plots
from scoretrail.api.web.problems import status_and_detail
from scoretrail.ledger.admin import sessions
from scoretrail.ledger.admin.users import Permission, User
from scoretrail.ledger.formats.moments import now

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; frame-src 'self'; form-action 'self'; base-uri 'none'; "
        "frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",  # A browser's copy of a record would outlive its erasure.
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_PAGES: dict[str, tuple[str, Permission]] = {
    "portfolio": ("portfolios", "browse"),
    "record": ("records", "read-records"),
    "job": ("runs", "browse"),
    "run": ("runs", "browse"),
    "model": ("models", "browse"),
    "decision": ("decisions", "read-decisions"),
    "override": ("decisions", "read-decisions"),
    "block": ("chain", "browse"),
}
_OPTION = re.compile(r"""(?<!\w)(?:'[^']*'|"[^"]*")|(?<![\w-])--([a-z]+(?:-[a-z]+)?)""")
"""A quoted value, which stays as it is, or an option of the command line."""


def address(user: User, kind: str, id: str) -> str:
    """The fullest page about something that this user may open."""
    folder, permission = _PAGES.get(kind, ("lineage", "browse"))
    return f"/{folder if user.may(permission) else 'lineage'}/{id}"


def _figure(value: float | None, form: str = ",") -> str:
    return "\N{EN DASH}" if value is None else format(value, form)


def _words(name: str) -> str:
    return name.replace("_", " ").replace("-", " ").capitalize()


def _age(time: datetime.datetime) -> str:
    seconds = (now() - time).total_seconds()
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if (count := int(seconds // length)) > 0:
            return f"{count:,} {unit}{'s' if count > 1 else ''} ago"
    return "just now"


_templates = Environment(
    loader=FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters.update(
    figure=_figure,
    percent=lambda value: _figure(value, ".1%"),
    age=_age,
    breakable=lambda name: Markup("_<wbr>").join(name.split("_")),
    moment=lambda time: f"{time.astimezone(datetime.UTC):%Y-%m-%d %H:%M} UTC",
    words=_words,
)
_templates.globals.update(address=address, Bars=plots.Bars)


def page(request: Request, name: str, status: int = 200, /, **values: object) -> HTMLResponse:
    common = {
        "request": request,
        "user": request.state.user,
        "origin": shlex.quote(str(request.base_url).rstrip("/")),
        "csrf": sessions.form_token(request.cookies.get(sessions.COOKIE, "")),
    }
    html = _templates.get_template(f"{name}.html").render(common | values)
    return HTMLResponse(html.encode(errors="replace"), status, HEADERS)


def failure(request: Request, error: Exception) -> HTMLResponse:
    status, detail = status_and_detail(error)
    findings = getattr(error, "findings", ())
    title = "Integrity failure" if findings else HTTPStatus(status).phrase.capitalize()
    if status in (409, 422) and not findings:
        title = "That cannot be done as asked"
    if request.url.path == "/imports":  # The form's labels start with the options' names.
        detail = _OPTION.sub(
            lambda found: f'"{_words(found[1])}"' if found[1] else found[0], detail
        )
    if detail == "Not Found":
        detail = "There is no page at this address."
    return page(request, "failure", status, title=title, detail=detail, findings=findings)
