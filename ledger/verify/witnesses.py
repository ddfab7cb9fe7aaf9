"""Checks the signatures of the log and of its witnesses, for a verifier who trusts their keys.

The log signs each checkpoint, and a witness cosigns it with the time at which it saw it. That
proves that nothing in the checkpoint was written later. It takes on trust that the keys are the
right ones, that a witness's clock is true, and that a witness cosigns only a log that grows.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, Self

from scoretrail.ledger.errors import BadInput, Finding, IntegrityFailure
from scoretrail.ledger.formats.moments import moment_at, now, spelled
from scoretrail.ledger.formats.notes import Note, PublicKey, Restart
from scoretrail.ledger.messages import Command, Message, Option
from scoretrail.ledger.verify.verdict import Witnessed

_QUOTED_ORIGINS, _QUOTED_LENGTH = 3, 100
"""An origin is the lender's own text, so a finding quotes only so much of it."""
FRESH_SECONDS = 15 * 60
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
        log_key = PublicKey.parse(log)
        witness_keys = list(dict.fromkeys(PublicKey.parse(each) for each in witnesses))
        if any(each.key == log_key.key for each in witness_keys):
            raise BadInput("A log cannot be its own witness, but one key is given as both.")
        return cls(log_key, witness_keys)

    def signed(self, notes: Sequence[Note]) -> list[Note]:
        """The notes that the log's key has signed. Raises IntegrityFailure if it signed none."""
        for note in notes:
            self._require_not_replaced(note)
        if signed := [note for note in notes if self.log.signed(note)]:
            return signed
        if any(self.log.cosigned(note) is not None for note in notes):
            raise BadInput("The key that is given as the log's is a witness's. Give the lender's.")
        message = "The evidence is not signed by the log's key, so it may be of another ledger."
        origins = sorted({note.origin[:_QUOTED_LENGTH] for note in notes})
        observed = ", ".join(origins[:_QUOTED_ORIGINS]) or None
        raise IntegrityFailure.of("log-replaced", "log", message, self.log.name, observed)

    def earliest(self, notes: Sequence[Note], size: int) -> tuple[list[Witnessed], list[Finding]]:
        """When each witness first saw the first `size` leaves, and a finding if it never did."""
        covering = [note for note in notes if note.head.size >= size]
        witnessed, lacking = [], []
        for key in self.witnesses:
            if cosignatures := _cosignatures(key, covering):
                witnessed.append(cosignatures[0])
            else:
                message = (
                    "This witness has not cosigned a checkpoint that covers the evidence. The "
                    "lender's `scoretrail checkpoint` asks it to, and says why if it refuses."
                )
                lacking.append(Finding.of("not-witnessed", key.name, message))
        return witnessed, lacking

    def latest(self, notes: Sequence[Note]) -> list[Witnessed]:
        """The last cosignature of each witness that has one."""
        by_witness = [_cosignatures(key, notes) for key in self.witnesses]
        return [cosignatures[-1] for cosignatures in by_witness if cosignatures]

    def _require_not_replaced(self, note: Note) -> None:
        """The note is not of a log that was started to take the trusted one's place."""
        restart = Restart.named_by(note.origin)
        if restart and restart == Restart.after(self.log, restart.size):
            message = (
                f"The lender gave this log up after a witness had cosigned {restart.size:,} "
                "entries, not all of which it still has. It goes on under another key."
            )
            observed = note.origin[:_QUOTED_LENGTH]
            raise IntegrityFailure.of("log-replaced", "log", message, self.log.name, observed)


def _cosignatures(witness: PublicKey, notes: Sequence[Note]) -> list[Witnessed]:
    """Oldest first."""
    found = []
    for note in notes:
        seconds = witness.cosigned(note)
        if seconds is not None:
            time = moment_at(seconds)
            found.append(Witnessed(witness=witness.name, time=time, entries=note.head.size))
    return sorted(found, key=lambda each: (each.time, each.entries))


def require_whole(kept: Iterable[object], keys: TrustedKeys | None) -> None:
    """Refuse a note that the verifier kept unless the log's key shows that it is undamaged.

    A damaged one would otherwise be reported as a fork, and the lender blamed for it.
    """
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


def limits(
    keys: TrustedKeys | None, origin: str, witnessed: Sequence[Witnessed], *, has_checkpoint: bool
) -> Iterator[str]:
    """What the verifier's keys leave open.

    `origin` is the name that the lender gives its log. `has_checkpoint` says whether the verifier
    also has a checkpoint of their own that covers the evidence.
    """
    if restart := Restart.named_by(keys.log.name if keys else origin):
        yield (
            f"This log replaces scoretrail/{restart.log}, of which a witness had cosigned "
            f"{restart.size:,} entries, and does not extend those. A restore from a backup does "
            "that, and so does a rewrite. Ask the lender what was lost."
        )
    if witnessed:
        first = min(witnessed, key=lambda each: each.time)
        yield (
            f"A witness had seen the log up to entry {first.entries:,} by "
            f"{spelled(first.time.timestamp())}, so nothing up to there was written or changed "
            "later. Any earlier date in it is the lender's own word."
        )
    elif keys and not has_checkpoint:
        yield (
            "Only the lender's own key vouches for this history, so it could have been rewritten. "
            "Give a witness's key, or a checkpoint of your own that covers it."
        )


def stale(last: Sequence[Witnessed]) -> Iterator[Finding]:
    """A finding for each witness whose last cosignature is too old."""
    for each in last:
        if (now() - each.time).total_seconds() > FRESH_SECONDS:
            message = (
                f"This witness last cosigned at {spelled(each.time.timestamp())}, and may have "
                "seen more since. The lender's `scoretrail checkpoint` asks it again."
            )
            yield Finding.of("not-witnessed", each.witness, message)


def unseen_rollback(last: Sequence[Witnessed]) -> Iterator[str]:
    """The limit of cosignatures that the lender itself hands over."""
    if last:
        yield Message(
            "The lender shows cosignatures up to {time}. It could have withheld later ones, and "
            "rolled back what they cover. To rule that out, give the witness's own file from "
            "{saving} as {option.checkpoints}.",
            time=spelled(max(each.time for each in last).timestamp()),
            saving=Command("witness logs", options=(Option("out"),)),
        )
