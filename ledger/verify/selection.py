"""A snapshot's rule, applied to verified records. Taking a snapshot and auditing one share it."""

from collections import Counter
from collections.abc import Mapping, Sequence

from scoretrail.ledger.formats import merkle
from scoretrail.ledger.formats.exact_json import values_in
from scoretrail.ledger.formats.manifests import Rule
from scoretrail.ledger.formats.members import Members
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.verify.history import Event
from scoretrail.ledger.verify.records import RecordVerifier, Version

ERASED = "erased"


class Selection:
    def __init__(
        self,
        verifier: RecordVerifier,
        schema: Schema,
        rule: Rule,
        cutoff: int,
        claimed: Members | None = None,
    ) -> None:
        """`claimed` decides for erased records, to which the rule can no longer be applied."""
        self._verifier, self._schema, self._rule = verifier, schema, rule
        self._cutoff, self._claimed = cutoff, claimed or Members()
        self._date = schema.name("date") if rule.since or rule.until else None
        self._days = str(rule.since or "0000"), str(rule.until or "9999-12-31")
        self.members = Members()
        self.tree = merkle.Tree()
        self.left_out: Counter[str] = Counter()

    def take(self, batch: Event, versions: Sequence[Version]) -> list[Version]:
        """Those of the next batch's records that belong to the snapshot."""
        chosen: list[Version] = []
        if batch.order > self._cutoff:
            return chosen
        replaced = self._verifier.replaced
        for position, version in enumerate(versions):
            if replaced and replaced.get(version[:2], self._cutoff + 1) <= self._cutoff:
                continue
            if version.content is None:
                reason = None if self._claimed.holds(batch.id, position) else ERASED
            else:
                reason = self._reason(values_in(version.content, version.uid))
            if reason:
                self.left_out[reason] += 1
            else:
                self.members.add(batch.id, position)
                self.tree.append(version.leaf_hash)
                chosen.append(version)
        return chosen

    def erased_in(self, versions: Sequence[Version]) -> list[int]:
        """The positions of the batch's erased records that were current at the cut-off."""
        replaced, after = self._verifier.replaced, self._cutoff + 1
        return [
            position
            for position, version in enumerate(versions if self._verifier.erased else ())
            if version.content is None and replaced.get(version[:2], after) >= after
        ]

    def _reason(self, values: Mapping[str, str]) -> str | None:
        if self._date and not self._days[0] <= values.get(self._date, "")[:10] <= self._days[1]:
            return "outside the date range"
        if self._rule.needs_outcome and self._schema.is_bad(values) is None:
            return "no outcome yet"
        return None
