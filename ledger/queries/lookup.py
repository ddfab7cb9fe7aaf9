"""A record as its provider or an auditor asks for it: every version, each with its proof."""

from collections.abc import Sequence
from typing import Literal

from sqlalchemy import Connection

from scoretrail.ledger.errors import IntegrityFailure, NotFound
from scoretrail.ledger.evidence import erased_by
from scoretrail.ledger.formats import merkle
from scoretrail.ledger.formats.manifests import Amendment, Batch, Erasure
from scoretrail.ledger.formats.stored import Anchor
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import portfolios
from scoretrail.ledger.records.batching import leaf_hash, root_of, values_of
from scoretrail.ledger.store import entries, failures, versions
from scoretrail.ledger.store.subjects import resolve_uid
from scoretrail.ledger.tapes.rows import key_values


class Proof(Frozen):
    """The arguments of the record registry's `includes`, and the root that they lead to."""

    batch_id: str
    index: int
    size: int
    root: str
    path: tuple[str, ...]


class VersionView(Frozen):
    version: int
    content: dict[str, str] | None
    salt: str | None
    commitment: str
    by: str
    reason: str | None
    proof: Proof
    anchor: Anchor | None


class ErasureView(Frozen):
    erasure_id: str
    by: str
    reason: str
    anchor: Anchor | None


class RecordView(Frozen):
    uid: str
    portfolio: str
    state: Literal["registered", "amended", "erased"]
    versions: tuple[VersionView, ...]
    erasure: ErasureView | None


def locate(home: Home, name: str, key: Sequence[str]) -> str:
    """The UID of the record with this key, in the portfolio with this name."""
    portfolio = portfolios.named(home, name)
    uid = home.pseudonyms.keyed_record(portfolio.id, key_values(portfolio.schema, key))
    with home.database.reading() as db:
        if versions.of_uids(db, [uid]):
            return uid
    raise NotFound(f"{portfolio.name!r} has no record with the key {', '.join(key)[:200]!r}.")


def show(home: Home, typed: str) -> RecordView:
    with home.database.reading() as db:
        uid = resolve_uid(db, typed)
        history = versions.of_uids(db, [uid])[uid]
        portfolio_id = entries.linked(db, Batch, history[0].batch).manifest.portfolio_id
        erasure, erased = None, set[str]()
        if (number := history[-1].record.erasure) is not None:
            entry = entries.linked(db, Erasure, number)
            by, reason = entry.manifest.by, entry.manifest.reason
            erasure = ErasureView(erasure_id=entry.id, by=by, reason=reason, anchor=entry.anchor)
            listed = erased_by(home, db, entry)
            erased = {uid} if listed is None else listed
        is_emptied = erasure or any(placed.record.content is None for placed in history)
        if is_emptied and uid not in erased:
            message = "The record is emptied or marked erased, but not erased on chain."
            raise IntegrityFailure.of("record-destroyed", uid, message)
        if found := [each.finding for each in failures.standing(db) if each.finding.subject == uid]:
            raise IntegrityFailure(found)
        return RecordView(
            uid=uid,
            portfolio=portfolios.get(db, portfolio_id).name,
            state="erased" if erasure else "amended" if len(history) > 1 else "registered",
            versions=tuple(_version(db, placed) for placed in history),
            erasure=erasure,
        )


def _version(db: Connection, placed: versions.Placed) -> VersionView:
    record, batch = placed.record, entries.linked(db, Batch, placed.batch)
    manifest = batch.manifest
    rows = versions.in_batch(db, placed.batch)
    content = values_of(record) if record.content else None
    if root_of(rows) != manifest.root:
        message = "The record's batch was changed. `scoretrail audit` says how."
        raise IntegrityFailure.of("batch-altered", batch.id, message)
    path = merkle.inclusion_path(list(map(leaf_hash, rows)), record.position)
    return VersionView(
        version=record.version,
        content=content,
        salt=record.salt.hex() if record.salt else None,
        commitment=record.commitment.hex(),
        by=manifest.sender(record.position),
        reason=manifest.reason if isinstance(manifest, Amendment) else None,
        proof=Proof(
            batch_id=batch.id,
            index=record.position,
            size=manifest.size,
            root=manifest.root,
            path=tuple(node.hex() for node in path),
        ),
        anchor=batch.anchor,
    )
