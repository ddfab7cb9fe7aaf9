"""Manifests and records as a store holds them."""

import datetime
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from scoretrail.ledger.formats.manifests import Manifest
from scoretrail.ledger.frozen import Frozen

M = TypeVar("M", bound=Manifest, covariant=True)
N = TypeVar("N", bound=Manifest)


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

    def of(self, manifest: N) -> "Entry[N]":
        """The same entry, for a caller that has narrowed its manifest's type."""
        return Entry(self.number, self.id, manifest, self.anchor)


class StoredRecord(NamedTuple):
    """A row as a store hands it over. Nothing in it, not even its types, is yet trusted."""

    position: int
    uid: str
    version: int
    commitment: bytes
    salt: bytes | None
    content: bytes | None
    erasure: int | None
