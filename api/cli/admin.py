"""An operator's commands: `backup`, `restore`, `repair`, and those on the `chain`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from scoretrail.api.cli import options as o
from scoretrail.api.cli.commands import command, group
from scoretrail.api.cli.output import Output
from scoretrail.api.cli.session import EXIT_CODES, Session, VerdictExit
from scoretrail.api.cli.users import show_users
from scoretrail.api.cli.verdicts import show_audit
from scoretrail.api.operations import installation
from scoretrail.ledger.activity.log import Event
from scoretrail.ledger.admin import consortium
from scoretrail.ledger.admin.consortium import ChainStatus
from scoretrail.ledger.admin.rotation import rotate
from scoretrail.ledger.audit import cosigning
from scoretrail.ledger.transparency.following import rebuild

if TYPE_CHECKING:
    from scoretrail.ledger.admin.repair import Repaired
    from scoretrail.ledger.admin.restoration import Restored

app, _chain = group(), group()
app.add_typer(_chain, name="chain")
File = Annotated[Path, o.argument("FILE")]


@command(app, "backup")
def backup(session: Session, out: o.Out) -> None:
    from scoretrail.ledger.admin import backups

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
        session.call.note(Event("backup"))
    if damage:
        typer.echo(f"Wrote {out}, but it may not be whole. Keep your earlier backups.", err=True)
        raise damage
    session.say({"file": out}, f"Wrote {out}. It holds the keys.")


@command(app, "restore")
def restore(session: Session, file: File) -> None:
    from scoretrail.ledger.admin.restoration import restore
    from scoretrail.pipeline.services.auditing import audit

    settings = session.settings
    backup, by = session.open(file), session.user
    result = restore(backup, settings.home, settings, by, partial(audit, by=by))
    session.answer(result, _show_restored)


def _show_restored(output: Output, result: "Restored") -> None:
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


@command(_chain, "status", remote=True)
def status(session: Session) -> None:
    """Show the account, the contracts and what is pending."""
    session.answer(session.run(installation.chain), _show_status)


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


@command(app, "repair")
def repair(
    session: Session,
    accept: Annotated[
        list[str] | None, o.option("TABLE", "Go on from what this altered table holds now.")
    ] = None,
    reason: Annotated[str, o.option("TEXT", "Why. Every later audit shows it.")] = "",
) -> None:
    from scoretrail.ledger.admin.repair import repair

    done = repair(session.ledger, session.user, accept or (), reason)
    session.answer(done, _show_repaired)
    if done.altered:
        raise VerdictExit(EXIT_CODES["failed"])


def _show_repaired(output: Output, done: "Repaired") -> None:
    output.say(
        f"Derived again: {', '.join(done.rebuilt)}." if done.rebuilt else "No index is altered."
    )
    if done.accepted:
        output.say(f"Accepted as they are: {', '.join(done.accepted)}.")
    if done.altered:
        output.say(
            f"Altered, and cannot be derived: {', '.join(done.altered)}. Restore a backup, or "
            "check what each holds and add --accept TABLE --reason TEXT.",
            "bold red",
        )
    elif done.rebuilt or done.accepted:
        output.say("Now run `scoretrail audit`. A finding stands until one passes.")
