"""The `witness` commands: a lender adds witnesses, and an auditor runs one."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from scoretrail.api.cli import options as o
from scoretrail.api.cli.commands import command, group
from scoretrail.api.cli.output import Output, printable
from scoretrail.api.cli.session import Session
from scoretrail.api.operations.witnesses import list_witnessed_logs, list_witnesses, public_keys
from scoretrail.ledger.activity.log import Event
from scoretrail.ledger.audit import cosigning, witnesses
from scoretrail.ledger.audit.cosigning import WitnessedLog
from scoretrail.ledger.audit.witnesses import WitnessView
from scoretrail.ledger.formats.notes import PublicKey

app, _witness = group(), group()
app.add_typer(_witness, name="witness")


@command(_witness, "key", remote=True)
def key(session: Session) -> None:
    """Show this home's public key, as a lender's log and as a witness."""
    keys = session.run(public_keys)
    session.say(keys, keys.key)


@command(_witness, "add")
def add(
    session: Session,
    url: Annotated[str, o.argument("URL", "Its submission prefix.")],
    key: Annotated[str, o.option("KEY", "The witness's public key.", "--key")],
) -> None:
    """Send this home's checkpoints to a witness, starting now."""
    added = witnesses.add(session.home, url, key)
    session.call.note(Event("add-witness", detail=f"{added.name} at {added.url}"))
    session.answer(added, lambda output, _: show_witnesses(output, [added]))


@command(_witness, "remove")
def remove(
    session: Session,
    witness: Annotated[str, o.argument("WITNESS", "Its name, address or key.")],
) -> None:
    """Stop sending checkpoints to a witness. What it has cosigned stays."""
    removed = witnesses.remove(session.home, witness)
    session.call.note(Event("remove-witness", detail=removed.name))
    session.say(removed, f"Removed {removed.name}.")


@command(_witness, "resume")
def resume(session: Session) -> None:
    """Declare a restored home the real one, for its backups and witnesses. Never in a drill."""
    from scoretrail.ledger.admin import backups

    backups.declare_real(session.ledger)
    for each in witnesses.resume(session.ledger):
        session.call.note(
            Event("add-witness", detail=f"{each.name} at {each.url}, after a restore")
        )
    found = witnesses.listing(session.home)

    def show(output: Output, _: object) -> None:
        output.say("This home is the real one, so its backups may replace the earlier ones.")
        show_witnesses(output, found)
        if any(each.state == "refusing" for each in found):
            output.say(
                "Restore a newer backup if there is one. Otherwise `scoretrail witness restart` "
                "goes on under a new key, which tells auditors of the loss."
            )

    session.answer({"items": found}, show)


@command(_witness, "restart")
def restart(session: Session) -> None:
    """After a restore that a witness refuses: give the log a new key, which names the old log."""
    old = session.ledger.signer.public
    size, new = witnesses.restart(session.home).size, session.home.signer.public
    session.call.note(Event("reset-witness", detail=f"the log restarts as {new.name}"))
    said = (
        f"A witness had cosigned {size:,} entries of {old.name}. The log's key is now\n  {new}\n"
        "Have each witness add it, give it to your auditors, and publish it beside the old one, "
        "which earlier receipts need. Then make a new backup."
    )
    answer = {"key": str(new), "earlier_key": str(old), "entries": size}
    session.say(answer, said)


@command(_witness, "list", remote=True)
def listing(session: Session) -> None:
    """List this home's witnesses, and how each last answered."""
    found = session.run(list_witnesses).items
    session.answer({"items": found}, lambda output, _: show_witnesses(output, found))


@command(_witness, "serve")
def serve(
    session: Session,
    log: Annotated[list[str], o.option("[ORIGIN=]KEY", "A log's public key. Repeatable.")],
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8001,
) -> None:
    """Be a witness: cosign each checkpoint that extends the last, and keep those that do not."""
    from scoretrail.api.http.witness import serve

    logs, own = list(map(PublicKey.parse_log, log)), session.home.cosigner.public

    def ready(url: str) -> None:
        said = f"Witnessing at {url}. A lender runs:\n  scoretrail witness add {url} --key {own}"
        session.say({"url": url, "key": str(own)}, said)

    serve(session.home, logs, host, port, ready)


@command(_witness, "logs", remote=True)
def logs(
    session: Session,
    out: Annotated[Path | None, o.option("DIR", "Save the checkpoints there.", "--out")] = None,
) -> None:
    """As a witness: show each log's last checkpoint, and those that were refused."""
    found = session.run(list_witnessed_logs).read()
    if out:
        out.mkdir(parents=True, exist_ok=True)
        for name, note in (pair for each in found for pair in each.files().items()):
            session.write(out / name, note)
    session.answer({"items": found}, lambda output, _: show_logs(output, found, out))


@command(_witness, "reset")
def reset(session: Session, log: Annotated[str, o.argument("LOG")]) -> None:
    """As a witness: accept a log's break in history, such as a restore, and cosign it again."""
    found = cosigning.reset(session.home, log)
    session.call.note(Event("reset-witness", detail=found.origin))
    said = f"The next checkpoint of {found.origin} is taken on trust. Its conflicts are kept."
    session.say(found, said)


def witnesses_of(session: Session) -> list[WitnessView]:
    """Also says on standard error how each has just answered."""
    for each in (found := witnesses.listing(session.home)):
        said = f"Warning: the witness {each.name} is {each.state}. {each.fault}"
        typer.echo(printable(said if each.fault else f"{each.name} has cosigned."), err=True)
    return found


def show_witnesses(output: Output, found: list[WitnessView]) -> None:
    output.table(
        ["Witness", "Address", "State", "Last cosigned", "Entries"],
        [(each.name, each.url, each.state, each.cosigned, each.entries) for each in found],
        empty="There is no witness. `scoretrail witness add` adds one.",
    )
    for each in found:
        if each.fault:
            output.say(f"{each.name}: {each.fault}", "yellow")


def show_logs(output: Output, found: Sequence[WitnessedLog], out: Path | None = None) -> None:
    output.table(
        ["Log", "Entries", "Last cosigned", "Refused"],
        [(each.origin, each.entries, each.cosigned, len(each.conflicts)) for each in found],
        empty="This home has cosigned nothing. `scoretrail witness serve` starts that.",
    )
    for log in found:
        for each in sorted(log.conflicts, key=lambda each: not each.is_proved)[:5]:
            said = f"{each.time:%Y-%m-%d %H:%M:%S}Z, {log.origin}: {each.summary}"
            output.say(said, "bold red" if each.is_proved else "yellow")
    if out and found:
        output.say(f"Saved in {out}. Each file serves as a --checkpoint.")
