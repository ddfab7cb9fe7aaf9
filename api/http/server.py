"""Runs the application, with a worker beside it."""

import signal
import socket
from collections.abc import Callable

import uvicorn

from scoretrail.api.http.app import create_app
from scoretrail.api.logs import start_logging
from scoretrail.api.settings import Settings
from scoretrail.api.worker import background
from scoretrail.ledger.errors import Unavailable
from scoretrail.ledger.home import Home


def serve(
    home: Home,
    settings: Settings,
    host: str,
    port: int,
    ready: Callable[[str], None],
    *,
    with_worker: bool,
) -> None:
    """Serve until interrupted. `ready` hears the address once connections are taken."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise Unavailable(f"Cannot listen on {host} port {port}: {error.strerror}.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    start_logging()
    home.registry  # noqa: B018 (starts the embedded chain before the first request)
    config = uvicorn.Config(
        create_app(home, settings), log_config=None, access_log=False, server_header=False
    )
    server = uvicorn.Server(config)
    # uvicorn raises the signal again as it returns, which would end us before the worker.
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, server.handle_exit)
    with background(home, with_jobs=with_worker):
        ready(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
        server.run([listener])
