"""A decision against its approval: the model, the dates, and the signed policy.

An audit and a bundle's check share this. It needs no model, and holds for an erased decision too.
It applies the rules, segments and offers itself. It takes on trust what only a model gives: the
PDs, which flags and reasons apply, and a counter-offer's value. Those are left to `replay`.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from scoretrail.ledger.errors import Finding
from scoretrail.ledger.formats.aggregates import BLANKS, NO_HISTORY
from scoretrail.ledger.formats.approvals import Review
from scoretrail.ledger.formats.deciding.reasons import Computed
from scoretrail.ledger.formats.deciding.rulebook import Rulebook, Verdict
from scoretrail.ledger.formats.deciding.teller import Teller
from scoretrail.ledger.formats.decision_function import VERSIONS
from scoretrail.ledger.formats.decisions import MAX_REASONS, Decision, Reason, Sealed
from scoretrail.ledger.formats.policies import Policy
from scoretrail.ledger.formats.stored import Entry
from scoretrail.ledger.verify.remarks import Remarks
from scoretrail.ledger.verify.timing import BlockSpan, Previous

_SCORE_TOLERANCE = 0.00501
"""A score is stored to two decimal places."""
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


class DecisionCheck(NamedTuple):
    """A decision that is proved to be in its batch."""

    id: str
    decision: Decision
    sealed: Sealed | None
    live_id: str
    """The approval that its batch names."""
    span: BlockSpan
    previous: Previous | None
    rulebook: Rulebook | None = None
    """With the models that were then retired. Where no evidence shows that, the decision says."""
    teller: Teller | None = None
    """None only where the policy's manifests cannot be read, which has its own finding."""
    has_grade: bool = True
    """Without it, nothing shows whether the policy gives the outcome."""

    def findings(self, review: Entry[Review], remarks: Remarks) -> Iterator[Finding]:
        decision, policy = self.decision, review.manifest.policy
        if policy is None or not self._is_covered_by(review):
            message = "The decision was not made by the live model within its approval."
            yield Finding.of("decision-unapproved", self.id, message)
            return
        follows_policy = self.has_grade and not decision.overrides
        if follows_policy and (parts := self._departures(policy, review.manifest.model_id)):
            # No finding quotes a PD or an outcome: roles that may not read decisions can audit.
            message = f"Its PD and the signed policy do not give the decision's {', '.join(parts)}."
            yield Finding.of("decision-mismatch", self.id, message)
        if finding := self.span.finding(self.id, decision, self.previous):
            yield finding
        else:
            remarks.on_decision(decision, self.sealed, policy, self.span)

    def _is_covered_by(self, review: Entry[Review]) -> bool:
        decision, approval = self.decision, review.manifest
        others = approval.policy.segment_model_ids if approval.policy else ()
        is_its_model = decision.model_id in (approval.model_id, *others)
        if decision.portfolio_id != approval.portfolio_id or not is_its_model:
            return False
        if decision.overrides:  # A person may override a decision after its approval has ended.
            return True
        if self.rulebook and decision.model_id in self.rulebook.retired:
            return False
        return self.live_id == review.id and decision.time.timestamp() < approval.expiry

    def _departures(self, policy: Policy, main_id: str) -> list[str]:
        """The parts of a model's decision that the policy does not give for its PD and values."""
        decision, sealed = self.decision, self.sealed
        if sealed and policy.is_plain != (sealed.ruling is None):
            return ["rule and segment"]
        parts = []
        if decision.pd is not None and decision.score is not None:
            if abs(decision.score - policy.score(decision.pd)) > _SCORE_TOLERANCE:
                parts.append("score")
            if decision.grade != policy.master_scale.grade(decision.pd):
                parts.append("grade")
        if sealed is None or decision.pd is None:
            return parts if _could_follow(policy, main_id, decision) else ["outcome", *parts]
        retired = sealed.ruling.retired if sealed.ruling else ()
        rulebook = self.rulebook or Rulebook(policy, main_id, retired)
        if rulebook.retired != retired:
            return ["retired models"]
        try:
            parts = _departures_of_sealed(policy, rulebook, decision, decision.pd, sealed) + parts
            return parts or ([] if self._tells_truly(policy, sealed) else ["notice"])
        except ArithmeticError:  # A number is no numeral.
            return ["inputs"]

    def _tells_truly(self, policy: Policy, sealed: Sealed) -> bool:
        if sealed.told is None:  # As in formats 1 and 2, whose policies have no notice.
            return policy.notice is None
        facts = self.decision.decision, sealed.reasons, sealed.ruling, sealed.inputs
        return self.teller is None or sealed.told == self.teller.tell(*facts)


def _could_follow(policy: Policy, main_id: str, decision: Decision) -> bool:
    """Of an erased decision: whether its PD, or some PD of its grade, can give its outcome."""
    scale, possible = policy.master_scale, {each.decision for each in policy.rules}
    segments = (each for each in policy.segments if (each.model_id or main_id) == decision.model_id)
    policies = [*map(policy.within, segments), *([policy] if decision.model_id == main_id else ())]
    for each in policies:
        # The grade and the outcome change only at these PDs, so no other need be tried.
        pds = (0.0, *scale.edges, float(each.cutoff), float(each.refer_from or 0))
        by_pd = {
            each.outcome(pd)
            for pd in ([decision.pd] if decision.pd else pds)
            if decision.pd or scale.grade(pd) == decision.grade
        }
        if "approve" in by_pd and policy.offers and decision.grade not in policy.offers:
            by_pd = by_pd - {"approve"} | {"refer"}
        if decision.decision in by_pd:
            return True
        if "approve" in by_pd:  # Flags may have referred it, or its limit declined it.
            possible.update(("refer", "decline") if policy.requested else ("refer",))
    if any(each.if_blank == "decline" for each in policy.rules):
        possible.add("decline")
    if policy.segment_model_ids and decision.model_id == main_id:
        possible.add("refer")  # Their own model may have been retired.
    return decision.decision in possible


def _departures_of_sealed(
    policy: Policy, rulebook: Rulebook, decision: Decision, pd: float, sealed: Sealed
) -> list[str]:
    ruling, values = sealed.ruling, sealed.inputs
    route, hits = rulebook.route(values), rulebook.hits(values)
    own, by_rules = route.policy, rulebook.flags(values, hits)
    # Only the model says which flags refer, so the decision is believed if it has enough of them.
    could_refer = VERSIONS[policy.version].flag_rules.could_refer
    is_flagged = decision.decision == "refer" and could_refer(len(sealed.flags), len(own.profile))
    verdict = rulebook.verdict(values, hits, route, pd, is_flagged=is_flagged)
    known = {*own.profile, *(condition.column for condition in own.population), *by_rules}
    agrees = {
        "model": decision.model_id == route.model_id,
        "outcome": decision.decision == verdict.outcome,
        "flags": _flags_fit(sealed) and by_rules.items() <= sealed.flags.items(),
        "reasons": known.issuperset(sealed.flags) and _reasons_follow(own, verdict, sealed),
    }
    if ruling:
        is_countered = rulebook.has_counter_offer(values, verdict.outcome)
        counters = policy.counter_offer if is_countered else None
        agrees |= {
            "rule": ruling.rule == verdict.rule,
            "segment": ruling.segment == (route.segment.name if route.segment else None),
            "offer": ruling.offer == verdict.offer,
            "counter-offer": (counters and counters.column)
            == (ruling.counter_offer and ruling.counter_offer.column),
            "shadow PDs": len(ruling.shadow_pds) == len(policy.shadow),
        }
    return [part for part, agreed in agrees.items() if not agreed]


def _flags_fit(sealed: Sealed) -> bool:
    """A blank can only be `missing`. So can a date that is given, when its origin is blank."""
    for column, flag in sealed.flags.items():
        value = sealed.inputs.get(column)
        if value is None and flag != "missing":
            return False
        if value is not None and flag == "missing" and not _DATE.match(value):
            return False
    return True


def _reasons_follow(policy: Policy, verdict: Verdict, sealed: Sealed) -> bool:
    """Whether they are few, distinct, in order, and worded as the policy says."""
    if verdict.cause == "policy":
        return sealed.reasons == verdict.reasons
    columns = [reason.column for reason in sealed.reasons]
    measured = sealed.reasons[len(verdict.reasons) :]
    points = [reason.points for reason in measured]
    known = {*policy.profile, *(condition.column for condition in policy.population)}
    return (
        len(columns) <= MAX_REASONS
        and len(set(columns)) == len(columns)
        and known.issuperset(reason.column for reason in measured)
        and all(each >= 0 for each in points)
        and points == sorted(points, reverse=True)
        and [(each.text, each.value) for each in sealed.reasons]
        == [(each.text, each.value) for each in _worded(policy, verdict, sealed)]
    )


def _worded(policy: Policy, verdict: Verdict, sealed: Sealed) -> tuple[Reason, ...]:
    """What the policy says to this applicant about the columns that their reasons name."""
    stated = {  # Only the model says which are aggregates, so `replay` checks that.
        each.column: Computed(each.table, each.value if each.value in BLANKS else NO_HISTORY)
        for each in sealed.reasons
        if each.table
    }
    rules = VERSIONS[policy.version].reason_rules(policy, stated)
    if verdict.outcome == "approve":
        return ()
    if verdict.cause in ("pd", "grade"):
        measured = sealed.reasons[len(verdict.reasons) :]
        worded = (rules.reason(r.column, r.points, sealed.inputs) for r in measured)
        return (*verdict.reasons, *worded)
    flagged = [reason.column for reason in sealed.reasons if reason.column in sealed.flags]
    return rules.for_flags({column: sealed.flags[column] for column in flagged}, sealed.inputs)
