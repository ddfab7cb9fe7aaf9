"""The way on after an audit has found a table altered."""

from collections.abc import Collection

from scoretrail.ledger.activity import log
from scoretrail.ledger.audit import derived, sealed
from scoretrail.ledger.errors import BadInput, Conflict
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.home import Home
from scoretrail.ledger.store import seals
from scoretrail.ledger.store.tables import seal

MAX_REASON = 2000


class Repaired(Frozen):
    rebuilt: tuple[str, ...]
    accepted: tuple[str, ...]
    altered: tuple[str, ...]
    """The tables that cannot be derived, and still fail an audit."""


def repair(home: Home, by: str, accept: Collection[str] = (), reason: str = "") -> Repaired:
    """Derive altered indexes again, and seal the tables in `accept` as they are now."""
    accept, reason = sorted(set(accept)), reason.strip()
    if bool(accept) != bool(reason) or len(reason) > MAX_REASON:
        raise BadInput.of(
            "Give {option.accept} with a {option.reason} of up to {most:,} characters.",
            most=MAX_REASON,
            field="reason",
        )
    with home.database.reading() as db:
        altered = [finding.subject for finding in sealed.findings(home, db)]
    for name in accept:
        if name not in altered:
            raise Conflict(
                f"{name[:100]!r} is not among the altered tables that need to be accepted: "
                f"{', '.join(altered) or 'there are none'}."
            )
    if rebuilt := derived.rebuild(home):
        log.note(home, by, log.Event("rebuild-index", detail=", ".join(rebuilt)))
    if accept:
        with home.database.writing() as db:
            seals.renew(db, home.mac, seals.NAMES if seal.name in accept else accept)
            for name in accept:
                log.add(db, by, log.Event("accept-table", detail=f"{name}: {reason}"))
    return Repaired(
        rebuilt=tuple(rebuilt),
        accepted=tuple(accept),
        altered=tuple(name for name in altered if name not in accept),
    )
