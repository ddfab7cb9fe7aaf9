"""Holds each booked loan against the decision on which it rests."""

from collections.abc import Collection, Iterator, Sequence
from decimal import Decimal
from typing import Any

from scoretrail.ledger.formats.decisions import Outcome
from scoretrail.pipeline.services.reconciliation.book import Book, Decided, Registered, Step, Values
from scoretrail.pipeline.services.reconciliation.comparing import Applicants, Comparer
from scoretrail.pipeline.services.reconciliation.figures import Difference, Item, Kind
from scoretrail.pipeline.services.reconciliation.loans import Loan, day_of

_UNAPPROVED: dict[Outcome, Kind] = {"decline": "declined", "refer": "unsettled"}


class Bookings:
    """Give it each loan with `check`."""

    def __init__(
        self,
        book: Book,
        applicants: Applicants,
        comparer: Comparer,
        servicing: Collection[str],
    ) -> None:
        """`servicing` are the columns that change as loans run."""
        self._schema, self._applicants, self._comparer = book.schema, applicants, comparer
        self._servicing = servicing
        self.taken: set[Decided] = set()
        """The decisions on which a loan rests. Each serves only one."""
        self.at_counter_offer = 0
        self.compared: set[str] = set()
        self.serviced: list[Item] = []
        """Of the loans whose values have moved as they ran."""
        self.unlimited = 0
        """The loans that were offered a limit, under a policy that says not what it bounds."""

    def check(self, loan: Loan) -> list[Item]:
        tries = self._applicants.keyed(loan.values) or self._keyless(loan)
        if not tries:
            return [self.item("undecided", loan)]
        made = self._governing(loan, tries)
        self.taken.add(made)
        self.at_counter_offer += self._takes_counter_offer(loan, made)
        return [
            *self._about_approval(loan, made, tries),
            *self._about_values(loan, made),
            *self._about_limit(loan, made),
        ]

    def item(self, kind: Kind, loan: Loan, made: Decided | None = None, **more: Any) -> Item:
        first = loan.versions[0].version
        fields = {"uid": first.uid.hex(), "version": first.number, "booked": loan.day}
        if made:
            more |= {"decision_id": made.id, "decided": made.time, "outcome": made.outcome}
        return Item(kind=kind, key=self._applicants.named_key(loan.values), **fields | more)

    def about_unbooked(self, versions: Sequence[Registered]) -> Item | None:
        """An application has no balance that could move."""
        first, last = versions[0].version.values(), versions[-1].version.values()
        names = [n for n in sorted(self._servicing) if self._comparer.number(n, first.get(n))]
        if not (moved := self._comparer.differences(filter(last.get, names), first, last)):
            return None
        uid, key = versions[0].version.uid.hex(), self._applicants.named_key(first)
        number = versions[-1].version.number
        return Item(kind="unbooked-serviced", key=key, uid=uid, version=number, differences=moved)

    def _keyless(self, loan: Loan) -> list[Decided]:
        """Those with its values may be of several people, so any approval among them will do."""
        alike = self._applicants.alike(loan.values, self.taken)
        timely = (made for made in alike if loan.follows(made.steps[-1]))
        return [e for e in timely if self._outcome(loan, e, e.steps) == "approve"] or alike

    def _governing(self, loan: Loan, tries: Sequence[Decided]) -> Decided:
        """The last decision before the booking, or else the last of all.

        An earlier approval of just these values stands too, if the applicant has since only been
        approved again or asked for another amount.
        """
        earlier = [made for made in tries if loan.follows(made.steps[0])]
        if not earlier:
            return tries[-1]
        for place, made in reversed(list(enumerate(earlier))):
            is_approved = self._outcome(loan, made, made.steps) == "approve"
            if is_approved and not self._differences(loan, made):
                if all(self._leaves_standing(made, later) for later in earlier[place + 1 :]):
                    return made
                break
        return earlier[-1]

    def _leaves_standing(self, approval: Decided, later: Decided) -> bool:
        changed = {each.column for each in self._comparer.changes(approval, later)}
        return later.outcome == "approve" or bool(changed and changed <= later.terms.request)

    def _takes_counter_offer(self, loan: Loan, made: Decided) -> bool:
        """A person's decline withdraws the counter-offer."""
        counter, is_withdrawn = made.counter_offer, made.outcome == "decline" and made.steps[1:]
        if counter is None or is_withdrawn:
            return False
        column, booked = counter.column, loan.values.get(counter.column)
        if self._comparer.meant(column, booked) == counter.value:
            return True
        offered_less = self._is_less(column, counter.value, made.values.get(column))
        return offered_less and self._is_less(column, booked, counter.value)

    def _is_less(self, column: str, value: str | None, other: str | None) -> bool:
        one, another = (self._comparer.number(column, each) for each in (value, other))
        return one is not None and another is not None and 0 < one < another

    def _drew_less(self, made: Decided, each: Difference) -> bool:
        """Only the policy says which column is the amount that was asked for."""
        policy, grid = made.terms.policy, made.terms.policy.counter_offer
        is_amount = each.column == (policy.requested or (grid and grid.column))
        return is_amount and self._is_less(each.column, each.found, each.decided)

    def _outcome(self, loan: Loan, made: Decided, steps: Sequence[Step]) -> Outcome:
        return "approve" if self._takes_counter_offer(loan, made) else steps[-1].outcome

    def _about_approval(
        self, loan: Loan, made: Decided, tries: Sequence[Decided]
    ) -> Iterator[Item]:
        by_then = [step for step in made.steps if loan.follows(step)]
        then = self._outcome(loan, made, by_then) if by_then else None
        now = self._outcome(loan, made, made.steps)
        if then == now == "approve":
            return
        since = (step for each in tries for step in each.steps if not loan.follows(step))
        later = next((step for step in since if step.outcome == "approve"), None)
        notes = [] if by_then else ["It was decided only after the booking."]
        if later:
            notes = [f"It was approved afterwards, on {later.time:%Y-%m-%d}."]
        if made.steps[1:] and now != "approve":
            when = "before" if loan.follows(made.steps[-1]) else "after"
            notes.append(f"{made.steps[-1].by} overrode the model {when} the booking.")
        elif made.counter_offer and now != "approve":
            counter = made.counter_offer
            notes.append(f"The counter-offer was {counter.value} for {counter.column}.")
        if self._schema.standing(loan.versions[-1].version.values()) == "not-booked":
            notes.append("An amendment has since labelled it as never booked.")
        if (claimed := day_of(self._schema, loan.values)) and not loan.dated:
            notes.append(f"Its own date, {claimed}, cannot be right.")
        kind = "declined" if then == "decline" else _UNAPPROVED.get(now, "approved-late")
        yield self.item(kind, loan, made, note=" ".join(notes))

    def _decided(self, loan: Loan, made: Decided) -> Values:
        counter = made.counter_offer
        if counter and counter.value and self._takes_counter_offer(loan, made):
            return {**made.values, counter.column: counter.value}
        return made.values

    def _differences(self, loan: Loan, made: Decided) -> tuple[Difference, ...]:
        names = self._columns(loan, made)
        return self._comparer.differences(names, self._decided(loan, made), loan.values)

    def _columns(self, loan: Loan, made: Decided) -> list[str]:
        """A blank is a difference only in a column on which the decision rests."""
        return [n for n in self._comparer.columns(made) if n in loan.values or n in made.terms.read]

    def _about_values(self, loan: Loan, made: Decided) -> Iterator[Item]:
        names, at_booking = self._columns(loan, made), self._differences(loan, made)
        self.compared.update(names)
        if at_booking:
            now = loan.versions[-1].version.values()
            amended = [
                f"{each.column} was later amended to {now.get(each.column, 'a blank')}."
                for each in at_booking
                if now.get(each.column) != each.found
            ]
            note = " ".join(amended)
            is_less = all(self._drew_less(made, each) for each in at_booking)
            kind: Kind = "drew-less" if is_less else "other-values"
            yield self.item(kind, loan, made, differences=at_booking, note=note)
        wrong = [each.column for each in at_booking if not self._drew_less(made, each)]
        agreed = [name for name in names if name not in wrong]
        yield from self._about_amendments(loan, made, agreed)

    def _about_amendments(self, loan: Loan, made: Decided, names: Sequence[str]) -> Iterator[Item]:
        """Each column's largest change counts, although a later version may have undone it."""
        decided = self._decided(loan, made)
        changes = [
            (each, later.version.number)
            for later in loan.versions[1:]
            if (values := later.version.values())
            for each in self._comparer.differences(filter(values.get, names), decided, values)
            if each.found != loan.values.get(each.column)
        ]
        changes.sort(key=lambda change: -change[0].size)
        largest: dict[Kind, dict[str, tuple[Difference, int]]] = {}
        for each, version in changes:
            kind: Kind = "serviced" if self._is_servicing(made, each) else "amended"
            largest.setdefault(kind, {}).setdefault(each.column, (each, version))
        for kind, by_column in largest.items():
            differences, versions = zip(*by_column.values(), strict=True)
            item = self.item(kind, loan, made, differences=differences, version=versions[0])
            if kind == "serviced":
                self.serviced.append(item)
            else:
                yield item

    def _is_servicing(self, made: Decided, change: Difference) -> bool:
        """No servicing raises the amount that was asked for."""
        column, number = change.column, self._comparer.number
        old, new = number(column, change.decided), number(column, change.found)
        is_raised = column in made.terms.request and (new or 0) > (old or 0)
        return column in self._servicing and not is_raised

    def _about_limit(self, loan: Loan, made: Decided) -> Iterator[Item]:
        """Every version counts, since no servicing may raise a loan above its limit."""
        limit, column = made.limit, made.terms.policy.requested
        if made.counter_offer and self._takes_counter_offer(loan, made):
            limit = made.counter_offer.offer.limit if made.counter_offer.offer else None
        elif made.outcome != "approve" and not made.was_offered:
            return
        if limit is None or column is None:
            self.unlimited += limit is not None
            return
        amounts = [
            (Decimal(amount), -each.version.number, amount)
            for each in loan.versions
            if self._comparer.number(column, amount := each.version.values().get(column, ""))
        ]
        if not amounts or max(amounts)[0] <= Decimal(limit):
            return
        most, number, amount = max(amounts)
        asked = made.values.get(column, "")
        is_allowed = made.outcome == "approve" and bool(made.steps[1:])
        is_allowed &= bool(self._comparer.number(column, asked)) and most <= Decimal(asked)
        yield self.item(
            "limit-overridden" if is_allowed else "above-limit",
            loan,
            made,
            version=-number,
            differences=(self._comparer.difference(column, limit, amount),),
            note=f"{made.steps[-1].by} approved {asked}." if is_allowed else "",
        )
