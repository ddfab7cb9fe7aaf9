"""The `users` commands."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from scoretrail.api.cli import options as o
from scoretrail.api.cli.commands import command, group
from scoretrail.api.cli.keys import read_or_create_key
from scoretrail.api.cli.output import Output
from scoretrail.api.cli.session import Session
from scoretrail.api.operations.users import list_users
from scoretrail.ledger.admin import users
from scoretrail.ledger.admin.users import User, UserRole
from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.signatures import address_of

app, _users = group(), group()
app.add_typer(_users, name="users")
Name = Annotated[str, o.argument("NAME")]


@command(_users, "add")
def add(
    session: Session,
    name: Name,
    role: Annotated[UserRole, typer.Option(help="What the token may do.")],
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
    if key_file and address:
        raise typer.BadParameter("Give --key-file or --address, not both.")
    is_new = False
    if key_file:
        key, is_new = read_or_create_key(session, key_file)
        address = address_of(key)
    try:
        user = users.add(session.home, name, role, address, session.user, portfolio or ())
    except BadInput:
        if key_file and is_new:
            key_file.unlink()
        raise

    def show(output: Output, _: object) -> None:
        output.facts(
            {
                "User": user.name,
                "Role": role,
                "Portfolios": ", ".join(user.portfolios or ()),
                "Token": user.token,
                "Signs as": user.address,
            }
        )
        output.say("The token is shown only now. Send it as `Authorization: Bearer TOKEN`.")
        if address and not user.address:
            output.say(f"The key was not enrolled: a {role} cannot approve models.")

    session.answer(user, show)


@command(_users, "list", remote=True)
def list_(session: Session) -> None:
    """List the users."""
    found = session.run(list_users).read()
    session.answer(
        {"users": found},
        lambda output, _: show_users(
            output, found, "There is no user yet. `scoretrail users add` makes one."
        ),
    )


def show_users(output: Output, users: Sequence[User], empty: str) -> None:
    output.table(
        ["User", "Role", "Portfolios", "Revoked"],
        [(u.name, u.role, ", ".join(u.portfolios or ["all"]), u.revoked) for u in users],
        empty=empty,
    )


@command(_users, "revoke")
def revoke(session: Session, name: Name) -> None:
    """Revoke a user's token and key. Adding them again gives a new token."""
    user = users.revoke(session.home, name, session.user)
    session.say(user, f"Revoked the token of {user.name}.")
