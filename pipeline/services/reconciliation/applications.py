"""Holds the lender's own list of applications against the decisions, in both directions."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Any, BinaryIO, NamedTuple

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.messages import COMMAND_LINE, Option
from scoretrail.ledger.records.summary import MAX_PROBLEMS
from scoretrail.ledger.tapes.headers import match_columns
from scoretrail.ledger.tapes.opening import open_tape
from scoretrail.ledger.tapes.options import Expected, Reading
from scoretrail.ledger.tapes.rows import Row, Rows
from scoretrail.pipeline.services.reconciliation.book import Book, Decided
from scoretrail.pipeline.services.reconciliation.comparing import Applicants, Comparer, Key
from scoretrail.pipeline.services.reconciliation.figures import Difference, Item, Kind
from scoretrail.pipeline.services.reconciliation.loans import ERASED, OUTSIDE, Period, day_of

EARLIER = "from before the first approval"


class ListFile(NamedTuple):
    content: BinaryIO
    name: str
    reading: Reading

    def sha256(self) -> str:
        self.content.seek(0)
        digest = hashlib.sha256()
        while chunk := self.content.read(1 << 20):
            digest.update(chunk)
        return digest.hexdigest()

    def options(self) -> str:
        words = []
        for name, value in self.reading.model_dump(exclude_defaults=True).items():
            if name == "columns":
                words.append(Option(name, placeholder="FILE"))
            elif isinstance(value, dict):
                words += [Option(name, f"{one}={other}") for one, other in value.items()]
            else:
                words += [Option(name, e) for e in ([value] if isinstance(value, str) else value)]
        return " ".join(map(COMMAND_LINE.option, words))


class Applications:
    def __init__(
        self, file: ListFile, book: Book, applicants: Applicants, comparer: Comparer
    ) -> None:
        """The list needs the key or, where there is none, all that the decisions rest on."""
        self._book, self._applicants, self._comparer = book, applicants, comparer
        schema, keys = book.schema, book.schema.names("key")
        tape = open_tape(file.content, file.name, file.reading, Expected.of(schema))
        present = {each.name for each in match_columns(tape.headers, schema.columns).values()}
        read = {name for made in book.decisions for name in made.terms.read}
        needed = keys or [name for name in schema.names() if name in read]
        columns = present & {*read, *needed, *filter(None, [schema.origination])}
        try:
            self.rows = list(Rows(tape, schema, [*needed, *columns - {*needed}], keys))
            if problems := [each for row in self.rows for each in row.problems]:
                raise BadInput("The applications cannot be read.", problems[:MAX_PROBLEMS])
        except BadInput as refusal:
            raise refusal.within(file.name) from None
        self.set_aside = Counter[str]()
        self._listed: set[Decided] = set()

    def check(
        self, period: Period, erased: Collection[int], history: Collection[Key]
    ) -> Iterator[Item]:
        """`erased` are the numbers of the rows that are erased applicants."""
        for row in self.rows:
            tries = self._tries(row)
            self._listed.update(tries)
            if reason := self._reason_to_set_aside(row, tries, period, erased, history):
                self.set_aside[reason] += 1
            elif not tries:
                yield self._item("never-decided", row)
            else:
                yield from self._misstated(row, tries)
        keyless = ([made] for made in self._applicants.keyless)
        for own in (*self._applicants.by_key.values(), *keyless):
            within = [made for made in own if period.holds(made.time)]
            if within and own[0] not in self._listed:
                key = self._applicants.named_key(within[-1].values)
                note = "" if key else "It has no key, and no row has its values."
                yield Item(kind="unlisted", key=key, note=note, **_about(within[-1]))

    def _tries(self, row: Row) -> Sequence[Decided]:
        return self._applicants.keyed(row.values) or self._applicants.alike(row.values)

    def _reason_to_set_aside(
        self,
        row: Row,
        tries: Sequence[Decided],
        period: Period,
        erased: Collection[int],
        history: Collection[Key],
    ) -> str | None:
        if tries:
            return None if any(period.holds(made.time) for made in tries) else OUTSIDE
        if row.number in erased:
            return ERASED
        day, first = day_of(self._book.schema, row.values), self._book.first_approval
        identity = self._applicants.identity(row.values)
        if (identity and identity in history) or (day and first and day < first.anchor.time.date()):
            return EARLIER
        return OUTSIDE if day and not period.holds_day(day) else None

    def _misstated(self, row: Row, tries: Sequence[Decided]) -> Iterator[Item]:
        """A list may have the applicant's first values or their last, so any try may agree.

        A blank there contradicts nothing, since a bureau may have given the value afterwards.
        """
        differences: tuple[Difference, ...] = ()
        for made in tries:
            names = [name for name in made.terms.read if name in row.values]
            found = self._comparer.differences(names, made.values, row.values)
            counter = made.counter_offer
            offered = counter and (counter.column, counter.value)
            differences = tuple(each for each in found if (each.column, each.found) != offered)
            if not differences:
                return
        yield self._item("misstated", row, differences=differences, **_about(tries[-1]))

    def _item(self, kind: Kind, row: Row, **more: Any) -> Item:
        return Item(kind=kind, key=self._applicants.named_key(row.values), row=row.number, **more)


def _about(made: Decided) -> dict[str, Any]:
    return {"decision_id": made.id, "decided": made.time, "outcome": made.outcome}
