"""Trust by keys: the log signs a checkpoint, and witnesses cosign it with the time they saw it."""

import datetime
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Self

from scoretrail.ledger.errors import BadInput, Finding, IntegrityFailure
from scoretrail.ledger.formats.moments import EPOCH, now, spelled
from scoretrail.ledger.formats.notes import Note, PublicKey, Restart
from scoretrail.ledger.messages import Message, Operation, Option
from scoretrail.ledger.verify.verdict import Witnessed

UNWITNESSED = "not-witnessed"
FRESH_SECONDS = 900
"""How old a witness's last cosignature may be in an audit. An older one would miss a rollback."""


class TrustedKeys(NamedTuple):
    log: PublicKey
    witnesses: Sequence[PublicKey] = ()
    """Every one of them must have cosigned."""

    @classmethod
    def parse(cls, log: str | None, witnesses: Sequence[str]) -> Self | None:
        if log is None and witnesses:
            raise BadInput(
                Message("A witness may cosign any log. Give the lender's key too, as {option.log}.")
            )
        if log is None:
            return None
        keys = cls(PublicKey.parse(log), list(dict.fromkeys(map(PublicKey.parse, witnesses))))
        if keys.log.key in (each.key for each in keys.witnesses):
            raise BadInput("A log cannot be its own witness, but one key is given as both.")
        return keys

    def signed(self, notes: Sequence[Note]) -> list[Note]:
        """Those that are the log's. Raises IntegrityFailure if none is."""
        for note in notes:
            restart = Restart.named_by(note.origin)
            if restart and restart == Restart.after(self.log, restart.size):
                message = (
                    f"The lender gave this log up after a witness had cosigned {restart.size:,} "
                    "entries, not all of which it still has. It goes on under another key."
                )
                raise IntegrityFailure.of(
                    "log-replaced", "log", message, self.log.name, note.origin[:100]
                )
        if own := [note for note in notes if self.log.signed(note)]:
            return own
        if any(self.log.cosigned(note) is not None for note in notes):
            raise BadInput("The key that is given as the log's is a witness's. Give the lender's.")
        message = "The evidence is not signed by the log's key, so it may be of another ledger."
        others = ", ".join(sorted({note.origin[:100] for note in notes})[:3])
        raise IntegrityFailure.of("log-replaced", "log", message, self.log.name, others or None)

    def cosignatures(self, notes: Sequence[Note], size: int) -> Iterator[list[Witnessed]]:
        """For each witness, those over at least `size` leaves, oldest first."""
        for key in self.witnesses:
            times = ((key.cosigned(note), note.head.size) for note in notes)
            yield [
                Witnessed(
                    witness=key.name, time=EPOCH + datetime.timedelta(seconds=time), entries=count
                )
                for time, count in sorted((t, n) for t, n in times if t is not None and n >= size)
            ]

    def earliest(self, notes: Sequence[Note], size: int) -> tuple[list[Witnessed], list[Finding]]:
        """When each witness first saw the first `size` leaves, and which of them never did."""
        found = list(self.cosignatures(notes, size))
        message = (
            "This witness has not cosigned a checkpoint that covers the evidence. The lender's "
            "`scoretrail checkpoint` asks it to, and says why if it refuses."
        )
        lacking = (key for key, own in zip(self.witnesses, found, strict=True) if not own)
        return [own[0] for own in found if own], [
            Finding.of(UNWITNESSED, key.name, message) for key in lacking
        ]


def require_whole(kept: Iterable[object], keys: TrustedKeys | None) -> None:
    """A note does not hold its own key. If one is damaged, the ledger is not at fault."""
    notes = [each for each in kept if isinstance(each, Note)]
    if notes and keys is None:
        raise BadInput(
            Message(
                "A witness's file is known to be whole only by the log's signature. Give the "
                "lender's key too ({option.log})."
            )
        )
    if keys and not all(map(keys.log.signed, notes)):
        raise BadInput(
            "The witness's file is not signed by the log's key, so it is damaged or of another "
            "log. This says nothing about the ledger. Use another copy of it."
        )


def restarts(origins: Iterable[str]) -> Iterator[str]:
    for restart in filter(None, map(Restart.named_by, dict.fromkeys(origins))):
        yield (
            f"This log replaces scoretrail/{restart.log}, of which a witness had cosigned "
            f"{restart.size:,} entries, and does not extend those. A restore from a backup does "
            "that, and so does a rewrite. Ask the lender what was lost."
        )


def remarks(keys: TrustedKeys | None, witnessed: Sequence[Witnessed], kept: bool) -> Iterator[str]:
    """`kept` says whether the auditor also has a checkpoint of their own that covers it."""
    yield from restarts([keys.log.name] if keys else [])
    if witnessed:
        first = min(witnessed, key=lambda each: each.time)
        yield (
            f"A witness had seen the log up to entry {first.entries:,} by "
            f"{spelled(first.time.timestamp())}, so nothing up to there was written or changed "
            "later. Any earlier date in it is the lender's own word."
        )
    elif keys and not kept:
        yield (
            "Only the lender's own key vouches for this history, so it could have been rewritten. "
            "Give a witness's key, or a checkpoint of your own that covers it."
        )


def stale(last: Sequence[Witnessed]) -> Iterator[Finding]:
    for each in last:
        if (now() - each.time).total_seconds() > FRESH_SECONDS:
            message = (
                f"This witness last cosigned at {spelled(each.time.timestamp())}, and may have "
                "seen more since. The lender's `scoretrail checkpoint` asks it again."
            )
            yield Finding.of(UNWITNESSED, each.witness, message)


def unseen_rollback(last: Sequence[Witnessed]) -> Iterator[str]:
    if last:
        yield Message(
            "The lender shows cosignatures up to {time}. It could have withheld later ones, and "
            "rolled back what they cover. To rule that out, give the witness's own file from "
            "{saving} as {option.checkpoints}.",
            time=spelled(max(each.time for each in last).timestamp()),
            saving=Operation("witness logs", options=(Option("out"),)),
        )
