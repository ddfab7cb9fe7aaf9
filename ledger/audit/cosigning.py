"""A witness's side of c2sp.org/tlog-witness. It cosigns only what extends its last checkpoint.

It sees sizes and hashes, and nothing of what the log holds.
"""

import datetime
import re
from collections.abc import Iterator, Sequence
from hashlib import sha256
from typing import NamedTuple

from sqlalchemy import Connection, delete, insert, select, update

from scoretrail.ledger.errors import NotFound
from scoretrail.ledger.formats import merkle
from scoretrail.ledger.formats.moments import now
from scoretrail.ledger.formats.notes import AddCheckpoint, Note, PublicKey, TreeHead
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.home import Home
from scoretrail.ledger.messages import Command, Message, Option
from scoretrail.ledger.store.tables import refusals, witnessed


class Answer(NamedTuple):
    status: int
    text: str
    warning: str | None = None
    """What the witness's own operator must be told."""


class Conflict(Frozen):
    """Two checkpoints that the log signed, of which it did not show one to extend the other."""

    time: datetime.datetime
    kept: str
    offered: str
    is_proved: bool
    """Otherwise anyone who holds a checkpoint of an honest log could have caused it."""
    summary: str


class WitnessedLog(Frozen):
    origin: str
    entries: int
    cosigned: datetime.datetime
    checkpoint: str
    conflicts: tuple[Conflict, ...]

    def files(self) -> dict[str, str]:
        """The last checkpoint, and both sides of each conflict, by a name for each."""
        stem = re.sub(r"[^A-Za-z0-9.]+", "-", self.origin)[-100:].strip(".-")
        if not re.fullmatch("scoretrail/[0-9a-f]{20}", self.origin):  # Others may differ by a sign.
            stem = f"{stem or 'log'}-{sha256(self.origin.encode()).hexdigest()[:8]}"
        found = {f"{stem}.txt": self.checkpoint}
        for number, each in enumerate(self.conflicts, 1):
            found[f"{stem}.conflict-{number}.kept.txt"] = each.kept
            found[f"{stem}.conflict-{number}.offered.txt"] = each.offered
        return found


def add_checkpoint(home: Home, logs: Sequence[PublicKey], body: bytes) -> Answer:
    """Each of the trusted `logs` has one origin. What it cosigns is stored first."""
    try:
        request = AddCheckpoint.parse(body.decode())
    except ValueError as error:
        return Answer(400, f"This is no request to add a checkpoint: {error}.\n")
    if not (named := [key for key in logs if key.origin == request.note.origin]):
        return Answer(404, "This witness does not know the log.\n", _unknown(logs, request.note))
    if (key := next((key for key in named if key.signed(request.note)), None)) is None:
        return Answer(403, "The log's key has not signed this checkpoint.\n")
    note = key.own_part(request.note)
    with home.database.writing("no-manifest") as db:
        own = witnessed.c.origin == note.origin
        kept = db.scalar(select(witnessed.c.note).where(own, ~witnessed.c.is_reset))
        last = Note.parse(kept).head if kept else TreeHead(0, merkle.EMPTY_ROOT)
        if refusal := _refusal(request, last):
            is_at_odds = last.size in (request.old, note.head.size) and note.head != last
            if not (kept and is_at_odds):
                return refusal
            _keep_conflict(db, Note.parse(kept), note)
            return refusal._replace(warning=f"{note.origin}: {_summary(last.size, note.head.size)}")
        cosigned = home.cosigner.cosign(note, int(time := now().timestamp()))
        whole = note._replace(signatures=note.signatures + cosigned.signatures)
        db.execute(delete(witnessed).where(own))
        row = {"origin": note.origin, "note": str(whole), "time": time, "is_reset": False}
        db.execute(insert(witnessed).values(row))
    return Answer(200, cosigned.lines)


def reset(home: Home, origin: str) -> WitnessedLog:
    """Accept whatever history the log shows next. The conflicts that it has caused stay."""
    found = next((each for each in logs(home) if each.origin == origin.strip()), None)
    if found is None or not found.conflicts:
        raise NotFound(f"No log {origin[:120]!r} has been refused. `witness logs` lists them.")
    with home.database.writing("no-manifest") as db:
        db.execute(
            update(witnessed).where(witnessed.c.origin == found.origin).values(is_reset=True)
        )
    return found


def logs(home: Home) -> list[WitnessedLog]:
    with home.database.reading() as db:
        return [
            WitnessedLog(
                origin=row.origin,
                entries=Note.parse(row.note).head.size,
                cosigned=row.time,
                checkpoint=row.note,
                conflicts=tuple(_conflicts(db, row.origin)),
            )
            for row in db.execute(select(witnessed).order_by(witnessed.c.origin)).all()
        ]


def _unknown(logs: Sequence[PublicKey], note: Note) -> str | None:
    """A key alone is not trusted for any origin, or a log could keep a history under each."""
    for key in logs:
        if key._replace(log_origin=note.origin).signed(note):
            return Message(
                "A known key signs for an unknown origin. If it is that log's: {log}",
                log=Option("log", f"{note.origin[:200]}={key}"),
            )
    return None


def _refusal(request: AddCheckpoint, last: TreeHead) -> Answer | None:
    head = request.note.head
    if request.old > head.size:
        return Answer(400, "The old size is past the checkpoint's.\n")
    if request.old != last.size or (head.size == last.size and head != last):
        return Answer(409, f"{last.size}\n")
    if not merkle.extends(*last, *head, request.proof):
        return Answer(422, "The proof does not lead from the last checkpoint to this one.\n")
    return None


def _keep_conflict(db: Connection, kept: Note, offered: Note) -> None:
    id = sha256(offered.text.encode()).hexdigest()
    if not db.scalar(select(refusals.c.id).where(refusals.c.id == id)):
        row = {"origin": offered.origin, "kept": str(kept), "offered": str(offered)}
        db.execute(insert(refusals).values(id=id, time=now().timestamp(), **row))


def _conflicts(db: Connection, origin: str) -> Iterator[Conflict]:
    rows = db.execute(select(refusals).where(refusals.c.origin == origin).order_by(refusals.c.time))
    for row in rows:
        kept, offered = Note.parse(row.kept).head.size, Note.parse(row.offered).head.size
        yield Conflict(
            time=row.time,
            kept=row.kept,
            offered=row.offered,
            is_proved=kept == offered,
            summary=_summary(kept, offered),
        )


def _summary(kept: int, offered: int) -> str:
    if kept == offered:
        return f"It signed two different histories of {kept:,} entries. The two notes prove a fork."
    return Message(
        "Someone offered {offered:,} entries after {kept:,}, with no proof that one history has "
        "both. A fork or a rollback does that, but so can anyone who holds a checkpoint. To tell "
        "which, run {link}, which fails unless it is honest.",
        offered=offered,
        kept=kept,
        link=Command("link", "KEPT OFFERED", (Option("url", placeholder="LENDER"),)),
    )
