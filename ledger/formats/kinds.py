"""Every kind of manifest, and a stored one's way back to its class."""

from typing import NamedTuple

import orjson

from scoretrail.ledger.errors import IntegrityFailure
from scoretrail.ledger.formats import approvals, decisions, exact_json, manifests, membership
from scoretrail.ledger.formats.encoding import manifest_id
from scoretrail.ledger.formats.manifests import Manifest
from scoretrail.ledger.formats.stored import Anchor, Entry

KINDS: dict[str, type[Manifest]] = {
    cls.kind: cls
    for module in (manifests, approvals, decisions, membership)
    for cls in vars(module).values()
    if isinstance(cls, type) and issubclass(cls, Manifest) and "kind" in vars(cls)
}
"""A class in one of these modules that states a `kind` needs no entry anywhere else."""


def kinds_of(cls: type[Manifest] | tuple[type[Manifest], ...]) -> list[str]:
    return [kind for kind, other in KINDS.items() if issubclass(other, cls)]


def parse_manifest(kind: str, body: bytes) -> Manifest:
    """Raises KeyError or ValueError."""
    manifest = exact_json.parse(KINDS[kind], body)
    if isinstance(manifest, approvals.Review):  # Pydantic takes a JSON number for a decimal.
        policy = manifest.model_dump(mode="json")["policy"]
        if policy != orjson.loads(body)["policy"]:
            raise ValueError("the policy is not as it was signed")
    return manifest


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
            manifest = parse_manifest(self.kind, self.body)
            place = {"transaction": self.transaction_hash, "block": self.block, "time": self.time}
            anchor = None if self.block is None else Anchor.model_validate(place)
        except (KeyError, ValueError):
            raise self._altered("cannot be read") from None
        if (self.portfolio_id, self.parent_id) != (manifest.portfolio_id, manifest.parent_id):
            raise self._altered("is filed under another portfolio or parent than its own")
        return Entry(self.number, self.id, manifest, anchor)

    def _altered(self, fault: str, observed: str | None = None) -> IntegrityFailure:
        return IntegrityFailure.of(
            "manifest-altered",
            self.id,
            f"The stored {self.kind} {fault}.",
            observed and str(self.id),
            observed,
        )
