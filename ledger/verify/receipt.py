"""Checks an applicant's receipt offline, against the verifier's own checkpoints or keys.

It proves that the text is the notice of a decision which the registry recorded, and that any later
notices override that decision. A receipt shows no manifest, only each batch's event. So it takes on
trust that the contract let the batch name only the approval that was then live.
"""

from itertools import pairwise

from scoretrail.ledger.errors import Finding
from scoretrail.ledger.formats.decisions import DecisionBatch, leaf_hash
from scoretrail.ledger.formats.manifests import NOTHING
from scoretrail.ledger.formats.moments import SKEW_SECONDS
from scoretrail.ledger.formats.receipt import ProvedNotice, Receipt
from scoretrail.ledger.verify.bundle import NOT_ON_CHAIN, as_verdict
from scoretrail.ledger.verify.bundle_proofs import Facts, ProvedBlocks, includes, refuse
from scoretrail.ledger.verify.history import Event
from scoretrail.ledger.verify.remarks import Remarks
from scoretrail.ledger.verify.trust import Trust
from scoretrail.ledger.verify.verdict import Audit

_LIMITS = (
    "The registry took this decision under the approval that was then live. The approval, its "
    "dates and the model are not shown. So nothing shows that the model gave this outcome for "
    "these reasons, or on this date, or that the approval has this template. An auditor can "
    "check all that by the reference, and the reasons and the template for as long as the "
    "application is not erased.",
    "A receipt does not name its applicant, and cannot show that no later review followed.",
    NOT_ON_CHAIN,
)


def verify_receipt(receipt: Receipt, text: str, trust: Trust, *, personal: bool = False) -> Audit:
    """`text` is what a person reads in the file. With `personal`, the facts give the reasons."""
    id = receipt.notices[0].decision_id
    return as_verdict(lambda: _ReceiptCheck(receipt).run(text, trust, personal), "receipt", id)


class _ReceiptCheck:
    def __init__(self, receipt: Receipt) -> None:
        self._receipt = receipt
        self._original = receipt.notices[0]
        self._id = self._original.decision_id
        proofs = [(each.batch_id, DecisionBatch.kind, each) for each in receipt.notices]
        self._blocks = ProvedBlocks(receipt, proofs)

    def run(self, text: str, trust: Trust, personal: bool) -> Audit:
        receipt, blocks = self._receipt, self._blocks
        vouched = blocks.vouching(receipt, trust)
        original, *overrides = receipt.notices
        self._require_in_batch(original)
        self._require_overriding(original, None)
        self._require_live_approval()
        self._require_not_dated_after_batch(original)
        for override in overrides:
            self._require_in_batch(override)
            self._require_overriding(override, self._id)
            self._require_not_dated_after_batch(override)
        self._require_in_order()
        self._require_text(text)
        findings = [*trust.expected.findings(self._id, None, None), *vouched.unsettled]
        if trust.expected.validators:
            message = "A receipt does not show who signed its approval. The decision's bundle does."
            findings.append(Finding.of("signer-unproved", self._id, message))
        if findings:
            return Audit.stopped(findings, "receipt")
        return Audit(
            verdict="verified",
            findings=(),
            finding_count=0,
            subject="receipt",
            subject_id=self._id,
            checked={"block": len(blocks.headers), "notice": len(receipt.notices)},
            witnessed=tuple(vouched.witnessed),
            limits=(*self._remarks(), *vouched.limits, *_LIMITS, *blocks.times.remarks()),
            proved=self._facts(personal),
        )

    def _batch(self, proved: ProvedNotice) -> Event:
        return self._blocks.events[proved.batch_id]

    def _require_in_batch(self, proved: ProvedNotice) -> None:
        """A decision's ID is hashed from its notice, so this proves the notice too."""
        batch = self._batch(proved).arguments
        leaf = leaf_hash(proved.decision_id)
        if not includes(batch["root"], batch["size"], proved.place, leaf, proved.path):
            refuse("decision-altered", self._id, "The lender did not record this notice.")

    def _require_overriding(self, proved: ProvedNotice, overridden_id: str | None) -> None:
        """The notice is of the receipt's portfolio, and overrides this decision or else none."""
        portfolio_id = self._batch(self._original).arguments["portfolio_id"]
        is_of_portfolio = self._batch(proved).arguments["portfolio_id"] == portfolio_id
        if proved.notice.overrides != overridden_id or not is_of_portfolio:
            refuse("decision-altered", self._id, "The receipt holds other decisions than this.")

    def _require_live_approval(self) -> None:
        live_id = self._batch(self._original).arguments["review_id"]
        if live_id == NOTHING or self._original.notice.review_id != live_id:
            message = "The decision was recorded under no live approval."
            refuse("decision-unapproved", self._id, message)

    def _require_not_dated_after_batch(self, proved: ProvedNotice) -> None:
        """If the chain's clock went back, the time that it had reached before that counts too."""
        before_setbacks = [setback.parent_time for setback in self._blocks.times.setbacks]
        latest = max([self._batch(proved).anchor.time.timestamp(), *before_setbacks])
        if proved.notice.time.timestamp() > latest + SKEW_SECONDS:
            refuse("decision-misdated", self._id, "The decision is dated after it was recorded.")

    def _require_in_order(self) -> None:
        notices = self._receipt.notices
        numbers = [self._batch(each).arguments["first"] + each.place for each in notices]
        if any(later <= earlier for earlier, later in pairwise(numbers)):
            refuse("decision-altered", self._id, "The receipt's reviews are not in their order.")

    def _require_text(self, text: str) -> None:
        told, template = self._original.notice.told, self._receipt.template
        if (told.template if told else None) != (template.id if template else None):
            message = "The receipt's template is not the one that the decision names."
            refuse("notice-altered", self._id, message)
        if not self._receipt.says(text):
            message = "The receipt's text is not the notice that was recorded."
            refuse("notice-altered", self._id, message)

    def _remarks(self) -> Remarks:
        remarks = Remarks()
        for each in self._receipt.notices:
            delay = self._batch(each).anchor.time - each.notice.time
            remarks.on_delay(delay.total_seconds())
        return remarks

    def _facts(self, personal: bool) -> Facts:
        notice = self._original.notice
        facts: Facts = {
            "time": notice.time.isoformat(),
            "recorded": self._batch(self._original).anchor.time.isoformat(),
            "decision": notice.decision,
            "outcome": self._receipt.notices[-1].notice.decision,
        }
        if personal:
            facts["reasons"] = [*self._receipt.reasons()]
        return facts
