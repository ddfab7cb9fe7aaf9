"""What a check met that is no fault, but that its reader must be told."""

from collections import Counter
from collections.abc import Iterator

from scoretrail.ledger.formats.approvals import Policy
from scoretrail.ledger.formats.decisions import Decision, Sealed
from scoretrail.ledger.formats.moments import SKEW_SECONDS
from scoretrail.ledger.verify.timing import BlockSpan


class Remarks:
    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._longest = 0.0
        self._sentences: dict[str, None] = {}

    def add(self, sentence: str) -> None:
        self._sentences[sentence] = None

    def count(self, sentence: str) -> None:
        """One more decision of which this sentence holds. It starts after their number."""
        self._counts[sentence] += 1

    def on_delay(self, seconds: float) -> None:
        """From a decision's date to its block's."""
        if seconds > SKEW_SECONDS:
            self._longest = max(self._longest, seconds)
            self.count(
                "reached the chain late, up to {longest} after the date given. An outage delays "
                "anchoring like that, and the chain cannot confirm the earlier date."
            )

    def on_decision(
        self, decision: Decision, sealed: Sealed | None, policy: Policy, span: BlockSpan
    ) -> None:
        self.on_delay(span.delay(decision))
        if 0 <= span.past_expiry(decision) <= SKEW_SECONDS:
            self.count("reached the chain in the first minutes after the approval expired.")
        if decision.pd is None:
            if not decision.overrides:
                self.count(
                    "lost the PD in an erasure, so only the grade was held against the policy."
                )
            return
        referred = (policy.outcome(decision.pd), decision.decision) == ("approve", "refer")
        if referred and sealed is None and not decision.overrides:
            self.count(
                "went to a person at a PD that the policy approves. Unusual inputs allow that, "
                "but the inputs are erased."
            )

    def __iter__(self) -> Iterator[str]:
        for sentence, count in self._counts.items():
            yield f"{counted(count, 'decision')} {sentence}".replace("{longest}", self._duration())
        yield from self._sentences

    def _duration(self) -> str:
        for unit, seconds in (("day", 86400), ("hour", 3600)):
            if self._longest >= 2 * seconds:
                return counted(round(self._longest / seconds), unit)
        return counted(round(self._longest / 60), "minute")


def counted(count: int, noun: str) -> str:
    plural = f"{noun[:-1]}ies" if noun.endswith("try") else f"{noun}s"
    return f"{count:,} {noun if count == 1 else plural}"
