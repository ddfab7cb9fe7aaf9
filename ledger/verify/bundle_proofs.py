"""Ties a bundle's manifests to what its verifier trusts: receipt to header, and header to log."""

from collections.abc import Sequence
from functools import reduce
from typing import NoReturn

from pydantic import JsonValue

from scoretrail.ledger.errors import IntegrityFailure
from scoretrail.ledger.formats import artefacts, ethereum, merkle
from scoretrail.ledger.formats.bundle import Anchoring, Bundle, ProvedEvent
from scoretrail.ledger.formats.checkpoint import log_fork
from scoretrail.ledger.formats.encoding import manifest_id
from scoretrail.ledger.formats.kinds import parse_manifest
from scoretrail.ledger.formats.legacy.headers import headers_of_old_bundle
from scoretrail.ledger.formats.manifests import NOTHING, GeneralManifest, Manifest
from scoretrail.ledger.formats.notes import Note, TreeHead
from scoretrail.ledger.formats.stored import Anchor, Entry, M
from scoretrail.ledger.formats.transparency import ProvedLeaf, leaf_prefix, unhexed
from scoretrail.ledger.verify.history import Event, event_of, registry_logs, time_of
from scoretrail.ledger.verify.inspection import require_agreement
from scoretrail.ledger.verify.timing import BlockTimes
from scoretrail.ledger.verify.trust import Trust, Vouched, vouch


def refuse(code: str, subject: object, message: str) -> NoReturn:
    raise IntegrityFailure.of(code, subject, message)


class ProvedBlocks:
    """The blocks of a bundle or a receipt, and the events that are proved to be in them."""

    def __init__(self, evidence: Anchoring, proofs: Sequence[tuple[str, str, ProvedEvent]]) -> None:
        """Each proof comes after the ID and the kind of the manifest that its event commits."""
        own = evidence.checkpoint
        own.require_signed()
        self.registry, self.leaves = own.registry, list[ProvedLeaf]()
        if (head := own.log_head) is None or evidence.setbacks is None:
            first_block = min(proved.block for _, _, proved in proofs)
            self.headers = headers_of_old_bundle(evidence.headers, first_block, own.head)
            self.times = reduce(BlockTimes.extended, self.headers.values(), BlockTimes())
        else:
            read = [ethereum.read_header(header) for header in unhexed(evidence.headers)]
            self.headers = {header.number: header for header in read}
            self._place(evidence, head, proofs)
            self.times = BlockTimes(read[0].time, read[-1].time, evidence.setbacks)
            is_spare = [each.number for each in read] != sorted({x.block for x in self.leaves})
            is_spare |= any(each.block > read[-1].number for each in evidence.setbacks)
            if is_spare:
                message = "A block is given twice, out of order or unused."
                refuse("bundle-surplus", "headers", message)
        self.events = {id: self._event(id, kind, proved) for id, kind, proved in proofs}

    def _place(
        self, evidence: Anchoring, head: TreeHead, proofs: Sequence[tuple[str, str, ProvedEvent]]
    ) -> None:
        prefix = leaf_prefix(self.registry)
        for id, kind, proved in proofs:
            about = {"manifest_id": id, "block_hash": self.headers[proved.block].hash.hex()}
            leaf = ProvedLeaf(block=proved.block, **about, **dict(proved.leaf or ()))
            if not leaf.is_in(head, prefix, evidence.setbacks or ()):
                refuse("manifest-altered", id, f"The lender's log does not hold this {kind}.")
            self.leaves.append(leaf)
        for each in evidence.cosigned or ():
            if not merkle.extends(
                *(kept := Note.parse(each.note).head), *head, unhexed(each.proof)
            ):
                raise IntegrityFailure([log_fork(kept)])

    def _event(self, id: str, kind: str, proved: ProvedEvent) -> Event:
        header = self.headers[proved.block]
        proof = unhexed(proved.receipt_proof)
        receipt = ethereum.proved_receipt(header.receipts_root, proved.index, proof)
        anchor = Anchor(transaction="", block=header.number, time=time_of(header))
        for contract, log in registry_logs(self.registry, ethereum.logs_of(receipt)):
            event = event_of(self.registry, contract, log, anchor)
            if event and (event.id, event.kind) == (id, kind):
                return event
        message = f"The registry did not commit this {kind} in block {proved.block}."
        refuse("manifest-altered", id, message)

    def vouching(self, evidence: Anchoring, trust: Trust) -> Vouched:
        last_block = max(event.anchor.block for event in self.events.values())
        return vouch(trust, evidence, self.headers, self.leaves, last_block)


class Anchored(ProvedBlocks):
    """The manifests of a bundle."""

    def __init__(self, bundle: Bundle) -> None:
        ids = [manifest_id(each.kind, each.body.encode()) for each in bundle.manifests]
        pairs = list(zip(ids, bundle.manifests, strict=True))
        super().__init__(bundle, [(id, each.kind, each) for id, each in pairs])
        order = [(each.block, id) for id, each in pairs]
        if len(self.events) != len(order) or order != sorted(order):
            refuse("bundle-surplus", bundle.subject_id, "A manifest is twice or out of order.")
        self._manifests = {id: parse_manifest(each.kind, each.body.encode()) for id, each in pairs}
        self._used: set[str] = set()
        for id, manifest in self._manifests.items():
            require_agreement(manifest, self.events[id])

    def require(self, id: str, cls: type[M]) -> Entry[M]:
        """A manifest that the subject needs, as it needs all that this one follows from."""
        manifest = self._manifests.get(id)
        if not isinstance(manifest, cls):
            refuse("manifest-missing", id, f"The bundle lacks this {cls.__name__.lower()}.")
        if id not in self._used:
            self._used.add(id)
            for link in manifest.links:
                if self.require(link, Manifest).manifest.portfolio_id not in (
                    manifest.portfolio_id,
                    NOTHING,
                ):
                    refuse("link-broken", id, "It follows from a manifest of another portfolio.")
        return Entry(0, id, manifest, self.events[id].anchor)

    def lookup(self, id: str, cls: type[M]) -> M:
        return self.require(id, cls).manifest

    def take_erasure(self, cls: type[Manifest], erased: bytes, batch: Manifest, code: str) -> None:
        for id, event in self.events.items():
            own = event.arguments.get("portfolio_id") == batch.portfolio_id
            if event.kind == cls.kind and own and erased in event.uids:
                self.require(id, cls)
                return
        refuse(code, erased.hex(), "Its content is withheld, but the bundle shows no erasure.")

    def require_all_used(self) -> None:
        for id in self._manifests.keys() - self._used:
            refuse(
                "bundle-surplus",
                id,
                "The bundle holds a manifest that proves nothing about its subject.",
            )


def proved_entry(anchored: Anchored, bundle: Bundle) -> dict[str, JsonValue]:
    """Check the general entry that is a bundle's subject, and return its fields."""
    entry = anchored.require(bundle.subject_id, GeneralManifest)
    manifest = entry.manifest
    if fault := manifest.fault(anchored.lookup):
        refuse("link-broken", entry.id, fault)
    if bundle.artefacts.keys() != set(artefacts.fields_of(manifest)):
        refuse("artefact-missing", entry.id, "The bundle does not hold exactly the entry's files.")
    for field, data in bundle.artefacts.items():
        files = {artefacts.file_name(manifest, field): bytes.fromhex(data)}
        artefacts.checked(entry, field, files.get)
    fields = manifest.model_dump(mode="json", exclude=set(manifest.hidden_fields))
    return {**fields, "kind": manifest.kind, "time": str(anchored.events[entry.id].anchor.time)}


def includes(root: str, size: int, index: int, node: bytes, path: Sequence[str]) -> bool:
    return merkle.includes(bytes.fromhex(root), size, index, node, [*map(bytes.fromhex, path)])
