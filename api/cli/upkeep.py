"""An operator's commands: `backup`, `restore`, and those on the `chain` and the signing key."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scoretrail.api.cli.session import Out, Session, command, group

if TYPE_CHECKING:
    from scoretrail.api.cli.screen import Screen
    from scoretrail.api.restoration import Restored
    from scoretrail.ledger.upkeep.consortium import Status

app, _chain = group(), group("Show, deploy or share the registry; rotate its key.")
app.add_typer(_chain, name="chain")
File = Annotated[Path, typer.Argument(metavar="FILE")]


@command(app, "backup")
def backup(session: Session, out: Out) -> None:
    """Save the whole home, secrets included, while it is in use."""
    from scoretrail.ledger.upkeep.backups import back_up

    with session.create(out) as file:
        back_up(session.ledger, file)
    session.answer({"file": out}, lambda screen, _: screen.say(f"Wrote {out}. It holds the keys."))


@command(app, "restore")
def restore(session: Session, file: File) -> None:
    """Restore a backup into a new home, say what that brings back, and audit it."""
    from scoretrail.api.restoration import restore

    result = restore(session.open(file), session.settings, session.user)
    session.answer(result, _show_restored)


def _show_restored(screen: "Screen", result: "Restored") -> None:
    from scoretrail.api.cli.auditing import show_audit
    from scoretrail.api.cli.service import show_users

    screen.facts({"Backup of": result.backup_time, "Its last entry": result.last_entry_time})
    screen.say("\nThese users' tokens and keys work again:" if result.users else "")
    show_users(screen, list(result.users), "No user has a token.")
    screen.say("\nThese models are live again:" if result.live_models else "")
    screen.table(
        ["Portfolio", "Model", "Approved by", "Until"],
        [(m.portfolio, m.model_id, m.validator, m.expires) for m in result.live_models],
        empty="No model is live.",
    )
    screen.say(
        "\nWhatever was done after the backup is undone. Before you serve this home, revoke again "
        "each user, retire again each model and erase again each record that has been since.\n",
        "bold yellow",
    )
    show_audit(screen, result)


@command(_chain, "status")
def status(session: Session) -> None:
    """Show the account, the contracts and what is pending."""
    from scoretrail.ledger.upkeep import consortium

    session.answer(consortium.status(session.home), _show_status)


@command(_chain, "deploy")
def deploy(session: Session) -> None:
    """Deploy a registry on the node at SCORETRAIL_NODE_URL."""
    from scoretrail.ledger.upkeep import consortium

    session.answer(consortium.deploy(session.home), _show_status)


@command(_chain, "invite")
def invite(
    session: Session, address: Annotated[str, typer.Argument(metavar="ADDRESS")], out: Out
) -> None:
    """Admit another installation, and write its invitation."""
    from scoretrail.ledger.upkeep import consortium

    with session.create_text(out) as file:
        file.write(consortium.invite(session.ledger, address, session.user).model_dump_json())
    said = f"Wrote {out}. It holds the registry's secret: hand it over privately."
    session.answer({"file": out}, lambda screen, _: screen.say(said))


@command(_chain, "attach")
def attach(session: Session, file: File) -> None:
    """Join a registry by an invitation."""
    from scoretrail.ledger.upkeep import consortium

    session.answer(
        consortium.attach(session.home, session.read(file, consortium.MAX_BYTES)), _show_status
    )


@command(_chain, "rotate-key")
def rotate_key(session: Session) -> None:
    """Replace the signing key. Old evidence stays good."""
    from scoretrail.ledger.upkeep.rotation import rotate

    done = rotate(session.ledger, session.user)
    session.answer(done, lambda screen, _: screen.say(f"{done.key} now signs. Make a new backup."))


def _show_status(screen: "Screen", status: "Status") -> None:
    screen.facts({"Signs as": status.address, "Head": status.head, "Pending": status.pending})
    if registry := status.registry:
        contracts = {str(name): f"0x{address}" for name, address in registry.addresses.items()}
        screen.facts({"Chain ID": str(registry.chain_id), "Genesis": registry.genesis, **contracts})
    else:
        screen.say("There is no registry yet: run `scoretrail chain deploy` or `chain attach`.")
