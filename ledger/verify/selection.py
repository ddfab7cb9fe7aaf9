"""A snapshot's rule, applied to verified records. Taking a snapshot and auditing one share it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from scoretrail.ledger.formats import merkle
from scoretrail.ledger.formats.exact_json import values_in
from scoretrail.ledger.formats.manifests import Rule
from scoretrail.ledger.formats.maturity import NO_OUTCOME, NOT_BOOKED
from scoretrail.ledger.formats.members import Members
from scoretrail.ledger.formats.population import OUTSIDE, folded_value
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.verify.history import Event
from scoretrail.ledger.verify.records import RecordVerifier, Version

ERASED, OUT_OF_RANGE = "erased", "outside the date range"
_BEYOND = OUT_OF_RANGE, OUTSIDE, NOT_BOOKED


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
        self.named: Counter[tuple[str, str]] = Counter()
        """How many records, selected or not, have each column's value that the rule names."""
        self.immature: list[Version] | None = None
        """If it is a list, it gains the records in the date range that are open or too young."""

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
                reason = self._reason(values := values_in(version.content, version.uid))
                for each in self._rule.where:
                    if (value := folded_value(values.get(each.column, ""))) in each.values:
                        self.named[each.column, value] += 1
            if reason:
                self.left_out[reason] += 1
                if self.immature is not None and version.content and reason not in _BEYOND:
                    self.immature.append(version)
            else:
                self.members.add(batch.id, position)
                self.tree.append(version.leaf_hash)
                chosen.append(version)
        return chosen

    def values_of(self, versions: Sequence[Version]) -> Iterator[dict[str, str]]:
        """Of those of a batch's records that the rule would select, without selecting them."""
        replaced, after = self._verifier.replaced, self._cutoff + 1
        for version in versions:
            if version.content and replaced.get(version[:2], after) >= after:
                values = values_in(version.content, version.uid)
                if not self._reason(values):
                    yield values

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
            return OUT_OF_RANGE
        for condition in self._rule.where:
            if not condition.holds(self._schema, values):
                return OUTSIDE
        if self._rule.needs_outcome and self._schema.standing(values) == "not-booked":
            return NOT_BOOKED
        if self._rule.maturity:
            return self._rule.maturity.reason_to_leave_out(self._schema, values)
        if self._rule.needs_outcome and self._schema.is_bad(values) is None:
            return NO_OUTCOME
        return None
