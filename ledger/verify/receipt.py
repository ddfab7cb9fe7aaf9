"""Checks an applicant's receipt: the notice, and the batch that recorded its decision."""

from functools import partial

from scoretrail.ledger.formats.decisions import DecisionBatch, leaf_hash
from scoretrail.ledger.formats.manifests import NOTHING
from scoretrail.ledger.formats.moments import SKEW_SECONDS
from scoretrail.ledger.formats.receipt import Receipt
from scoretrail.ledger.verify.bundle import NOT_ON_CHAIN, Facts, judged
from scoretrail.ledger.verify.bundle_proofs import ProvedBlocks, includes, refuse
from scoretrail.ledger.verify.remarks import Remarks
from scoretrail.ledger.verify.trust import Trust
from scoretrail.ledger.verify.verdict import Audit

_LIMITS = (
    "The registry took this decision under the approval that was then live. The approval, its "
    "dates and the model are not shown. So nothing shows that the model gave this outcome for "
    "these reasons, or on this date. An auditor can check all that by the reference, and the "
    "reasons for as long as the application is not erased.",
    "A receipt does not name its applicant, and cannot show that no later review followed.",
    NOT_ON_CHAIN,
)


def verify_receipt(receipt: Receipt, text: str, trust: Trust, *, personal: bool = False) -> Audit:
    """`text` is what a person reads in the file. It must say what the proof does, and no more."""
    id = receipt.notices[0].decision_id
    return judged("receipt", id, partial(_verified, receipt, text, trust, personal))


def _verified(receipt: Receipt, text: str, trust: Trust, personal: bool) -> Audit:
    first, id = receipt.notices[0].notice, receipt.notices[0].decision_id
    blocks = ProvedBlocks(receipt, [(n.batch_id, DecisionBatch.kind, n) for n in receipt.notices])
    vouching, numbers = blocks.vouching(receipt, trust), list[int]()
    recorded = blocks.events[receipt.notices[0].batch_id]
    for each in receipt.notices:
        event, notice = blocks.events[each.batch_id], each.notice
        batch, node = event.arguments, leaf_hash(each.decision_id)
        if not includes(batch["root"], batch["size"], each.place, node, each.path):
            refuse("decision-altered", id, "The lender did not record this notice.")
        same = batch["portfolio_id"] == recorded.arguments["portfolio_id"]
        if notice.overrides != (id if numbers else None) or not same:
            refuse("decision-altered", id, "The receipt holds other decisions than this.")
        if not numbers and not NOTHING != notice.review_id == batch["review_id"]:
            refuse("decision-unapproved", id, "The decision was recorded under no live approval.")
        peaks = [setback.parent_time for setback in blocks.times.setbacks]
        if notice.time.timestamp() > max([event.anchor.time.timestamp(), *peaks]) + SKEW_SECONDS:
            refuse("decision-misdated", id, "The decision is dated after it was recorded.")
        numbers.append(batch["first"] + each.place)
    if numbers != sorted(set(numbers)):
        refuse("decision-altered", id, "The receipt's reviews are not in their order.")
    if not receipt.says(text):
        refuse("notice-altered", id, "The receipt's text is not the notice that was recorded.")
    if vouching.open:
        return Audit.stopped(vouching.open, "receipt")
    last, remarks = receipt.notices[-1], Remarks()
    for each in receipt.notices:
        delay = blocks.events[each.batch_id].anchor.time - each.notice.time
        remarks.on_delay(delay.total_seconds())
    proved: Facts = {
        "time": first.time.isoformat(),
        "recorded": recorded.anchor.time.isoformat(),
        "decision": first.decision,
        "outcome": last.notice.decision,
    }
    return Audit(
        verdict="verified",
        findings=(),
        finding_count=0,
        subject="receipt",
        subject_id=id,
        checked={"block": len(blocks.headers), "notice": len(receipt.notices)},
        witnessed=tuple(vouching.witnessed),
        limits=(*remarks, *vouching.limits, *_LIMITS, *blocks.times.remarks()),
        proved=proved | ({"reasons": [*map(str, first.reasons)]} if personal else {}),
    )
