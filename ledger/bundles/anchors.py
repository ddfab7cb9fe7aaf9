"""Ties a bundle's manifests to the auditor's checkpoint: header to header, receipt to header."""

from typing import NoReturn

from scoretrail.ledger.audit.history import Event, event_of, time_of
from scoretrail.ledger.audit.inspection import require_agreement
from scoretrail.ledger.errors import IntegrityFailure
from scoretrail.ledger.formats import ethereum
from scoretrail.ledger.formats.bundle import Bundle, ProvedManifest
from scoretrail.ledger.formats.checkpoint import Checkpoint
from scoretrail.ledger.formats.encoding import manifest_id
from scoretrail.ledger.formats.kinds import KINDS
from scoretrail.ledger.formats.manifests import NOTHING, Manifest
from scoretrail.ledger.formats.stored import Anchor, Entry, M


def refuse(code: str, subject: object, message: str) -> NoReturn:
    raise IntegrityFailure.of(code, subject, message)


class Anchored:
    """The manifests of a bundle, each proved to be in a block that the checkpoint covers."""

    def __init__(self, bundle: Bundle, trusted: Checkpoint) -> None:
        self.registry = trusted.registry
        self.events: dict[str, Event] = {}
        self._manifests: dict[str, Manifest] = {}
        self._used: set[str] = set()
        self._headers = _linked_headers(bundle, trusted)
        self.blocks = len(self._headers)
        for proved in bundle.manifests:
            self._add(proved)
        order = [(event.anchor.block, id) for id, event in self.events.items()]
        if (
            len(order) != len(bundle.manifests)
            or order != sorted(order)
            or order[0][0] != min(self._headers)
        ):
            refuse(
                "bundle-surplus",
                bundle.subject_id,
                "The bundle has a part twice, out of order or unused.",
            )
        if order[-1][0] > trusted.head.block:
            message = (
                f"The evidence goes up to block {order[-1][0]}, which is newer than the checkpoint."
            )
            refuse("checkpoint-too-old", f"block {trusted.head.block}", message)

    def take(self, id: str, cls: type[M]) -> Entry[M]:
        """A manifest that the subject needs, as it needs all that this one follows from."""
        manifest = self._manifests.get(id)
        if not isinstance(manifest, cls):
            refuse("manifest-missing", id, f"The bundle lacks this {cls.__name__.lower()}.")
        if id not in self._used:
            self._used.add(id)
            for link in manifest.links:
                if self.take(link, Manifest).manifest.portfolio_id not in (
                    manifest.portfolio_id,
                    NOTHING,
                ):
                    refuse("link-broken", id, "It follows from a manifest of another portfolio.")
        return Entry(0, id, manifest, self.events[id].anchor)

    def take_erasure(self, cls: type[Manifest], erased: bytes, code: str) -> None:
        for id, event in self.events.items():
            if event.kind == cls.kind and erased in event.uids:
                self.take(id, cls)
                return
        refuse(code, erased.hex(), "Its content is withheld, but the bundle shows no erasure.")

    def require_all_used(self) -> None:
        for id in self._manifests.keys() - self._used:
            refuse(
                "bundle-surplus",
                id,
                "The bundle holds a manifest that proves nothing about its subject.",
            )

    def _add(self, proved: ProvedManifest) -> None:
        body = proved.body.encode()
        id, cls, header = (
            manifest_id(proved.kind, body),
            KINDS[proved.kind],
            self._headers[proved.block],
        )
        proof = [bytes.fromhex(node) for node in proved.receipt_proof]
        receipt = ethereum.proved_receipt(header.receipts_root, proved.index, proof)
        anchor = Anchor(transaction="", block=header.number, time=time_of(header))
        logs = [
            log
            for log in ethereum.logs_of(receipt)
            if log.address == self.registry.addresses[cls.contract]
        ]
        events = (event_of(cls.contract, log, anchor) for log in logs)
        event = next((event for event in events if event and event.id == id), None)
        if event is None:
            refuse(
                "manifest-altered",
                id,
                f"The registry did not commit this {proved.kind} in block {proved.block}.",
            )
        self.events[id], self._manifests[id] = event, cls.model_validate_json(body)
        require_agreement(self._manifests[id], event)


def _linked_headers(bundle: Bundle, trusted: Checkpoint) -> dict[int, ethereum.Header]:
    own = bundle.checkpoint
    own.require_signed()
    trusted.require_registry(own.registry)
    if any(one != other for one, other in zip(own.successors, trusted.successors, strict=False)):
        refuse(
            "checkpoint-fork", own.signer, "The bundle's signer did not follow the checkpoint's."
        )
    headers, expected = {}, bytes.fromhex(own.head.hash)
    for back, encoded in enumerate(reversed(bundle.headers)):
        header = ethereum.read_header(bytes.fromhex(encoded))
        if (header.hash, header.number) != (expected, own.head.block - back):
            refuse(
                "chain-broken",
                f"block {own.head.block - back}",
                "The bundle's headers do not link up.",
            )
        headers[header.number], expected = header, header.parent
    if trusted.head.block > own.head.block:
        message = (
            "The checkpoint is newer than the bundle. Use an earlier one, or ask for the "
            "bundle again."
        )
        refuse("checkpoint-too-new", f"block {trusted.head.block}", message)
    if (pinned := headers.get(trusted.head.block)) and pinned.hash.hex() != trusted.head.hash:
        raise IntegrityFailure([trusted.fork(pinned.hash)])
    return headers
