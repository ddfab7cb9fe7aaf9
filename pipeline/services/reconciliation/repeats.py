"""Applicants who were decided more than once, and what changed between their tries."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import dropwhile, pairwise

from scoretrail.pipeline.services.reconciliation.book import Book, Decided
from scoretrail.pipeline.services.reconciliation.comparing import Applicants, Comparer
from scoretrail.pipeline.services.reconciliation.figures import Item, Kind, Try
from scoretrail.pipeline.services.reconciliation.loans import Period


class Repeats:
    def __init__(self, book: Book, applicants: Applicants, comparer: Comparer) -> None:
        self._book, self._applicants, self._comparer = book, applicants, comparer

    def within(self, period: Period) -> Iterator[Item]:
        """Of those with a second or later try in the period. Each has all its tries."""
        for tries in self._applicants.by_key.values():
            if any(period.holds(made.time) for made in tries[1:]):
                yield self._of_one_key(tries)
        for declined, approved in self._under_another_key():
            if period.holds(approved.time):
                key = ", ".join(self._applicants.key(declined.values)) or "no key"
                yield self._item("reapplied", [declined, approved], f"Declined under {key}.")

    def _of_one_key(self, tries: Sequence[Decided]) -> Item:
        """Asking for less is an honest way from a decline to an approval."""
        declined, note = None, ""
        for made in tries:
            if made.outcome == "decline":
                declined = made
            elif made.outcome == "approve" and declined:
                changed = {each.column for each in self._comparer.changes(declined, made)}
                if changed - made.terms.request:
                    return self._item("turned", tries, "A decline became an approval.")
                cause = "for another request" if changed else _cause(declined, made)
                declined, note = None, f"A decline became an approval, {cause}."
        return self._item("repeated", tries, note)

    def _under_another_key(self) -> Iterator[tuple[Decided, Decided]]:
        """A borrower's decline, and the approval that came next."""
        if (column := self._book.schema.name("borrower")) is None:
            return
        by_borrower, identity = defaultdict[str, list[Decided]](list), self._applicants.identity
        for made in self._book.decisions:
            if borrower := self._comparer.meant(column, made.values.get(column)):
                by_borrower[borrower].append(made)
        for one, other in (pair for own in by_borrower.values() for pair in pairwise(own)):
            is_same = identity(one.values) and identity(one.values) == identity(other.values)
            if (one.outcome, other.outcome) == ("decline", "approve") and not is_same:
                yield one, other

    def _item(self, kind: Kind, tries: Sequence[Decided], note: str) -> Item:
        changes = [(), *(self._comparer.changes(*pair) for pair in pairwise(tries))]
        shown = tuple(
            Try(decision_id=e.id, time=e.time, outcome=e.outcome, by=e.steps[-1].by, changes=own)
            for e, own in zip(tries, changes, strict=True)
        )
        last, from_decline = tries[-1], dropwhile(lambda made: made.outcome != "decline", tries)
        return Item(
            kind=kind,
            key=self._applicants.named_key(last.values),
            decision_id=last.id,
            decided=last.time,
            outcome=last.outcome,
            tries=shown,
            became_approval="approve" in (made.outcome for made in from_decline),
            note=note,
        )


def _cause(declined: Decided, approved: Decided) -> str:
    """Of two outcomes for the same values."""
    if declined.steps[1:] or approved.steps[1:]:
        return "after an override"
    is_one_policy = declined.terms.policy is approved.terms.policy
    return "on the same values" if is_one_policy else "under another policy"
