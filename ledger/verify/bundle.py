"""Checks a bundle offline, against the verifier's own checkpoints or keys.

It proves that the registry committed each of the bundle's manifests (`bundle_proofs`), that those
blocks belong to the history which the verifier trusts (`trust`), and that the bundle's subject
follows from those manifests. A part that proves nothing fails the bundle, so every fact that it
gives was proved. It takes the lender's log on trust to hold the whole chain, and says so.
"""

from collections.abc import Callable

from eth_abi.exceptions import DecodingError
from pydantic import JsonValue
from rlp.exceptions import RLPException

from scoretrail.ledger.errors import Finding, IntegrityFailure
from scoretrail.ledger.formats.artefacts import WITHDRAWN
from scoretrail.ledger.formats.bundle import Bundle
from scoretrail.ledger.verify.bundle_decision import proved_decision
from scoretrail.ledger.verify.bundle_period import PeriodCheck
from scoretrail.ledger.verify.bundle_proofs import Anchored, Facts, proved_entry, refuse
from scoretrail.ledger.verify.bundle_records import proved_model, proved_record
from scoretrail.ledger.verify.period_figures import PeriodFigures
from scoretrail.ledger.verify.remarks import Remarks
from scoretrail.ledger.verify.signers import Signers
from scoretrail.ledger.verify.trust import Trust
from scoretrail.ledger.verify.verdict import Audit

_UNREADABLE = (
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    OverflowError,
    RLPException,
    DecodingError,
)
"""What the decoders raise when they are given forged bytes."""
_ALLOWED_PARTS = {
    "record": {"records"},
    "model": {"artefacts", "sample", "records"},
    "entry": {"artefacts"},
    "decision": {"artefacts", "decisions", "slices"},
    "period": {"artefacts", "sample"},
}
"""What a bundle of each subject may hold beside its manifests."""
_PERSONAL = {
    "content",
    "uid",
    "values",
    "related",
    "ruling",
    "reasons",
    "flags",
    "told",
    "earlier",
    "note",
    "by",
    "approved_by",
}
"""The facts about borrowers and staff. The others are pseudonymous, and outlast an erasure too."""
_LISTS_OF_FACTS = ("versions", "sample", "overridden_by")

_LIMITS = {
    "record": (
        "A bundle cannot show that the record was not amended or erased later. An audit can.",
    ),
    "model": (
        "A bundle does not show whether the model was approved, or has been retired or replaced. "
        "`scoretrail live` does.",
        "It cannot show that the snapshot left no record out. An audit can.",
        "The model was not trained again, so its file, report and figures are only known to be "
        "those that were committed. `scoretrail reproduce` shows that its records give them.",
    ),
    "entry": (
        "A bundle shows that the entry and what it follows from were committed. It does not derive "
        "any of them again. An audit does.",
    ),
    "decision": (
        "A bundle cannot show that it holds every override, whether the model has been retired or "
        "replaced since, whether a segment's model had been retired, or whether a later schema had "
        "marked an input or a rule's column protected. An audit and `scoretrail live` can.",
        "The model's records were not checked.",
    ),
    "period": (
        "A bundle does not show retirements or rollbacks, or which decision an override follows. "
        "That each approval was live rests on the registry, and an audit checks it again.",
        "The models' records were not checked.",
    ),
}
NOT_ON_CHAIN = (
    "Its blocks are those that the lender's log names. Only an audit shows that the log holds the "
    "whole chain and nothing else."
)
_WITHOUT_GROUPS = (
    "The bundle lacks the model's figures by protected group. An erasure of one of its records "
    "destroys those, and an audit shows whether there was one."
)
_UNNAMED = (
    "Without the UID secret, nothing ties a UID to a loan's key, or a portfolio's ID to its "
    "name. An audit shows whether two portfolios share a name."
)
_NOT_EXECUTED = (
    "The blocks were not executed again, so the operator could have written one that the "
    "contracts would refuse, such as a retired model's decision. An audit can show that."
)


def verify(
    bundle: Bundle, trust: Trust, *, personal: bool = False, needs_model: bool = True
) -> Audit:
    """With `personal`, the facts include what is about borrowers and staff.

    Without `needs_model`, a decision may pass although its bundle has no model to replay it by.
    """
    return as_verdict(
        lambda: _check(bundle, trust, personal, needs_model), bundle.subject, bundle.subject_id
    )


def as_verdict(check: Callable[[], Audit], subject: str, subject_id: str) -> Audit:
    """Run a check of evidence that may be hostile. Whatever goes wrong becomes a finding."""
    try:
        return check()
    except IntegrityFailure as failure:
        return Audit.stopped(failure.findings, subject)
    except _UNREADABLE:
        message = "A proof or manifest in the evidence does not hold, or cannot be read."
        return Audit.stopped([Finding.of("bundle-altered", subject_id, message)], subject)


def _check(bundle: Bundle, trust: Trust, personal: bool, needs_model: bool) -> Audit:
    # A bundle of another ledger would fail its proofs too, but this finding says more.
    for checkpoint in trust.with_blocks:
        checkpoint.require_agreement(bundle.checkpoint)
    anchored = Anchored(bundle)
    vouched = anchored.vouching(bundle, trust)
    _require_only_allowed_parts(bundle)
    remarks = Remarks()
    facts, figures, limits = dict[str, JsonValue](), None, list[str]()
    if bundle.period:
        figures, unsettled, limits = PeriodCheck(anchored, bundle, remarks).run(
            trust.kept_size, personal=personal, needs_model=needs_model
        )
    else:
        facts, unsettled = _check_subject(anchored, bundle, remarks, needs_model)
    anchored.require_all_used()
    if bundle.with_digest().digest != bundle.digest:
        refuse("bundle-altered", bundle.subject_id, "The bundle is not as it was made.")

    expected, period = trust.expected, bundle.period.asked if bundle.period else None
    signers = Signers(expected.validators, _approvals(facts, figures))
    unwanted = [*expected.findings(bundle.subject_id, period, bundle.sample), *signers.findings()]
    if vouched.unsettled or unsettled:
        return Audit.stopped([*unwanted, *vouched.unsettled, *unsettled], bundle.subject)
    limits = [*signers.limits(), *expected.limits(period, bundle.sample), *limits]
    heads = [checkpoint.head for checkpoint in trust.with_blocks]
    return Audit(
        verdict="failed" if unwanted else "verified",
        findings=tuple(unwanted),
        finding_count=len(unwanted),
        validators=signers.pinned,
        signers=signers.addresses,
        period=figures,
        subject=bundle.subject,
        subject_id=bundle.subject_id,
        checked=_counts(anchored, bundle, figures),
        head=max(heads, key=lambda head: head.block, default=None),
        witnessed=tuple(vouched.witnessed),
        limits=(*vouched.limits, *limits, *_limits(anchored, bundle), *remarks),
        proved=facts if personal else _without_personal(facts),
    )


def _require_only_allowed_parts(bundle: Bundle) -> None:
    parts = {
        "artefacts": bundle.artefacts,
        "decisions": bundle.decisions,
        "records": bundle.records,
        "sample": bundle.sample,
        "slices": bundle.slices,
    }
    present = {name for name, part in parts.items() if part}
    if not present <= _ALLOWED_PARTS[bundle.subject]:
        refuse("bundle-surplus", bundle.subject_id, "The bundle's parts do not fit its subject.")


def _check_subject(
    anchored: Anchored, bundle: Bundle, remarks: Remarks, needs_model: bool
) -> tuple[Facts, list[Finding]]:
    """Its facts, and what could not be checked."""
    match bundle.subject:
        case "record":
            return proved_record(anchored, bundle), []
        case "model":
            if WITHDRAWN.hex() in bundle.artefacts.values():
                remarks.add(_WITHOUT_GROUPS)
            return proved_model(anchored, bundle), []
        case "entry":
            return proved_entry(anchored, bundle), []
        case _:
            return proved_decision(anchored, bundle, remarks, needs_model)


def _approvals(facts: Facts, figures: PeriodFigures | None) -> dict[str, str]:
    """The signer of each approval that the subject rests on."""
    if figures:
        return {each.review_id: each.validator for each in figures.approvals}
    return {str(facts["review_id"]): str(facts["validator"])} if "decision_id" in facts else {}


def _counts(anchored: Anchored, bundle: Bundle, figures: PeriodFigures | None) -> dict[str, int]:
    counts = {
        "block": len(anchored.headers),
        "decision": len(bundle.decisions),
        "rescored": 1 if bundle.decisions and bundle.artefacts else 0,
        "manifest": len(anchored.events),
        "record": len(bundle.records),
        "row": sum((s.content or "").count("\n") for own in bundle.slices.values() for s in own),
    }
    if bundle.period and figures:
        drawn = figures.sample.decisions if figures.sample else ()
        counts["decision"] = sum(map(len, bundle.period.bodies.values()))
        counts["rescored"] = sum(each.replay == "agrees" for each in drawn)
    return {kind: count for kind, count in counts.items() if count}


def _limits(anchored: Anchored, bundle: Bundle) -> list[str]:
    limits = [*_LIMITS[bundle.subject], _UNNAMED]
    if anchored.registry.embedded:
        limits.append(_NOT_EXECUTED)
    if anchored.leaves:
        limits.append(NOT_ON_CHAIN)
    return [*limits, *anchored.times.remarks()]


def _without_personal(facts: Facts) -> Facts:
    kept: Facts = {}
    for name, value in facts.items():
        if name in _LISTS_OF_FACTS and isinstance(value, list):
            kept[name] = [_without_personal(each) for each in value if isinstance(each, dict)]
        elif name not in _PERSONAL:
            kept[name] = value
    return kept
