"""What stands before every route: who is asking, how often, and with how large a body.

It is a middleware because FastAPI reads a whole body before it runs a route's dependencies.
"""

from base64 import b64decode
from time import monotonic

from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from scoretrail.api.settings import Settings
from scoretrail.api.web import problems
from scoretrail.api.web.batching import Batches
from scoretrail.ledger.admin import sessions, users
from scoretrail.ledger.errors import Unavailable
from scoretrail.ledger.home import Home

_ANONYMOUS_BYTES = 64 << 10
_MAX_CALLERS = 10_000


class Authentication:
    def __init__(
        self, app: ASGIApp, home: Home, settings: Settings, owner: users.User | None
    ) -> None:
        """`owner` is the only caller of an application that no network can reach."""
        self._owner = owner
        self._app, self._home, self._settings = app, home, settings
        self._holders = Batches(self._look_up, may_block=home.backends.database_url is not None)
        """A reader of SQLite waits for no writer."""
        self._second = 0
        self._requests: dict[str, int] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request = Request(scope)
        try:
            user = request.state.user = self._owner or await self._identify(request)
            limit = self._limit(request) if user else _ANONYMOUS_BYTES
            self._count(user.name if user else f"@{request.client and request.client.host}")
            if user is None and scope["path"].startswith("/v1/"):
                detail = "Send a valid token as `Authorization: Bearer TOKEN`."
                raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})
            _check_size(int(request.headers.get("content-length", 0)), limit)
        except (HTTPException, Unavailable) as refusal:
            return await problems.answer(request, refusal)(scope, receive, send)
        received = 0

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            _check_size(received, limit)
            return message

        return await self._app(scope, counted, send)

    async def _identify(self, request: Request) -> users.User | None:
        if not request.scope["path"].startswith("/v1/"):
            # A browser sends its cookie unasked, so the cookie opens the console and no more.
            if cookie := request.cookies.get(sessions.COOKIE):
                return await run_in_threadpool(sessions.user_of, self._home, cookie)
            return None
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "basic" and request.scope["path"] == "/v1/rpc":
            try:  # Ethereum tools take credentials most easily as part of the address.
                token = b64decode(token).decode().partition(":")[2]
            except ValueError:
                return None
        elif scheme.lower() != "bearer":
            return None
        return await self._holders.ask(token.strip(), None)

    def _look_up(self, token: str, requests: list[None]) -> list[users.User | None]:
        return [users.authenticate(self._home, token)] * len(requests)

    def _limit(self, request: Request) -> int:
        """A file goes to disk as it arrives. Any other body is held in memory."""
        form = request.headers.get("content-type", "").startswith("multipart/form-data")
        upload = form and request.scope["path"].endswith(("/imports", "/file"))
        return self._settings.max_upload_bytes if upload else self._settings.max_json_bytes

    def _count(self, caller: str) -> None:
        if (second := int(monotonic())) != self._second or len(self._requests) > _MAX_CALLERS:
            self._second, self._requests = second, {}
        self._requests[caller] = self._requests.get(caller, 0) + 1
        if self._requests[caller] > (limit := self._settings.max_requests_per_second):
            detail = f"This is past the limit of {limit:,} requests a second."
            raise HTTPException(429, detail, {"Retry-After": "1"})


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise HTTPException(413, f"The body is past the limit of {limit:,} bytes.")
