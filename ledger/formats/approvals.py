"""The manifests that put a model into service and take it out, and their `ApprovalState`."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from hashlib import sha256
from typing import Any, ClassVar

from eth_hash.auto import keccak
from pydantic import Field

from scoretrail.contracts.builds import ContractName
from scoretrail.ledger.formats.blocks import Address, Registry, Signature
from scoretrail.ledger.formats.encoding import canonical, tag
from scoretrail.ledger.formats.manifests import (
    NOTHING,
    GeneralManifest,
    Hash,
    Lookup,
    Manifest,
    Model,
    UserManifest,
)
from scoretrail.ledger.formats.policies import Policy
from scoretrail.ledger.formats.stored import Entry
from scoretrail.ledger.frozen import Frozen

LAST_SECOND = 253_402_300_799

_SIGNED = {
    "modelId": ("bytes32", "model_id"),
    "report": ("bytes32", "report"),
    "policyHash": ("bytes32", "policy_hash"),
    "noteHash": ("bytes32", "note_hash"),
    "approved": ("bool", "approved"),
    "expiry": ("uint64", "expiry"),
    "sequence": ("uint32", "sequence"),
}
_DOMAIN = {
    "name": "string",
    "version": "string",
    "chainId": "uint256",
    "verifyingContract": "address",
}


class Statement(Frozen):
    """What a validator signs."""

    model_id: Hash
    report: Hash
    policy: Policy | None
    """None for a rejection."""
    note: str = Field(max_length=2000)
    salt: Hash
    expiry: int = Field(ge=0, le=LAST_SECOND)
    """In seconds since 1970."""
    sequence: int = Field(ge=0, lt=2**32)
    """How many reviews the model had before this one."""

    @property
    def approved(self) -> bool:
        return self.policy is not None

    @property
    def policy_hash(self) -> str:
        return self._salted("policy", self.policy and self.policy.model_dump(mode="json"))

    @property
    def note_hash(self) -> str:
        return self._salted("note", self.note)

    def typed_data(self, registry: Registry) -> dict[str, Any]:
        """The EIP-712 message, as `eth_signTypedData_v4` takes it."""
        contract = f"0x{registry.addresses['DecisionRegistry']}"
        values = {name: getattr(self, field) for name, (_, field) in _SIGNED.items()}
        return {
            "types": {
                "EIP712Domain": [{"name": name, "type": type} for name, type in _DOMAIN.items()],
                "Review": [{"name": name, "type": type} for name, (type, _) in _SIGNED.items()],
            },
            "primaryType": "Review",
            "domain": dict(
                zip(_DOMAIN, ("scoretrail", "1", registry.chain_id, contract), strict=True)
            ),
            "message": {k: f"0x{v}" if isinstance(v, str) else v for k, v in values.items()},
        }

    def digest(self, registry: Registry) -> bytes:
        """What is signed.

        eth-account gives the same, but importing it would double the time of `verify`.
        """
        from eth_abi.abi import encode  # Slow to import, and listing needs none of it.

        data, hashes = self.typed_data(registry), []
        for name, values in (("EIP712Domain", data["domain"]), ("Review", data["message"])):
            fields = [(field["type"], field["name"]) for field in data["types"][name]]
            words = [_word(type, values[field]) for type, field in fields]
            types = [type.replace("string", "bytes32") for type, _ in fields]
            type_hash = keccak(f"{name}({','.join(map(' '.join, fields))})".encode())
            hashes.append(keccak(type_hash + encode(types, words)))
        return keccak(b"\x19\x01" + b"".join(hashes))

    def _salted(self, kind: str, value: object) -> str:
        return sha256(tag(kind) + bytes.fromhex(self.salt) + canonical(value)).hexdigest()


def _word(type: str, value: Any) -> object:
    if type == "string":
        return keccak(value.encode())
    return bytes.fromhex(value[2:]) if type == "bytes32" else value


class ApprovalEvent(Manifest):
    """Changes who may approve, or which model may decide."""

    contract: ClassVar[ContractName] = "DecisionRegistry"


class Dismissal(ApprovalEvent, UserManifest):
    kind = "dismissal"
    function, event = "dismissValidator", "ValidatorDismissed"
    summary, action = "{name} signs no more", "dismiss-validator"

    portfolio_id: Hash = NOTHING
    name: str
    validator: Address


class Enrolment(ApprovalEvent, UserManifest):
    kind = "enrolment"
    function, event = "enrolValidator", "ValidatorEnrolled"
    summary, caption = "{name} signs as 0x{validator}", "{name:.16}"
    action = "enrol-validator"

    portfolio_id: Hash = NOTHING
    name: str
    validator: Address
    actor: Hash


class Review(ApprovalEvent, Statement):
    kind = "review"
    function, event = "reviewModel", "ModelReviewed"
    summary, caption = "signed by 0x{validator}", "cut-off {policy[cutoff]:.6}"
    hidden_fields, needs_records = frozenset({"salt"}), True
    link_fields = ("model_id", "enrolment_id")

    enrolment_id: Hash
    validator: Address
    signature: Signature

    @property
    def links(self) -> tuple[str, ...]:
        if self.policy is None or self.policy.schema_id is None:
            return super().links
        policy = self.policy
        return (*super().links, *policy.other_model_ids, self.policy.schema_id, *policy.table_ids)

    @property
    def label(self) -> str:
        return "approval" if self.approved else "rejection"

    @classmethod
    def actions(cls) -> dict[str, str]:
        return {"approval": "approve", "rejection": "reject"}

    def author(self, lookup: Lookup) -> str:
        return lookup(self.enrolment_id, Enrolment).name

    def describe(self) -> str:
        return (f"cut-off {self.policy.cutoff}, " if self.policy else "") + super().describe()


class Retirement(ApprovalEvent, UserManifest):
    kind = "retirement"
    function, event = "retireModel", "ModelRetired"
    link_fields, action = ("model_id",), "retire"

    model_id: Hash
    reason: str


class Withdrawal(GeneralManifest, ApprovalEvent, UserManifest):
    """The retirement of a model that serves in others' policies, and has no approval of its own.

    The registry knows only the approved models, and so would refuse a `Retirement`.
    """

    contract = GeneralManifest.contract
    kind, link_fields, action = "withdrawal", ("model_id",), Retirement.action

    model_id: Hash
    reason: str

    def fault(self, lookup: Lookup) -> None:
        lookup(self.model_id, Model)  # It fails for a manifest of any other kind.


class Rollback(ApprovalEvent, UserManifest):
    kind = "rollback"
    function, event = "reinstateModel", "ModelReinstated"
    link_fields, action = ("review_id",), "rollback"

    review_id: Hash
    reason: str


def withdraws(change: ApprovalEvent) -> bool:
    """Whether the change can only take an approval away."""
    if isinstance(change, Review):
        return not change.approved
    return isinstance(change, Retirement | Withdrawal)


def retires(change: Manifest, model_id: str) -> bool:
    """Whether the change takes this model out of every policy in which it serves."""
    if isinstance(change, Review | Retirement | Withdrawal):
        return withdraws(change) and change.model_id == model_id
    return False


class ApprovalState:
    """The decision registry's state, from its changes in order."""

    def __init__(self, changes: Iterable[Entry[ApprovalEvent]] = ()) -> None:
        self.validators: dict[str, Entry[Enrolment]] = {}
        self.holders: set[tuple[str, str]] = set()
        """Each key, with every actor for whom it was ever enrolled."""
        self.reviews: Counter[str] = Counter()
        self.standing: dict[str, Entry[Review]] = {}
        """Each model's approval, in the order in which they last went live."""
        self.live: dict[str, Entry[Review]] = {}
        self.went_live: dict[str, Entry[ApprovalEvent]] = {}
        """The change that last made a model live in each portfolio: an approval or a rollback."""
        self.retired: defaultdict[str, set[str]] = defaultdict(set)
        """By an approval's ID, its other models that have been retired or rejected since."""
        for change in changes:
            self.apply(change)

    def apply(self, entry: Entry[ApprovalEvent]) -> None:
        match change := entry.manifest:
            case Enrolment():
                self.validators[change.validator] = entry.of(change)
                self.holders.add((change.validator, change.actor))
            case Dismissal():
                self.validators.pop(change.validator, None)
            case Review():
                self.reviews[change.model_id] += 1
                self._withdraw(change.model_id)
                if change.approved:
                    self._go_live(entry.of(change), entry)
                else:
                    self._retire_from_others(change.model_id)
            case Retirement():
                self._withdraw(change.model_id)
                self._retire_from_others(change.model_id)
            case Withdrawal():
                self._retire_from_others(change.model_id)
            case Rollback():
                for review in [r for r in self.standing.values() if r.id == change.review_id]:
                    self._go_live(review, entry)

    def live_id(self, portfolio_id: str) -> str:
        return self.live[portfolio_id].id if portfolio_id in self.live else NOTHING

    def served_by(self, model_id: str) -> list[Entry[Review]]:
        """The standing approvals in whose policy this is a segment's model or a shadow model."""
        return [
            review
            for review in self.standing.values()
            if review.manifest.policy
            and model_id in review.manifest.policy.other_model_ids
            and model_id not in self.retired[review.id]
        ]

    def _retire_from_others(self, model_id: str) -> None:
        for review in self.served_by(model_id):
            self.retired[review.id].add(model_id)

    def _go_live(self, review: Entry[Review], change: Entry[ApprovalEvent]) -> None:
        self._withdraw(review.manifest.model_id)
        self.went_live[review.manifest.portfolio_id] = change
        self.standing[review.manifest.model_id] = self.live[review.manifest.portfolio_id] = review

    def _withdraw(self, model_id: str) -> None:
        review = self.standing.pop(model_id, None)
        if review and self.live.get(review.manifest.portfolio_id) is review:
            del self.live[review.manifest.portfolio_id]
