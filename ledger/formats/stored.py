"""Rows as a store hands them over. Nothing in them, not even their types, is yet trusted."""

import datetime
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from scoretrail.ledger.errors import Finding, IntegrityFailure
from scoretrail.ledger.formats.encoding import manifest_id
from scoretrail.ledger.formats.frozen import Frozen
from scoretrail.ledger.formats.manifests import KINDS, Manifest

M = TypeVar("M", bound=Manifest, covariant=True)


class Anchor(Frozen):
    """Where a manifest stands on the chain."""

    transaction: str
    block: int
    time: datetime.datetime


@dataclass(frozen=True)
class Entry(Generic[M]):
    """A manifest whose bytes hash to its ID. Only an audit shows that the chain holds it."""

    number: int
    id: str
    manifest: M
    anchor: Anchor | None
    """None while it waits in the outbox."""


class StoredRecord(NamedTuple):
    position: int
    uid: str
    version: int
    commitment: bytes
    salt: bytes | None
    content: bytes | None
    erasure: int | None


class StoredManifest(NamedTuple):
    number: int
    id: str
    kind: str
    portfolio_id: str
    parent_id: str | None
    body: bytes
    transaction_hash: str | None
    block: int | None
    time: int | None

    def parse(self) -> Entry[Manifest]:
        if (observed := manifest_id(self.kind, self.body)) != self.id:
            raise self._altered("is not the one that was committed", observed)
        try:
            manifest = KINDS[self.kind].model_validate_json(self.body)
            place = {"transaction": self.transaction_hash, "block": self.block, "time": self.time}
            anchor = None if self.block is None else Anchor.model_validate(place)
        except (KeyError, ValueError):
            raise self._altered("cannot be read") from None
        if (self.portfolio_id, self.parent_id) != (manifest.portfolio_id, manifest.parent_id):
            raise self._altered("is filed under another portfolio or parent than its own")
        return Entry(self.number, self.id, manifest, anchor)

    def _altered(self, fault: str, observed: str | None = None) -> IntegrityFailure:
        finding = Finding(
            code="manifest-altered",
            subject=str(self.id),
            message=f"The stored {self.kind} {fault}.",
            expected=observed and str(self.id),
            observed=observed,
        )
        return IntegrityFailure([finding])
