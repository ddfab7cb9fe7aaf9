"""The `chain` commands."""

from pathlib import Path
from typing import Annotated

from scoretrail.api.cli import options as o
from scoretrail.api.cli.commands import command, group
from scoretrail.api.cli.output import Output
from scoretrail.api.cli.session import Session
from scoretrail.api.operations.chain import chain
from scoretrail.ledger.admin import consortium
from scoretrail.ledger.admin.consortium import ChainStatus
from scoretrail.ledger.admin.rotation import rotate
from scoretrail.ledger.transparency.following import rebuild

app, _chain = group(), group()
app.add_typer(_chain, name="chain")
File = Annotated[Path, o.argument("FILE")]


@command(_chain, "status", remote=True)
def status(session: Session) -> None:
    """Show the account, the contracts and what is pending."""
    session.answer(session.run(chain), _show_status)


@command(_chain, "deploy")
def deploy(session: Session) -> None:
    """Deploy a registry on the node at SCORETRAIL_NODE_URL."""
    session.answer(consortium.deploy(session.home), _show_status)


@command(_chain, "invite")
def invite(session: Session, address: Annotated[str, o.argument("ADDRESS")], out: o.Out) -> None:
    """Admit another installation, and write its invitation."""
    with session.create_text(out) as file:
        file.write(consortium.invite(session.ledger, address, session.user).model_dump_json())
    said = f"Wrote {out}. It holds the registry's secret: hand it over privately."
    session.say({"file": out}, said)


@command(_chain, "attach")
def attach(session: Session, file: File) -> None:
    """Join a registry by an invitation."""
    session.answer(
        consortium.attach(session.home, session.read(file, consortium.MAX_BYTES)), _show_status
    )


@command(_chain, "rotate-key")
def rotate_key(session: Session) -> None:
    """Replace the signing key. Old evidence stays good."""
    done = rotate(session.ledger, session.user)
    session.say(done, f"{done.key} now signs. Make a new backup.")


@command(_chain, "reindex")
def reindex(session: Session) -> None:
    """Build the transparency log again from the chain."""
    size, root = rebuild(session.ledger).tree_head
    said = f"The log has {size:,} entries."
    session.say({"size": size, "root": root.hex()}, said)


def _show_status(output: Output, status: ChainStatus) -> None:
    output.facts({"Signs as": status.address, "Head": status.head, "Pending": status.pending})
    if registry := status.registry:
        contracts = {str(name): f"0x{address}" for name, address in registry.addresses.items()}
        output.facts({"Chain ID": str(registry.chain_id), "Genesis": registry.genesis, **contracts})
    else:
        output.say("There is no registry yet: run `scoretrail chain deploy` or `chain attach`.")
