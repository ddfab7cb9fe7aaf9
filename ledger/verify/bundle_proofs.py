"""Ties a bundle's manifests to the auditor's checkpoints: header to header, receipt to header."""

from collections.abc import Sequence
from functools import reduce
from itertools import combinations
from typing import NoReturn

from scoretrail.ledger.errors import Finding, IntegrityFailure
from scoretrail.ledger.formats import ethereum, merkle
from scoretrail.ledger.formats.bundle import Bundle, ProvedManifest
from scoretrail.ledger.formats.checkpoint import Checkpoint
from scoretrail.ledger.formats.encoding import manifest_id
from scoretrail.ledger.formats.kinds import KINDS, parse_manifest
from scoretrail.ledger.formats.manifests import NOTHING, Manifest
from scoretrail.ledger.formats.stored import Anchor, Entry, M
from scoretrail.ledger.verify.history import Event, event_of, time_of
from scoretrail.ledger.verify.inspection import require_agreement
from scoretrail.ledger.verify.timing import BlockTimes


def refuse(code: str, subject: object, message: str) -> NoReturn:
    raise IntegrityFailure.of(code, subject, message)


class Anchored:
    """The manifests of a bundle, each proved to be in a block that the checkpoint covers."""

    def __init__(self, bundle: Bundle, trusted: Sequence[Checkpoint]) -> None:
        self.registry = trusted[0].registry
        self.events: dict[str, Event] = {}
        self.unlinked: list[Finding] = []
        """Why a checkpoint cannot vouch for the bundle, although it does not contradict it."""
        self._manifests: dict[str, Manifest] = {}
        self._used: set[str] = set()
        self._headers = _linked_headers(bundle)
        self.blocks = len(self._headers)
        self.times = reduce(BlockTimes.extended, reversed(self._headers.values()), BlockTimes())
        for one, other in combinations([*trusted, bundle.checkpoint], 2):
            one.require_agreement(other)
        for checkpoint in trusted:
            self._compare(checkpoint)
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
        self.head = max((checkpoint.head for checkpoint in trusted), key=lambda head: head.block)
        if order[-1][0] > self.head.block and not self.unlinked:
            message = (
                f"The evidence goes up to block {order[-1][0]}, which is newer than the checkpoint."
            )
            self._note_unlinked("checkpoint-too-old", self.head.block, message)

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

    def take_erasure(self, cls: type[Manifest], erased: bytes, batch: Manifest, code: str) -> None:
        for id, event in self.events.items():
            own = event.arguments.get("portfolio_id") == batch.portfolio_id
            if event.kind == cls.kind and own and erased in event.uids:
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

    def _compare(self, checkpoint: Checkpoint) -> None:
        block, first = checkpoint.head.block, min(self._headers)
        if block > max(self._headers):
            message = (
                "The checkpoint is newer than the bundle. Use an earlier one, or ask for the "
                "bundle again."
            )
            self._note_unlinked("checkpoint-too-new", block, message)
        elif block < first - 1:
            message = (
                f"The bundle starts at block {first}, after the checkpoint, so the two cannot be "
                "compared. Leave that checkpoint out, and give it to an audit."
            )
            self._note_unlinked("checkpoint-too-old", block, message)
        else:
            hash = self._headers[first].parent if block < first else self._headers[block].hash
            if hash.hex() != checkpoint.head.hash:
                raise IntegrityFailure([checkpoint.fork(hash)])

    def _note_unlinked(self, code: str, block: int, message: str) -> None:
        self.unlinked.append(Finding.of(code, f"block {block}", message))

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
        events = (event_of(self.registry, cls.contract, log, anchor) for log in logs)
        event = next((event for event in events if event and event.id == id), None)
        if event is None:
            refuse(
                "manifest-altered",
                id,
                f"The registry did not commit this {proved.kind} in block {proved.block}.",
            )
        self.events[id], self._manifests[id] = event, parse_manifest(proved.kind, body)
        require_agreement(self._manifests[id], event)


def _linked_headers(bundle: Bundle) -> dict[int, ethereum.Header]:
    """Newest first."""
    own = bundle.checkpoint
    own.require_signed()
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
    return headers


def includes(root: str, size: int, index: int, node: bytes, path: Sequence[str]) -> bool:
    return merkle.includes(bytes.fromhex(root), size, index, node, [*map(bytes.fromhex, path)])
