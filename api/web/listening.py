"""Serves an application on a socket until the process is interrupted."""

import signal
import socket
from collections.abc import Callable

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from scoretrail.ledger.errors import Unavailable

_MAX_HEAD_BYTES = 64 << 10


class _Protocol(HttpToolsProtocol):
    """httptools parses much faster than uvicorn's default, but would keep headers of any size."""

    _pending = 0
    """The bytes that have come since the parser last handed on a head or a part of a body."""

    def data_received(self, data: bytes) -> None:
        for start in range(0, len(data), _MAX_HEAD_BYTES):
            part = data[start : start + _MAX_HEAD_BYTES]
            self._pending += len(part)
            super().data_received(part)
            if self._pending >= _MAX_HEAD_BYTES and not self.transport.is_closing():
                self.send_400_response(
                    f"The headers are past the limit of {_MAX_HEAD_BYTES:,} bytes."
                )
            if self.transport.is_closing():
                return

    def on_headers_complete(self) -> None:
        self._pending = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._pending = 0
        super().on_body(body)


class Listener:
    """Takes its port at once, so that one in use is told before anything is loaded."""

    def __init__(self, host: str, port: int) -> None:
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            self._socket = socket.create_server((host, port), family=family, backlog=2048)
        except OSError as error:
            raise Unavailable(f"Cannot listen on {host} port {port}: {error.strerror}.") from error
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self._socket.getsockname()[1]}"

    def serve(self, app: ASGIApp, ready: Callable[[str], None]) -> None:
        """`ready` hears the address."""
        config = uvicorn.Config(
            app, http=_Protocol, log_config=None, access_log=False, server_header=False
        )
        server = uvicorn.Server(config)
        # uvicorn raises the signal again as it returns, which would end us before any worker.
        for each in (signal.SIGINT, signal.SIGTERM):
            signal.signal(each, server.handle_exit)
        ready(self.url)
        server.run([self._socket])
