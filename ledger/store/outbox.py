"""The outbox: a manifest and the call that commits it are stored in one database transaction."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, fields
from hashlib import sha256
from typing import Any, TypeVar

from sqlalchemy import Connection, Row, delete, func, insert, select, update

from scoretrail.contracts.builds import ContractName
from scoretrail.ledger.errors import IntegrityFailure
from scoretrail.ledger.formats.abi import encode_call
from scoretrail.ledger.formats.encoding import manifest_id
from scoretrail.ledger.formats.manifests import Manifest
from scoretrail.ledger.formats.stored import Entry
from scoretrail.ledger.store import entries, tallies
from scoretrail.ledger.store.database import row_mac, writer_of
from scoretrail.ledger.store.tables import accounts, decisions, manifests, outbox, records

M = TypeVar("M", bound=Manifest)

_OPEN = outbox.c.refusal.is_(None)


@dataclass(frozen=True)
class Call:
    number: int
    manifest_id: str
    kind: str
    contract: ContractName
    data: bytes
    nonce: int
    signed: bytes | None
    signed_at: float
    fee: int
    tip: int
    attempts: tuple[bytes, ...]
    is_ours: bool
    acknowledged: bool
    """Whether it had passed for final before a reorganisation."""


def id_of(manifest: Manifest) -> str:
    return manifest_id(manifest.kind, manifest.body())


def next_number(db: Connection) -> int:
    """A refused call keeps its number, although its manifest is gone."""
    return max(newest(db), db.scalar(select(func.max(manifests.c.number))) or 0) + 1


def enqueue(
    db: Connection, manifest: M, uids: Sequence[str] = (), versions: Sequence[int] = ()
) -> Entry[M]:
    id, number = id_of(manifest), next_number(db)
    row = insert(manifests).values(
        number=number,
        id=id,
        kind=manifest.kind,
        portfolio_id=manifest.portfolio_id,
        parent_id=manifest.parent_id,
        body=manifest.body().decode(),
    )
    db.execute(row)
    tallies.count(db, manifest)
    registry = writer_of(db).registry
    more = {
        "id": id,
        "uids": uids,
        "versions": versions,
        "records": registry.addresses["RecordRegistry"],
    }
    data = encode_call(
        registry.build(manifest.contract),
        manifest.function,
        lambda name: more[name] if name in more else getattr(manifest, name),
    )
    db.execute(delete(outbox).where(outbox.c.manifest_id == id))  # An earlier refusal of it.
    call = {"number": number, "manifest_id": id, "contract": manifest.contract, "data": data}
    db.execute(insert(outbox).values(**call, voucher=_mac(db, id, manifest.contract, data)))
    return Entry(number, id, manifest, None)


@contextmanager
def added(db: Connection) -> Iterator[set[str]]:
    """Once the block has ended, the IDs of the manifests that it queued."""
    earlier, own = pending_ids(db), set[str]()
    yield own
    own |= pending_ids(db) - earlier


def holds(db: Connection, manifest_id: str) -> bool:
    """Whether this installation has queued the manifest."""
    rows = db.execute(select(outbox).where(_OPEN, outbox.c.manifest_id == manifest_id))
    return any(_is_ours(db, row) for row in rows)


def newest(db: Connection) -> int:
    return db.scalar(select(func.max(outbox.c.number))) or 0


def waiting(db: Connection, last: int) -> int:
    """How many calls, up to number `last`, are still to be sent."""
    return db.scalar(select(func.count()).where(_OPEN, outbox.c.number <= last)) or 0


def pending(db: Connection) -> dict[int, str]:
    """The manifests' IDs, by their numbers."""
    rows = db.execute(select(outbox.c.number, outbox.c.manifest_id).where(_OPEN))
    return {row.number: row.manifest_id for row in rows}


def pending_ids(db: Connection) -> set[str]:
    return set(pending(db).values())


def refusals(db: Connection) -> dict[str, str]:
    refused = db.execute(select(outbox.c.manifest_id, outbox.c.refusal).where(~_OPEN))
    return {row.manifest_id: row.refusal for row in refused}


def in_flight(db: Connection) -> int:
    return db.scalar(select(func.count()).where(_OPEN, outbox.c.signed.is_not(None))) or 0


def oldest(db: Connection, limit: int) -> list[Call]:
    """The next calls to send. Those that hold a nonce come first, since nothing can pass them."""
    query = select(outbox, manifests.c.kind, manifests.c.transaction_hash)
    query = query.outerjoin(manifests, manifests.c.number == outbox.c.number).where(_OPEN)
    query = query.order_by(outbox.c.signed.is_(None), outbox.c.number).limit(limit)
    return [_call(db, row) for row in db.execute(query)]


def _call(db: Connection, row: Row[*tuple[Any, ...]]) -> Call:
    hashes = row.attempts or b""
    derived: dict[str, Any] = {
        "attempts": tuple(hashes[start : start + 32] for start in range(0, len(hashes), 32)),
        "is_ours": _is_ours(db, row),
        "acknowledged": row.transaction_hash is not None,
    }
    values = row._asdict() | derived
    return Call(**{field.name: values[field.name] for field in fields(Call)})


def next_nonce(db: Connection, address: str) -> int | None:
    nonce: int | None = db.scalar(select(accounts.c.nonce).where(accounts.c.address == address))
    return nonce


def keep_signed(db: Connection, call: Call, address: str) -> None:
    values = {name: getattr(call, name) for name in ("nonce", "signed", "signed_at", "fee", "tip")}
    db.execute(
        update(outbox)
        .where(outbox.c.number == call.number)
        .values(**values, attempts=b"".join(call.attempts))
    )
    following = max(call.nonce + 1, next_nonce(db, address) or 0)
    db.execute(delete(accounts).where(accounts.c.address == address))
    db.execute(insert(accounts).values(address=address, nonce=following))


def confirm(db: Connection, call: Call, transaction: str, block: int, time: int) -> None:
    anchor = {"transaction_hash": transaction, "block": block, "time": time}
    db.execute(update(manifests).where(manifests.c.number == call.number).values(anchor))
    db.execute(delete(outbox).where(outbox.c.number == call.number))


def withdraw(db: Connection, call: Call, refusal: str) -> None:
    """Take back what a contract refused. It was never acknowledged."""
    with suppress(IntegrityFailure):
        tallies.count(db, entries.linked(db, Manifest, call.number).manifest, -1)
    db.execute(delete(records).where(records.c.batch == call.number))
    db.execute(update(decisions).where(decisions.c.batch == call.number).values(batch=None))
    db.execute(delete(manifests).where(manifests.c.number == call.number))
    close(db, call, refusal)


def requeue(db: Connection, call: Call) -> None:
    """Its nonce is spent, so it will be signed with another."""
    unsigned = dict.fromkeys(("nonce", "signed", "signed_at", "fee", "tip", "attempts"))
    db.execute(update(outbox).where(outbox.c.number == call.number).values(unsigned))


def voided(db: Connection, call: Call) -> dict[str, object]:
    """The columns that make a call do nothing but spend its nonce, once it is signed again."""
    nothing = {"manifest_id": "", "data": b"", "signed": b"", "signed_at": 0}
    return nothing | {"voucher": _mac(db, "", call.contract, b"")}


def close(db: Connection, call: Call, refusal: str) -> None:
    closed = {"refusal": refusal, "data": b"", "signed": None}
    db.execute(update(outbox).where(outbox.c.number == call.number).values(closed))


def _mac(db: Connection, manifest_id: str, contract: str, data: bytes) -> str:
    return row_mac(db, f"{manifest_id} {contract} {sha256(data).hexdigest()}")


def _is_ours(db: Connection, row: Row[*tuple[Any, ...]]) -> bool:
    sound = isinstance(row.data, bytes)
    return sound and row.voucher == _mac(db, row.manifest_id, row.contract, row.data)
