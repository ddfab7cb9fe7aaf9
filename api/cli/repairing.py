"""An operator's command for altered tables: `repair`."""

from typing import TYPE_CHECKING, Annotated

from scoretrail.api.cli import options as o
from scoretrail.api.cli.commands import command, group
from scoretrail.api.cli.session import EXIT_CODES, Session, VerdictExit

if TYPE_CHECKING:
    from scoretrail.api.cli.output import Output
    from scoretrail.ledger.admin.repair import Repaired

app = group()


@command(app, "repair")
def repair(
    session: Session,
    accept: Annotated[
        list[str] | None, o.option("TABLE", "Go on from what this altered table holds now.")
    ] = None,
    reason: Annotated[str, o.option("TEXT", "Why. Every later audit shows it.")] = "",
) -> None:
    """Derive altered indexes again, or accept an altered table."""
    from scoretrail.ledger.admin.repair import repair

    done = repair(session.ledger, session.user, accept or (), reason)
    session.answer(done, _show)
    if done.altered:
        raise VerdictExit(EXIT_CODES["failed"])


def _show(output: "Output", done: "Repaired") -> None:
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
