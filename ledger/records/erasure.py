"""Erasure: destroy all that the home holds about a loan or an applicant, and say so on chain."""

from collections.abc import Collection

from sqlalchemy import Connection

from scoretrail.ledger.errors import BadInput, NotFound
from scoretrail.ledger.formats.decisions import DecisionErasure, StoredDecision
from scoretrail.ledger.formats.manifests import Batch, Erasure
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import keyless, portfolios
from scoretrail.ledger.records.application_index import ApplicationIndex
from scoretrail.ledger.records.batching import Batcher
from scoretrail.ledger.records.imports import Reason
from scoretrail.ledger.records.portfolios import Portfolio
from scoretrail.ledger.store import decisions, entries, outbox, versions
from scoretrail.ledger.store.database import note_erasure
from scoretrail.ledger.store.decision_batches import batch_decisions
from scoretrail.ledger.store.subjects import get_decision, resolve_uid
from scoretrail.ledger.tapes.rows import key_values

DEFAULT_REASON = "Erased on request."


class ErasureRequest(Frozen):
    keys: tuple[tuple[str, ...], ...] = ()
    """For each loan or applicant, the value of each key column."""
    uids: tuple[str, ...] = ()
    decisions: tuple[str, ...] = ()
    """The IDs of decisions, for applicants who had no key."""
    reason: Reason = DEFAULT_REASON


class Erased(Frozen):
    erased: int
    already_erased: int
    versions: int
    decisions: int
    uids: tuple[str, ...]


def erase(home: Home, name: str, request: ErasureRequest, by: str) -> Erased:
    """Erase these records and the inputs of their decisions: all, or none if one is unknown."""
    size = _checked_size(home, request)
    ApplicationIndex(home, portfolios.named(home, name)).update()  # While decisions go on.
    with home.database.erasing(), home.writing(records=True) as db:
        portfolio = portfolios.get(db, name)
        uids = _uids(home, db, portfolio, request)
        # An applicant with no record yet gets an empty one, or the next tape would bring them.
        empty = set(uids) - versions.of_uids(db, uids).keys()
        with Batcher(home, portfolio, size) as batcher:
            for uid in empty:
                batcher.add(uid, 1, b"{}", by)
            batcher.store(db)
        if not portfolio.schema.names("key"):
            uids += keyless.mark_erased(home, db, portfolio, uids)
        found = versions.of_uids(db, uids)
        live = [uid for uid, history in found.items() if history[-1].record.erasure is None]
        decided = _decisions(db, portfolio, uids, request.decisions)
        fields = {"portfolio_id": portfolio.id, "by": by, "reason": request.reason}
        for ids in (live[start : start + size] for start in range(0, len(live), size)):
            manifest = Erasure.model_validate(fields | {"size": len(ids)})
            versions.destroy(db, ids, outbox.enqueue(db, manifest, ids).number)
        batch_decisions(db)
        for ids in (decided[start : start + size] for start in range(0, len(decided), size)):
            mark = DecisionErasure.model_validate(fields | {"size": len(ids)})
            decisions.destroy(db, ids, outbox.enqueue(db, mark, ids).number)
        note_erasure(db)
    return Erased(
        erased=len(live) - len(empty),
        already_erased=len(found) - len(live),
        versions=sum(len(found[uid]) for uid in live) - len(empty),
        decisions=len(decided),
        uids=tuple(found),
    )


def preview(home: Home, name: str, request: ErasureRequest) -> Erased:
    """What `erase` would destroy. With no key, it also takes other rows of the same loans."""
    _checked_size(home, request)
    with home.database.reading() as db:
        portfolio = portfolios.get(db, name)
        found = versions.of_uids(db, uids := _uids(home, db, portfolio, request))
        decided = _decisions(db, portfolio, uids, request.decisions)
    live = [history for history in found.values() if history[-1].record.erasure is None]
    return Erased(
        erased=len(live),
        already_erased=len(found) - len(live),
        versions=sum(map(len, live)),
        decisions=len(decided),
        uids=tuple(found),
    )


def _checked_size(home: Home, request: ErasureRequest) -> int:
    size = home.relay.batch_size()
    if not 0 < len(request.keys) + len(request.uids) + len(request.decisions) <= size:
        raise BadInput(f"Name 1 to {size:,} records to erase, by --key, --uid or --decision.")
    return size


def _uids(home: Home, db: Connection, portfolio: Portfolio, request: ErasureRequest) -> list[str]:
    uids = []
    for key in request.keys:
        uid = home.pseudonyms.keyed_record(portfolio.id, key_values(portfolio.schema, key))
        if not versions.of_uids(db, [uid]) and not decisions.about(db, [uid]):
            said = ", ".join(key)[:200]
            raise NotFound(f"{portfolio.name!r} has no record or decision with the key {said!r}.")
        uids.append(uid)
    for uid in (resolve_uid(db, typed) for typed in request.uids):
        batch = entries.linked(db, Batch, versions.of_uids(db, [uid])[uid][0].batch)
        _require_within(portfolio, batch.manifest.portfolio_id, uid)
        uids.append(uid)
    return uids


def _decisions(
    db: Connection, portfolio: Portfolio, uids: Collection[str], typed: Collection[str]
) -> list[str]:
    """The decisions to erase, each with its overrides."""
    rows: list[StoredDecision] = [
        *decisions.about(db, uids),
        *(get_decision(db, id) for id in typed),
    ]
    for row in rows:
        _require_within(portfolio, row.portfolio_id, row.id)
    originals = {row.overrides or row.id for row in rows}
    rows = decisions.with_ids(db, originals) + decisions.overriding(db, originals)
    return sorted(row.id for row in rows if row.erasure is None)


def _require_within(portfolio: Portfolio, portfolio_id: str, id: str) -> None:
    if portfolio_id != portfolio.id:
        raise NotFound(f"{id} is not in the portfolio {portfolio.name!r}.")
