"""The outbox: a manifest and the call that commits it are stored in one database transaction."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from sqlalchemy import Connection, delete, func, insert, select, update

from scoretrail.contracts.artefact import Name
from scoretrail.ledger.formats.encoding import manifest_id
from scoretrail.ledger.formats.manifests import Manifest
from scoretrail.ledger.formats.stored import Entry
from scoretrail.ledger.store.tables import decisions, manifests, outbox, records

M = TypeVar("M", bound=Manifest)
_OPEN = outbox.c.refusal.is_(None)


@dataclass(frozen=True)
class Call:
    number: int
    contract: Name
    data: bytes
    signed: bytes | None


def id_of(manifest: Manifest) -> str:
    return manifest_id(manifest.kind, manifest.body())


def enqueue(
    db: Connection, manifest: M, uids: Sequence[str] = (), versions: Sequence[int] = ()
) -> Entry[M]:
    # The Ethereum libraries are slow to import, and commands that only list need none of them.
    from scoretrail.ledger.formats.abi import encode_call

    id = id_of(manifest)
    row = insert(manifests).values(
        id=id,
        kind=manifest.kind,
        portfolio_id=manifest.portfolio_id,
        parent_id=manifest.parent_id,
        body=manifest.body().decode(),
    )
    number = db.execute(row.returning(manifests.c.number)).scalar_one()
    more = {"id": id, "uids": uids, "versions": versions}
    data = encode_call(
        manifest.contract,
        manifest.function,
        lambda name: more[name] if name in more else getattr(manifest, name),
    )
    db.execute(delete(outbox).where(outbox.c.manifest_id == id))  # An earlier refusal of it.
    db.execute(
        insert(outbox).values(number=number, manifest_id=id, contract=manifest.contract, data=data)
    )
    return Entry(number, id, manifest, None)


def newest(db: Connection) -> int:
    return db.scalar(select(func.max(outbox.c.number))) or 0


def waiting(db: Connection, last: int) -> int:
    """How many calls, up to number `last`, are still to be sent."""
    return db.scalar(select(func.count()).where(_OPEN, outbox.c.number <= last)) or 0


def pending_ids(db: Connection) -> set[str]:
    return set(db.scalars(select(outbox.c.manifest_id).where(_OPEN)))


def refusals(db: Connection) -> dict[str, str]:
    refused = db.execute(select(outbox.c.manifest_id, outbox.c.refusal).where(~_OPEN))
    return {row.manifest_id: row.refusal for row in refused}


def oldest(db: Connection) -> Call | None:
    row = db.execute(select(outbox).where(_OPEN).order_by(outbox.c.number).limit(1)).first()
    return None if row is None else Call(row.number, row.contract, row.data, row.signed)


def keep_signed(db: Connection, call: Call, signed: bytes) -> None:
    db.execute(update(outbox).where(outbox.c.number == call.number).values(signed=signed))


def confirm(db: Connection, call: Call, transaction: str, block: int, time: int) -> None:
    anchor = {"transaction_hash": transaction, "block": block, "time": time}
    db.execute(update(manifests).where(manifests.c.number == call.number).values(anchor))
    db.execute(delete(outbox).where(outbox.c.number == call.number))


def withdraw(db: Connection, call: Call, refusal: str) -> None:
    """Take back what a contract refused. It was never acknowledged."""
    db.execute(delete(records).where(records.c.batch == call.number))
    db.execute(update(decisions).where(decisions.c.batch == call.number).values(batch=None))
    db.execute(delete(manifests).where(manifests.c.number == call.number))
    closed = {"refusal": refusal, "data": b"", "signed": None}
    db.execute(update(outbox).where(outbox.c.number == call.number).values(closed))
