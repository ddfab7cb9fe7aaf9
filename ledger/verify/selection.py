"""Applies a snapshot's rule to records. Taking a snapshot and checking one both use it.

It proves nothing by itself. It is given only records that `records` has proved.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from scoretrail.ledger.formats import merkle
from scoretrail.ledger.formats.exact_json import values_in
from scoretrail.ledger.formats.manifests import Rule
from scoretrail.ledger.formats.maturity import NO_OUTCOME, NOT_BOOKED
from scoretrail.ledger.formats.members import Members
from scoretrail.ledger.formats.population import OUTSIDE, folded_value
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.formats.targets import TableOutcomes
from scoretrail.ledger.verify.history import Event
from scoretrail.ledger.verify.records import RecordVerifier, Version

ERASED = "erased"
OUT_OF_RANGE = "outside the date range"
_NOT_ABOUT_MATURITY = (OUT_OF_RANGE, OUTSIDE, NOT_BOOKED)
"""Any other reason to leave a record out says that its loan is still open or too young."""
_DAY_LENGTH = len("2026-03-31")


class Selection:
    """The records that a rule has selected so far, as it is given one batch after another."""

    def __init__(
        self,
        verifier: RecordVerifier,
        schema: Schema,
        rule: Rule,
        cutoff: int,
        outcomes: TableOutcomes | None,
        claimed: Members | None = None,
        *,
        keep_immature: bool = False,
    ) -> None:
        """`cutoff` is the place on the chain of the snapshot's last batch.

        `outcomes` are needed if the rule takes them from a related table.
        The rule cannot be applied to an erased record. One is selected if it is among the members
        that a committed snapshot has `claimed`.
        """
        self._verifier = verifier
        self._schema = schema
        self._rule = rule
        self._cutoff = cutoff
        self._outcomes = outcomes
        self._claimed = claimed or Members()
        self._keep_immature = keep_immature
        self._date_column = schema.name("date") if rule.since or rule.until else None
        self._first_day = str(rule.since or "0000")
        self._last_day = str(rule.until or "9999-12-31")
        self.members = Members()
        self.tree = merkle.Tree()
        self.left_out: Counter[str] = Counter()
        """How many records were left out, by the reason."""
        self.named: Counter[tuple[str, str]] = Counter()
        """For each column and value in the rule's conditions, how many records have it."""
        self.immature: list[Version] = []
        """With `keep_immature`, the records that were left out as open or too young."""
        self.applications: set[bytes] = set()
        """The UIDs of the selected records that were never booked. `left_out` counts them too."""

    def take(self, batch: Event, versions: Sequence[Version]) -> list[Version]:
        """Apply the rule to the next batch, and return the records that it selects."""
        selected = []
        for position, version in self._current(versions):
            if version.content is None:
                reason = None if self._claimed.holds(batch.id, position) else ERASED
            else:
                values = values_in(version.content, version.uid)
                reason = self.reason_to_leave_out(values)
                if self._rule.where:
                    self._count_named(values)
                if reason and self._keep_immature and reason not in _NOT_ABOUT_MATURITY:
                    self.immature.append(version)
                if reason == NOT_BOOKED and self._rule.holds_application(self._schema, values):
                    self.applications.add(version.uid)
            if reason:
                self.left_out[reason] += 1
            if not reason or version.uid in self.applications:
                self.members.add(batch.id, position)
                selected.append(version)
        self.tree.extend([version.leaf_hash for version in selected])
        return selected

    def preview(self, versions: Sequence[Version]) -> Iterator[dict[str, str]]:
        """The values of the records that `take` would select. The selection stays as it is."""
        for _, version in self._current(versions):
            if version.content:
                values = values_in(version.content, version.uid)
                if not self.reason_to_leave_out(values):
                    yield values

    def erased_in(self, versions: Sequence[Version]) -> list[int]:
        """The positions of a batch's erased records that were current at the cut-off."""
        if not self._verifier.erased:
            return []
        return [position for position, each in self._current(versions) if each.content is None]

    def _current(self, versions: Sequence[Version]) -> Iterable[tuple[int, Version]]:
        """Each version that had not been amended by the cut-off, with its position."""
        if not self._verifier.replaced:
            return enumerate(versions)
        current = []
        for position, version in enumerate(versions):
            amended_at = self._verifier.replaced.get((version.uid, version.number))
            if amended_at is None or amended_at > self._cutoff:
                current.append((position, version))
        return current

    def reason_to_leave_out(self, values: Mapping[str, str]) -> str | None:
        """This is the rule itself."""
        rule, schema = self._rule, self._schema
        if self._date_column:
            day = values.get(self._date_column, "")[:_DAY_LENGTH]
            if not self._first_day <= day <= self._last_day:
                return OUT_OF_RANGE
        for condition in rule.where:
            if not condition.holds(schema, values):
                return OUTSIDE
        standing = schema.standing(values) if rule.needs_outcome else None
        if standing == "not-booked":
            return NOT_BOOKED
        if rule.observed and self._outcomes:
            return self._outcomes.outcome(rule.observed, schema, values).left_out
        if rule.maturity:
            return rule.maturity.reason_to_leave_out(schema, values)
        return NO_OUTCOME if standing in ("open", "unsaid") else None

    def _count_named(self, values: Mapping[str, str]) -> None:
        for condition in self._rule.where:
            value = folded_value(values.get(condition.column, ""))
            if value in condition.values:
                self.named[condition.column, value] += 1
