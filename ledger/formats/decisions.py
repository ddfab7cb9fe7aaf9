"""Decisions. The outcome is kept for good; what is about the applicant is sealed and erasable."""

import datetime
from typing import Literal, NamedTuple

from scoretrail.ledger.errors import IntegrityFailure
from scoretrail.ledger.formats import merkle
from scoretrail.ledger.formats.encoding import commitment, manifest_id, tag
from scoretrail.ledger.formats.frozen import Frozen
from scoretrail.ledger.formats.manifests import NOTHING, Act, Hash, Manifest

MAX_REASONS = 4
Outcome = Literal["approve", "refer", "decline"]
Flag = Literal["missing", "unseen", "out-of-range"]


class Reason(Frozen):
    column: str
    text: str
    points: float
    """What this column costs the applicant, against the policy's profile."""


class Sealed(Frozen):
    uid: Hash | None
    """The UID that the applicant's key has as a record."""
    values: dict[str, str]
    reasons: tuple[Reason, ...]
    flags: dict[str, Flag]
    note: str | None = None
    """Why a person overrode the model."""


class Decision(Frozen):
    portfolio_id: Hash
    number: int
    time: datetime.datetime
    by: str
    review_id: Hash
    model_id: Hash
    pd: float
    score: float
    grade: str
    decision: Outcome
    overrides: Hash | None
    """The decision that this one replaces, if a person made it."""
    sealed: Hash

    def follows(self, original: "Decision") -> bool:
        """Whether this override repeats all of an earlier decision but its outcome."""
        same = {"portfolio_id", "review_id", "model_id", "pd", "score", "grade"}
        earlier = original.overrides is None and original.number < self.number
        return earlier and self.model_dump(include=same) == original.model_dump(include=same)


class DecisionBatch(Manifest):
    kind, contract = "decision-batch", "DecisionRegistry"
    function, event = "commitDecisions", "DecisionsCommitted"

    review_id: Hash
    first: int
    size: int
    root: Hash
    overridden: tuple[str, ...]
    """The decisions that entries of this batch override, so that none can be hidden."""

    @property
    def links(self) -> tuple[str, ...]:
        return () if self.review_id == NOTHING else (self.review_id,)


class DecisionErasure(Act):
    kind, contract = "decision-erasure", "DecisionRegistry"
    function, event = "eraseDecisions", "DecisionsErased"

    size: int
    reason: str


def decision_id(body: bytes) -> str:
    return manifest_id("decision", body)


def leaf_hash(id: str) -> bytes:
    return merkle.leaf_hash(tag("decision-leaf") + id.encode(errors="replace"))


class StoredDecision(NamedTuple):
    """A row as a store hands it over; nothing in it is yet trusted."""

    portfolio_id: str
    number: int
    id: str
    body: bytes
    salt: bytes | None
    sealed: bytes | None
    uid: str | None
    overrides: str | None
    batch: int | None
    erasure: int | None

    def parse(self) -> tuple[Decision, Sealed | None]:
        """Both parts, hashed against the ID. The second is None if it is gone."""
        if (observed := decision_id(self.body)) != self.id:
            raise self._altered("The decision is not the one that was made.", self.id, observed)
        try:
            decision = Decision.model_validate_json(self.body)
            sealed = None
            if self.salt is not None and self.sealed is not None:
                observed = commitment(self.salt, self.sealed).hex()
                if observed != decision.sealed or len(self.salt) != 32:
                    message = "The decision's inputs or reasons are not the ones that it sealed."
                    raise self._altered(message, decision.sealed, observed)
                sealed = Sealed.model_validate_json(self.sealed)
        except ValueError:
            raise self._altered("The decision cannot be read.") from None
        filed = decision.portfolio_id, decision.number, decision.overrides
        if filed != (self.portfolio_id, self.number, self.overrides) or (
            sealed and sealed.uid != self.uid
        ):
            raise self._altered("The decision is filed under another number or applicant.")
        return decision, sealed

    def _altered(
        self, message: str, expected: str | None = None, observed: str | None = None
    ) -> IntegrityFailure:
        return IntegrityFailure.of("decision-altered", self.id, message, expected, observed)
