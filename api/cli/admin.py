"""An operator's commands: `backup`, `restore`, and those on the `chain` and the signing key."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scoretrail.api.cli.commands import Out, command, group
from scoretrail.api.cli.session import Session

if TYPE_CHECKING:
    from scoretrail.api.cli.output import Output
    from scoretrail.ledger.admin.consortium import ChainStatus
    from scoretrail.ledger.admin.restoration import Restored

app, _chain = group(), group("Show, deploy or share the registry; rotate its key.")
app.add_typer(_chain, name="chain")
File = Annotated[Path, typer.Argument(metavar="FILE")]


@command(app, "backup")
def backup(session: Session, out: Out) -> None:
    """Audit the whole home and save it, secrets included, while it is in use."""
    from scoretrail.ledger.admin import backups
    from scoretrail.ledger.audit import cosigning

    # A witness's home needs no ledger to be worth saving.
    home = session.home if cosigning.logs(session.home) else session.ledger
    session.require_writable(out)
    if replaces := out.exists() and out.stat().st_size > 0:
        with out.open("rb") as earlier:
            backups.require_continued(home, earlier)
    damage = backups.damage(home)
    if damage and replaces:
        typer.echo(f"{out} is unchanged. To save the home as it is, use another name.", err=True)
        raise damage
    with session.create(out) as file:
        backups.back_up(home, file)
        session.note("backup")
    if damage:
        typer.echo(f"Wrote {out}, but it may not be whole. Keep your earlier backups.", err=True)
        raise damage
    session.answer({"file": out}, lambda output, _: output.say(f"Wrote {out}. It holds the keys."))


@command(app, "restore")
def restore(session: Session, file: File) -> None:
    """Restore a backup into a new home, say what that brings back, and audit it."""
    from scoretrail.ledger.admin.restoration import restore
    from scoretrail.pipeline.services.auditing import audit

    settings = session.settings
    backup, by = session.open(file), session.user
    result = restore(backup, settings.home, settings, by, partial(audit, by=by))
    session.answer(result, _show_restored)


def _show_restored(output: "Output", result: "Restored") -> None:
    from scoretrail.api.cli.users import show_users
    from scoretrail.api.cli.verdicts import show_audit

    output.facts({"Backup of": result.backup_time, "Its last entry": result.last_entry_time})
    output.say("\nThese users' tokens and keys work again:" if result.users else "")
    show_users(output, list(result.users), "No user has a token.")
    output.say("\nThese models are approved again:" if result.live_models else "")
    output.table(
        ["Portfolio", "Model", "State", "Approved by", "Until"],
        [(m.portfolio, m.model_id, m.state, m.validator, m.expires) for m in result.live_models],
        empty="No model is live.",
    )
    output.say(
        "\nWhatever was done after the backup is undone. Before you serve this home, revoke again "
        "each user, retire again each model and erase again each record that has been since.\n",
        "bold yellow",
    )
    output.say(
        "This home contacts no witness, and replaces none of the original's backups. If it takes "
        "the original's place, and is no drill, run `scoretrail witness resume`.\n",
        "bold yellow",
    )
    show_audit(output, result)


@command(_chain, "status")
def status(session: Session) -> None:
    """Show the account, the contracts and what is pending."""
    from scoretrail.ledger.admin import consortium

    session.answer(consortium.status(session.home), _show_status)


@command(_chain, "deploy")
def deploy(session: Session) -> None:
    """Deploy a registry on the node at SCORETRAIL_NODE_URL."""
    from scoretrail.ledger.admin import consortium

    session.answer(consortium.deploy(session.home), _show_status)


@command(_chain, "invite")
def invite(
    session: Session, address: Annotated[str, typer.Argument(metavar="ADDRESS")], out: Out
) -> None:
    """Admit another installation, and write its invitation."""
    from scoretrail.ledger.admin import consortium

    with session.create_text(out) as file:
        file.write(consortium.invite(session.ledger, address, session.user).model_dump_json())
    said = f"Wrote {out}. It holds the registry's secret: hand it over privately."
    session.answer({"file": out}, lambda output, _: output.say(said))


@command(_chain, "attach")
def attach(session: Session, file: File) -> None:
    """Join a registry by an invitation."""
    from scoretrail.ledger.admin import consortium

    session.answer(
        consortium.attach(session.home, session.read(file, consortium.MAX_BYTES)), _show_status
    )


@command(_chain, "rotate-key")
def rotate_key(session: Session) -> None:
    """Replace the signing key. Old evidence stays good."""
    from scoretrail.ledger.admin.rotation import rotate

    done = rotate(session.ledger, session.user)
    session.answer(done, lambda output, _: output.say(f"{done.key} now signs. Make a new backup."))


@command(_chain, "reindex")
def reindex(session: Session) -> None:
    """Build the transparency log again from the chain."""
    from scoretrail.ledger.transparency.following import rebuild

    size, root = rebuild(session.ledger).tree_head
    said = f"The log has {size:,} entries."
    session.answer({"size": size, "root": root.hex()}, lambda output, _: output.say(said))


def _show_status(output: "Output", status: "ChainStatus") -> None:
    output.facts({"Signs as": status.address, "Head": status.head, "Pending": status.pending})
    if registry := status.registry:
        contracts = {str(name): f"0x{address}" for name, address in registry.addresses.items()}
        output.facts({"Chain ID": str(registry.chain_id), "Genesis": registry.genesis, **contracts})
    else:
        output.say("There is no registry yet: run `scoretrail chain deploy` or `chain attach`.")
