"""The manifests that put a model into service and take it out, and their `ApprovalState`."""

import math
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from functools import cached_property
from hashlib import sha256
from typing import Annotated, Any, Literal, Self

from eth_hash.auto import keccak
from pydantic import Field, StringConstraints, model_validator

from scoretrail.ledger.formats.blocks import Address, Registry, Signature
from scoretrail.ledger.formats.decisions import Outcome
from scoretrail.ledger.formats.encoding import canonical, omitted_if_default, tag
from scoretrail.ledger.formats.manifests import NOTHING, Hash, Lookup, Manifest, UserManifest
from scoretrail.ledger.formats.population import Condition
from scoretrail.ledger.formats.scale import MasterScale, Scale
from scoretrail.ledger.formats.stored import Entry
from scoretrail.ledger.frozen import Frozen

Wording = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=300)]
GradeName = Annotated[str, StringConstraints(pattern=r"^\S( ?\S)*$", max_length=20)]
Probability = Annotated[Decimal, Field(gt=0, le=1, decimal_places=20)]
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


class Rules(Frozen):
    """The part of a policy that a validator chooses. A renewal keeps whatever is not given."""

    cutoff: Probability | None = None
    """Decline at this PD or above. A model's first approval needs one."""
    refer_from: Probability | None = None
    """Refer to a person from this PD up to the cut-off."""
    points: Decimal = Field(Decimal(600), ge=0, le=100_000, decimal_places=6)
    """The score of an applicant whose good-to-bad odds are `odds`."""
    odds: Decimal = Field(Decimal(50), gt=0, le=100_000, decimal_places=6)
    """The good-to-bad odds at `points`."""
    doubling: Decimal = Field(Decimal(20), gt=0, le=10_000, decimal_places=6)
    """The points that double the odds."""
    wording: dict[str, Wording] = Field(default_factory=dict)
    """The reason that is given for each column. By default, its name."""
    grades: dict[GradeName, Annotated[Decimal, Field(ge=0, lt=1, decimal_places=20)]] = Field(
        default_factory=dict, max_length=100, exclude_if=lambda grades: not grades
    )
    """A master scale: the PD from which each grade begins. By default, A to J."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.refer_from and self.cutoff and self.refer_from >= self.cutoff:
            raise ValueError(f"the referral band must start below the cut-off, {self.cutoff}")
        starts = set(self.grades.values())
        if self.grades and (min(starts) != 0 or len(starts) != len(self.grades)):
            raise ValueError("give each grade the PD from which it begins: one 0, and no two alike")
        return self


class Policy(Rules):
    cutoff: Probability
    profile: dict[str, str | None]
    """The typical applicant who is just approved, against whom reasons are measured."""
    version: Literal[1, 2] = omitted_if_default(1)
    """Of the rules for flags, referrals and reasons. A policy keeps those it was signed under."""
    alike: tuple[tuple[str, ...], ...] = omitted_if_default(())
    """Groups of columns that say the same thing, and so give one reason between them."""
    population: tuple[Condition, ...] = omitted_if_default(())
    """What the model's loans all met. An applicant who does not is referred and not approved."""
    despite: tuple[str, ...] = omitted_if_default(())
    """The code and subject of each finding in spite of which the model may go on."""

    @cached_property
    def scale(self) -> Scale:
        return Scale(float(self.points), float(self.odds), float(self.doubling))

    @cached_property
    def master_scale(self) -> MasterScale:
        if not self.grades:
            return MasterScale()
        starts = sorted((float(start), name) for name, start in self.grades.items())
        edges, names = zip(*starts, strict=True)
        return MasterScale(names, edges[1:])

    def score(self, pd: float) -> float:
        return self.scale.score(math.log(pd / (1 - pd)))

    def reason_text(self, column: str) -> str:
        return self.wording.get(column, column)

    def outcome(self, pd: float) -> Outcome:
        """By the PD alone. An approval may become a referral if inputs are flagged."""
        if pd >= float(self.cutoff):
            return "decline"
        return "refer" if self.refer_from and pd >= float(self.refer_from) else "approve"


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
        """What a signature is checked against.

        eth-account makes the signatures, but importing it would double the time of `verify`.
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

    contract = "DecisionRegistry"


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


class Rollback(ApprovalEvent, UserManifest):
    kind = "rollback"
    function, event = "reinstateModel", "ModelReinstated"
    link_fields, action = ("review_id",), "rollback"

    review_id: Hash
    reason: str


def withdraws(change: ApprovalEvent) -> bool:
    """Whether the change can only take an approval away."""
    return isinstance(change, Retirement) or (isinstance(change, Review) and not change.approved)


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
            case Retirement():
                self._withdraw(change.model_id)
            case Rollback():
                for review in [r for r in self.standing.values() if r.id == change.review_id]:
                    self._go_live(review, entry)

    def live_id(self, portfolio_id: str) -> str:
        return self.live[portfolio_id].id if portfolio_id in self.live else NOTHING

    def _go_live(self, review: Entry[Review], change: Entry[ApprovalEvent]) -> None:
        self._withdraw(review.manifest.model_id)
        self.went_live[review.manifest.portfolio_id] = change
        self.standing[review.manifest.model_id] = self.live[review.manifest.portfolio_id] = review

    def _withdraw(self, model_id: str) -> None:
        review = self.standing.pop(model_id, None)
        if review and self.live.get(review.manifest.portfolio_id) is review:
            del self.live[review.manifest.portfolio_id]
