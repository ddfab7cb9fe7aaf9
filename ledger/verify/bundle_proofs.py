"""Proves that the manifests of a bundle or a receipt were committed.

A manifest's event is in a transaction's receipt, which hashes up to a block's header. That header's
hash is in a leaf of the lender's log. Whether the log can be believed is left to `trust`.
"""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NoReturn

from pydantic import JsonValue

from scoretrail.ledger.errors import IntegrityFailure
from scoretrail.ledger.formats import artefacts, ethereum, merkle
from scoretrail.ledger.formats.approvals import retires
from scoretrail.ledger.formats.bundle import Anchoring, Bundle, Cosigned, ProvedEvent
from scoretrail.ledger.formats.checkpoint import log_fork
from scoretrail.ledger.formats.encoding import manifest_id
from scoretrail.ledger.formats.kinds import parse_manifest
from scoretrail.ledger.formats.legacy.headers import headers_of_old_bundle
from scoretrail.ledger.formats.manifests import Erasure, GeneralManifest, Manifest
from scoretrail.ledger.formats.moments import moment_at
from scoretrail.ledger.formats.notes import Note, TreeHead
from scoretrail.ledger.formats.row_batches import RowBatch, RowErasure
from scoretrail.ledger.formats.stored import Anchor, Entry, M
from scoretrail.ledger.formats.transparency import ProvedLeaf, leaf_prefix, unhexed
from scoretrail.ledger.verify.history import Event, event_of, registry_logs
from scoretrail.ledger.verify.inspection import fault_in_link, require_agreement
from scoretrail.ledger.verify.timing import BlockTimes
from scoretrail.ledger.verify.trust import Trust, Vouched, vouch


def refuse(code: str, subject: object, message: str) -> NoReturn:
    raise IntegrityFailure.of(code, subject, message)


Facts = dict[str, JsonValue]
"""What a bundle or a receipt is proved to show."""
Proofs = Sequence[tuple[str, str, ProvedEvent]]
"""For each manifest: its ID, its kind, and the proof of its event."""


class ProvedBlocks:
    """The blocks of a bundle or a receipt, and the events that are proved to be in them."""

    def __init__(self, evidence: Anchoring, proofs: Proofs) -> None:
        checkpoint = evidence.checkpoint
        checkpoint.require_signed()
        self.registry = checkpoint.registry
        self.leaves: list[ProvedLeaf] = []
        if checkpoint.log_head is None or evidence.setbacks is None:
            first_block = min(proved.block for _, _, proved in proofs)
            self.headers = headers_of_old_bundle(evidence.headers, first_block, checkpoint.head)
            self.times = reduce(BlockTimes.extended, self.headers.values(), BlockTimes())
        else:
            read = [ethereum.read_header(header) for header in unhexed(evidence.headers)]
            self.headers = {header.number: header for header in read}
            self.times = BlockTimes(read[0].time, read[-1].time, evidence.setbacks)
            self._prove_leaves(proofs, checkpoint.log_head)
            _require_extended(evidence.cosigned or (), checkpoint.log_head)
            self._require_only_their_blocks([header.number for header in read])
        self.events = {id: self._event(id, kind, proved) for id, kind, proved in proofs}

    def _prove_leaves(self, proofs: Proofs, head: TreeHead) -> None:
        prefix = leaf_prefix(self.registry)
        for id, kind, proved in proofs:
            leaf = ProvedLeaf(
                manifest_id=id,
                block=proved.block,
                block_hash=self.headers[proved.block].hash.hex(),
                **dict(proved.leaf or ()),
            )
            if not leaf.is_in(head, prefix, self.times.setbacks):
                refuse("manifest-altered", id, f"The lender's log does not hold this {kind}.")
            self.leaves.append(leaf)

    def _require_only_their_blocks(self, given: list[int]) -> None:
        """No leaf would vouch for another header, or for a later setback of the clock."""
        needed = sorted({leaf.block for leaf in self.leaves})
        if given != needed or any(each.block > given[-1] for each in self.times.setbacks):
            refuse("bundle-surplus", "headers", "A block is given twice, out of order or unused.")

    def _event(self, id: str, kind: str, proved: ProvedEvent) -> Event:
        header = self.headers[proved.block]
        proof = unhexed(proved.receipt_proof)
        receipt = ethereum.proved_receipt(header.receipts_root, proved.index, proof)
        anchor = Anchor(transaction="", block=header.number, time=moment_at(header.time))
        for contract, log in registry_logs(self.registry, ethereum.logs_of(receipt)):
            event = event_of(self.registry, contract, log, anchor)
            if event and (event.id, event.kind) == (id, kind):
                return event
        message = f"The registry did not commit this {kind} in block {proved.block}."
        refuse("manifest-altered", id, message)

    def vouching(self, evidence: Anchoring, trust: Trust) -> Vouched:
        last_block = max(event.anchor.block for event in self.events.values())
        return vouch(trust, evidence, self.headers, self.leaves, last_block)


def _require_extended(cosigned: Iterable[Cosigned], head: TreeHead) -> None:
    """Each note that a witness cosigned must be of an earlier state of the same log."""
    for each in cosigned:
        earlier = Note.parse(each.note).head
        if not merkle.extends(
            earlier.size, earlier.root, head.size, head.root, unhexed(each.proof)
        ):
            raise IntegrityFailure([log_fork(earlier)])


class Anchored(ProvedBlocks):
    """The manifests of a bundle. It notes which are used, since a bundle may hold no others."""

    def __init__(self, bundle: Bundle) -> None:
        given = [(manifest_id(each.kind, each.body.encode()), each) for each in bundle.manifests]
        bare = bundle.period.events if bundle.period else ()
        proofs: Proofs = [(id, each.kind, each) for id, each in given]
        super().__init__(bundle, [*proofs, *((each.id, each.kind, each) for each in bare)])
        order = [(each.block, id) for id, each in given]
        if len(self.events) != len(order) + len(bare) or order != sorted(order):
            refuse("bundle-surplus", bundle.subject_id, "A manifest is twice or out of order.")
        self._manifests = {id: parse_manifest(each.kind, each.body.encode()) for id, each in given}
        self._used: set[str] = set()
        for id, manifest in self._manifests.items():
            require_agreement(manifest, self.events[id])

    def vouching(self, evidence: Anchoring, trust: Trust) -> Vouched:
        """An entry that only shows what followed a period may be newer than the checkpoint."""
        size = trust.kept_size
        if not size or self.events.keys() == self._manifests.keys():
            return super().vouching(evidence, trust)
        leaves = [x for x in self.leaves if x.position < size or x.manifest_id in self._manifests]
        return vouch(trust, evidence, self.headers, leaves, max(leaf.block for leaf in leaves))

    def require(self, id: str, cls: type[M]) -> Entry[M]:
        """A manifest that the subject needs. All that it follows from must be there too."""
        manifest = self._manifests.get(id)
        if not isinstance(manifest, cls):
            refuse("manifest-missing", id, f"The bundle lacks this {cls.__name__.lower()}.")
        entry = Entry(0, id, manifest, self.events[id].anchor)
        if id not in self._used:
            self._used.add(id)
            self._check_links(entry)
        return entry

    def _check_links(self, entry: Entry[Manifest]) -> None:
        manifest = entry.manifest
        for link in manifest.links:
            if fault := fault_in_link(entry, self.require(link, Manifest)):
                refuse("link-broken", entry.id, fault)
        if isinstance(manifest, GeneralManifest) and (fault := manifest.fault(self._lookup)):
            refuse("link-broken", entry.id, fault)

    def _lookup(self, id: str, cls: type[M]) -> M:
        return self.require(id, cls).manifest

    def take_erasure(self, cls: type[Manifest], erased: bytes, batch: Manifest) -> None:
        """Require an erasure that lists this record or decision, in the portfolio of its batch."""
        for id, event in self.events.items():
            is_own = event.arguments.get("portfolio_id") == batch.portfolio_id
            if event.kind == cls.kind and is_own and erased in event.uids:
                self.require(id, cls)
                return
        message = "Its content is withheld, but the bundle shows no erasure."
        refuse(
            "record-destroyed" if cls is Erasure else "decision-destroyed", erased.hex(), message
        )

    def take_row_erasure(self, uid: str, batch: RowBatch) -> None:
        for id, manifest in self._manifests.items():
            if isinstance(manifest, RowErasure) and manifest.empties(batch, uid):
                self.require(id, RowErasure)
                return
        refuse("rows-destroyed", uid, "Its rows are withheld, but the bundle shows no erasure.")

    def take_retirement(self, model_id: str, after: str, before: str) -> bool:
        """Whether an entry between these two takes the model out of service."""
        first, last = self.events[after].anchor.block, self.events[before].anchor.block
        for id, manifest in self._manifests.items():
            if retires(manifest, model_id) and first <= self.events[id].anchor.block <= last:
                self.require(id, Manifest)
                return True
        return False

    def require_all_used(self) -> None:
        if unused := self._manifests.keys() - self._used:
            message = "The bundle holds a manifest that proves nothing about its subject."
            refuse("bundle-surplus", min(unused), message)


def proved_files(owner: Entry[Manifest], bundle: Bundle) -> dict[str, bytes]:
    """The bundle must have each file that the manifest names, with that hash, and no other."""
    if bundle.artefacts.keys() != set(artefacts.fields_of(owner.manifest)):
        message = f"The bundle does not hold exactly the {owner.manifest.kind}'s files."
        refuse("artefact-missing", owner.id, message)
    given = {field: bytes.fromhex(data) for field, data in bundle.artefacts.items()}
    files = {}
    for field in given:
        read = (field, owner.manifest.lasting_fields.get(field))
        own = {artefacts.file_name(owner.manifest, f): given[f] for f in given if f in read}
        files[field] = artefacts.checked(owner, field, own.get)
    return files


def proved_entry(anchored: Anchored, bundle: Bundle) -> Facts:
    """Check the general entry that is a bundle's subject, and return its fields."""
    entry = anchored.require(bundle.subject_id, GeneralManifest)
    manifest = entry.manifest
    proved_files(entry, bundle)
    fields = manifest.model_dump(mode="json", exclude=set(manifest.hidden_fields))
    return {**fields, "kind": manifest.kind, "time": str(anchored.events[entry.id].anchor.time)}


def includes(root: str, size: int, index: int, node: bytes, path: Sequence[str]) -> bool:
    """`merkle.includes`, for the hexadecimal hashes of a bundle."""
    return merkle.includes(bytes.fromhex(root), size, index, node, unhexed(path))
