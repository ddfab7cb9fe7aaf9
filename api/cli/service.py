"""Commands that run and administer an installation: `serve`, `worker`, `relay` and `users`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from scoretrail.api.cli import options as o
from scoretrail.api.cli.session import Session, command, group

if TYPE_CHECKING:
    from scoretrail.api.cli.screen import Screen
    from scoretrail.api.users import User

app, _users = group(), group("Add, list and revoke users of the HTTP API.")
app.add_typer(_users, name="users")
Name = Annotated[str, typer.Argument(metavar="NAME")]
Role = Literal["provider", "modeller", "validator", "decider", "auditor", "admin"]


@command(app, "serve")
def serve(
    session: Session,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8000,
    no_worker: Annotated[bool, o.flag("--no-worker", "Leave jobs to `scoretrail worker`.")] = False,
) -> None:
    """Serve the console and the HTTP API, and run its training jobs."""
    import shlex

    from scoretrail.api import users
    from scoretrail.api.http.server import serve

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
            lambda screen, _: screen.say(
                f"Serving {session.home.path} at {url} (OpenAPI: {url}/openapi.json)\n{advice}"
            ),
        )

    serve(session.home, session.settings, host, port, ready, with_worker=not no_worker)


@command(app, "worker")
def worker(session: Session) -> None:
    """Run queued training jobs until stopped."""
    import signal
    import threading

    from scoretrail.api.logs import start_logging
    from scoretrail.api.worker import background

    start_logging()
    stop = threading.Event()
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, lambda *_: stop.set())
    path = session.home.path
    session.answer({"home": path}, lambda screen, _: screen.say(f"Waiting for jobs in {path}."))
    with background(session.home, with_jobs=True):
        stop.wait()


@command(app, "relay")
def relay(session: Session) -> None:
    """Send to the chain what an interrupted command left waiting."""
    from scoretrail.ledger.decisions.anchoring import anchor

    counts: list[int] = []
    anchor(session.ledger, counts.append)
    session.answer({"sent": counts[0]}, lambda screen, _: screen.say(f"Sent {counts[0]:,}."))


@command(_users, "add")
def add(
    session: Session,
    name: Name,
    role: Annotated[Role, typer.Option()],
    key_file: Annotated[
        Path | None, o.option("FILE", "A validator's key; created if absent.")
    ] = None,
    address: Annotated[
        str | None, o.option("0x...", "The address of a key that they keep.")
    ] = None,
    portfolio: Annotated[
        o.Texts, o.option("NAME", "Limit the token to this portfolio. Repeatable.")
    ] = None,
) -> None:
    """Add a user, and print their token."""
    from scoretrail.api import users
    from scoretrail.ledger.errors import BadInput

    if key_file and address:
        raise typer.BadParameter("Give --key-file or --address, not both.")
    is_new = False
    if key_file:
        from scoretrail.api.cli.keys import read_or_create_key
        from scoretrail.ledger.formats.signatures import address_of

        key, is_new = read_or_create_key(session, key_file)
        address = address_of(key)
    try:
        user = users.add(session.home, name, role, address, session.user, portfolio or ())
    except BadInput:
        if key_file and is_new:
            key_file.unlink()
        raise

    def show(screen: "Screen", _: object) -> None:
        screen.facts(
            {
                "User": user.name,
                "Role": role,
                "Portfolios": ", ".join(user.portfolios or ()),
                "Token": user.token,
                "Signs as": user.address,
            }
        )
        screen.say("The token is shown only now. Send it as `Authorization: Bearer TOKEN`.")
        if address and not user.address:
            screen.say(f"The key was not enrolled: a {role} cannot approve models.")

    session.answer(user, show)


@command(_users, "list")
def list_(session: Session) -> None:
    """List the users."""
    from scoretrail.api import users

    found = users.listing(session.home)
    session.answer(
        {"users": found},
        lambda screen, _: show_users(
            screen, found, "There is no user yet. `scoretrail users add` makes one."
        ),
    )


def show_users(screen: "Screen", users: "list[User]", empty: str) -> None:
    screen.table(
        ["User", "Role", "Portfolios", "Revoked"],
        [(u.name, u.role, ", ".join(u.portfolios or ["all"]), u.revoked) for u in users],
        empty=empty,
    )


@command(_users, "revoke")
def revoke(session: Session, name: Name) -> None:
    """Revoke a user's token and key. Adding them again gives a new token."""
    from scoretrail.api import users

    user = users.revoke(session.home, name, session.user)
    session.answer(user, lambda screen, _: screen.say(f"Revoked the token of {user.name}."))
