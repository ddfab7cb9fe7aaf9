"""A decision against its approval: the model, the dates, and the signed policy.

An audit and a bundle's check share this. It needs no model, and holds for an erased decision too.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from scoretrail.ledger.errors import Finding
from scoretrail.ledger.formats.approvals import Policy, Review
from scoretrail.ledger.formats.decisions import MAX_REASONS, Decision, Flag, Outcome, Sealed
from scoretrail.ledger.formats.stored import Entry
from scoretrail.ledger.verify.remarks import Remarks
from scoretrail.ledger.verify.timing import BlockSpan, Previous

_ROUNDING = 0.00501
"""A score is stored to two decimal places."""


class DecisionCheck(NamedTuple):
    """A decision that is proved to be in its batch."""

    id: str
    decision: Decision
    sealed: Sealed | None
    live_id: str
    """The approval that its batch names."""
    span: BlockSpan
    previous: Previous | None

    def findings(self, review: Entry[Review], remarks: Remarks) -> Iterator[Finding]:
        decision, policy = self.decision, review.manifest.policy
        named = decision.portfolio_id, decision.model_id
        in_time = self.live_id == review.id and decision.time.timestamp() < review.manifest.expiry
        if (
            policy is None
            or named != (review.manifest.portfolio_id, review.manifest.model_id)
            or not (decision.overrides or in_time)
        ):
            message = "The decision was not made by the live model within its approval."
            yield Finding.of("decision-unapproved", self.id, message)
            return
        # No finding quotes a PD or an outcome: roles that may not read decisions can audit.
        if not decision.overrides and (parts := _departures(policy, decision, self.sealed)):
            message = f"Its PD and the signed policy do not give the decision's {', '.join(parts)}."
            yield Finding.of("decision-mismatch", self.id, message)
        if finding := self.span.finding(self.id, decision, self.previous):
            yield finding
        else:
            remarks.on_decision(decision, self.sealed, policy, self.span)


def _departures(policy: Policy, decision: Decision, sealed: Sealed | None) -> list[str]:
    """The parts of a model's decision that the policy does not give for its PD."""
    if decision.pd is None or decision.score is None:
        return [] if _grade_allows(policy, decision) else ["outcome"]
    by_pd = policy.outcome(decision.pd)
    agrees = {
        "outcome": _outcome_follows(policy, by_pd, decision, sealed),
        "score": abs(decision.score - policy.score(decision.pd)) <= _ROUNDING,
        "grade": decision.grade == policy.master_scale.grade(decision.pd),
        "flags": sealed is None
        or all(_fits(f, sealed.values.get(c)) for c, f in sealed.flags.items()),
        "reasons": sealed is None or _reasons_follow(policy, by_pd, decision, sealed),
    }
    return [part for part, agreed in agrees.items() if not agreed]


def _fits(flag: Flag, value: str | None) -> bool:
    """Whether the value can have this flag. A date is missing, too, when its origin is."""
    if flag == "missing":
        return value is None or bool(re.match(r"\d{4}-\d\d-\d\d", value))
    return value is not None


def _grade_allows(policy: Policy, decision: Decision) -> bool:
    """Of a decision whose PD is erased: whether some PD of its grade gives its outcome."""
    scale = policy.master_scale
    starts = (0.0, *scale.edges, float(policy.cutoff), float(policy.refer_from or 0))
    possible = {policy.outcome(pd) for pd in starts if scale.grade(pd) == decision.grade}
    return decision.decision in possible or (decision.decision == "refer" and "approve" in possible)


def _outcome_follows(
    policy: Policy, expected: Outcome, decision: Decision, sealed: Sealed | None
) -> bool:
    if (expected, decision.decision) == ("approve", "refer"):
        needed = len(policy.profile) / 2 if policy.version == 1 else 0
        return sealed is None or len(sealed.flags) > needed
    return decision.decision == expected


def _reasons_follow(policy: Policy, by_pd: Outcome, decision: Decision, sealed: Sealed) -> bool:
    for_flags = by_pd == "approve"
    most = MAX_REASONS * (not for_flags or (policy.version > 1 and decision.decision == "refer"))
    texts = [
        policy.reason_text(r.column, sealed.flags.get(r.column) if for_flags else None)
        for r in sealed.reasons
    ]
    values = [
        None if policy.version == 1 else sealed.values.get(r.column, "") for r in sealed.reasons
    ]
    columns = {*policy.profile, *(condition.column for condition in policy.population)}
    points = [reason.points for reason in sealed.reasons]
    return (
        len({reason.column for reason in sealed.reasons}) == len(points) <= most
        and points == sorted(map(abs, points), reverse=True)
        and {*sealed.flags, *(reason.column for reason in sealed.reasons)} <= columns
        and [(r.text, r.value) for r in sealed.reasons] == list(zip(texts, values, strict=True))
    )
