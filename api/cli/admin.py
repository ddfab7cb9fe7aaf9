"""An operator's commands: `backup`, `restore` and `repair`."""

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
from scoretrail.ledger.activity.log import Event
from scoretrail.ledger.audit import cosigning

if TYPE_CHECKING:
    from scoretrail.ledger.admin.repair import Repaired
    from scoretrail.ledger.admin.restoration import Restored

app = group()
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
