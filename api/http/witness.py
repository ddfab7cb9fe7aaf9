"""A witness's own small server, which has one route and no users: c2sp.org/tlog-witness."""

import logging
from collections.abc import Callable, Sequence

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from scoretrail.api.logs import start_logging
from scoretrail.api.web.listening import Listener
from scoretrail.ledger.audit.cosigning import add_checkpoint
from scoretrail.ledger.errors import Unavailable
from scoretrail.ledger.formats.notes import MAX_BYTES, PublicKey
from scoretrail.ledger.home import Home

_log = logging.getLogger("scoretrail")


def create_app(home: Home, logs: Sequence[PublicKey]) -> Starlette:
    async def add(request: Request) -> Response:
        body = b""
        async for chunk in request.stream():
            if len(body := body + chunk) > MAX_BYTES:
                return PlainTextResponse(f"The body is past {MAX_BYTES:,} bytes.\n", 413)
        try:
            answer = await run_in_threadpool(add_checkpoint, home, logs, body)
        except Unavailable:
            _log.exception("A checkpoint could not be stored, and was not cosigned.")
            return PlainTextResponse("The witness cannot store a checkpoint now.\n", 503)
        if answer.warning:
            _log.warning(answer.warning)
        type = "text/x.tlog.size" if answer.status == 409 else "text/plain; charset=utf-8"
        return Response(answer.text, answer.status, {"Content-Type": type})

    return Starlette(routes=[Route("/add-checkpoint", add, methods=["POST"])])


def serve(
    home: Home, logs: Sequence[PublicKey], host: str, port: int, ready: Callable[[str], None]
) -> None:
    listener = Listener(host, port)
    start_logging()
    listener.serve(create_app(home, logs), ready)
