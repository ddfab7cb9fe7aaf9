"""Serves an application on a socket until the process is interrupted."""

import signal
import socket
from collections.abc import Callable

import uvicorn
from starlette.types import ASGIApp

from scoretrail.ledger.errors import Unavailable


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
        config = uvicorn.Config(app, log_config=None, access_log=False, server_header=False)
        server = uvicorn.Server(config)
        # uvicorn raises the signal again as it returns, which would end us before any worker.
        for each in (signal.SIGINT, signal.SIGTERM):
            signal.signal(each, server.handle_exit)
        ready(self.url)
        server.run([self._socket])
