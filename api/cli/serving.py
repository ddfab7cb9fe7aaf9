"""Commands that run an installation: `serve`, `worker` and `relay`."""

import shlex
import signal
import threading
from typing import Annotated

import typer

from scoretrail.api.cli import options as o
from scoretrail.api.cli.commands import command, group
from scoretrail.api.cli.session import Session
from scoretrail.ledger.admin import users
from scoretrail.ledger.decisions.anchoring import anchor

app = group()


@command(app, "serve")
def serve(
    session: Session,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    no_worker: Annotated[bool, o.flag("--no-worker", "Leave jobs to `scoretrail worker`.")] = False,
) -> None:
    from scoretrail.api.server import serve

    advice = "Open that address in a browser, and sign in with your token."
    if all(user.revoked for user in users.listing(session.home)):
        home = shlex.quote(str(session.home.path))
        advice = (
            "Nobody can sign in yet. In another terminal, make a token with\n"
            f"  scoretrail users add admin --role admin --home {home}\n"
            "then open that address in a browser, and paste it."
        )

    def ready(url: str) -> None:
        session.answer(
            {"url": url, "home": session.home.path},
            lambda output, _: output.say(
                f"Serving {session.home.path} at {url} (OpenAPI: {url}/openapi.json)\n{advice}"
            ),
        )

    serve(session.home, session.settings, host, port, ready, with_worker=not no_worker)


@command(app, "worker")
def worker(session: Session) -> None:
    from scoretrail.api.logs import start_logging
    from scoretrail.api.worker import background

    start_logging()
    stop = threading.Event()
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, lambda *_: stop.set())
    path = session.home.path
    session.say({"home": path}, f"Waiting for jobs in {path}.")
    with background(session.home, with_jobs=True):
        stop.wait()


@command(app, "relay")
def relay(session: Session) -> None:
    counts: list[int] = []
    anchor(session.ledger, counts.append)
    session.say({"sent": counts[0]}, f"Sent {counts[0]:,}.")
