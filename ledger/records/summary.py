"""What an import did, counted row by row."""

from collections import Counter
from collections.abc import Iterator

from pydantic import Field

from scoretrail.ledger.errors import BadInput, Conflict, Problem
from scoretrail.ledger.formats.schema import BLANK, Schema
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.messages import Command, Message, MessageText
from scoretrail.ledger.records.maturity import LoanAges
from scoretrail.ledger.records.portfolios import Portfolio
from scoretrail.ledger.records.row_classifier import RowResult
from scoretrail.ledger.tapes.headers import listing
from scoretrail.ledger.tapes.tape import Skipped, Tape

MAX_PROBLEMS, MAX_NAMED = 20, 10_000
_WHOLE_TAPE = 100
"""Fewer loans do not show where a book's dates stop."""
_MEANS = {
    "open": "which is taken for a loan that is still open",
    "not-booked": "which is taken for an application that was never booked",
    "unsaid": "which counts as no outcome yet",
}


class Summary(Frozen):
    """received = registered + duplicates + amended + rejected."""

    portfolio: str
    dry_run: bool
    received: int
    registered: int
    duplicates: int
    amended: int
    rejected: int
    erased: int
    """Rejected, because the record was erased."""
    identical: int
    """Kept, although an earlier row of the file has the same content (with no key only)."""
    superseded: int
    """Duplicates of a version that has since been amended."""
    reverted: int
    """Amended back to the content of an earlier version."""
    elsewhere: int
    """Duplicates of what another installation has registered."""
    bad: int
    good: int
    no_outcome: int
    not_booked: int = 0
    """Applications that never became loans. They do not count as having no outcome."""
    cured: int = 0
    """Of the bad loans, those whose default is dated although their label is not bad."""
    no_longer_bad: int = 0
    """Loans that were bad until this amendment."""
    no_longer_bad_keys: tuple[str, ...] = ()
    """The keys of the first of those."""
    remarks: tuple[MessageText, ...] = ()
    """All that is to be said of these outcomes and their dates, in sentences."""
    new_labels: dict[str, int]
    """Rows with no outcome, by each label of the target that the portfolio did not list before."""
    changed_columns: dict[str, int]
    """How many amendments change each."""
    problems: tuple[Problem, ...]
    skipped: tuple[Skipped, ...]
    schema_version: int
    schema_changed: bool
    definition: Schema = Field(repr=False)


class Tally:
    def __init__(self, portfolio: Portfolio, before: Portfolio | None) -> None:
        self._known, self._labels = before.schema.labels if before else (), Counter[str]()
        self._portfolio, self._schema = portfolio, portfolio.schema
        self._counts: Counter[object] = Counter()
        self._changed = Counter[str]()
        self._problems: list[Problem] = []
        self._ages, self._no_longer_bad = LoanAges(self._schema), list[str]()

    def add(self, result: RowResult) -> None:
        self._counts[result.status] += 1
        if result.note:
            self._counts[result.note] += 1
        if result.past:
            self._changed.update(change.column for change in result.changes())
        if result.problems:
            self._problems += result.problems[: MAX_PROBLEMS - len(self._problems)]
        elif result.status != "erased":
            self._add_outcome(result)

    def _add_outcome(self, result: RowResult) -> None:
        schema, values = self._schema, result.row.values
        standing, label = schema.standing(values), schema.label_of(values)
        self._counts[standing] += 1
        self._ages.add(values)
        if standing == "bad":
            if schema.standing_of(label) != "bad":
                self._counts["cured"] += 1
            return
        if standing != "good" and label != BLANK and label not in self._known:
            self._labels[label[:100]] += 1
        if result.past and schema.is_bad(result.past[-1]):
            self._no_longer_bad.append(", ".join(values[name] for name in schema.names("key")))

    def _remarks(self) -> Iterator[str]:
        schema = self._schema
        for label, count in self._labels.most_common(MAX_PROBLEMS):
            yield f"{count:,} have the new label {label!r}, {_MEANS[schema.standing_of(label)]}."
        if any(schema.standing_of(label) == "unsaid" for label in self._labels):
            yield Message(
                "Say what each means with {revising}, and {option.bad}, {option.good}, "
                "{option.open} or {option.not_booked}.",
                revising=Command("portfolios revise"),
            )
        if cured := self._counts["cured"]:
            signs = [f"a {name}" for name in schema.meaning("default-date")]
            signs += [
                f"{c.name} of {n} or more"
                for c in schema.columns
                if (n := c.known.default_at.value)
            ]
            had = " or ".join(signs)
            yield f"{cured:,} are not labelled bad, but count as bad since they have {had}."
        if self._no_longer_bad:
            count, keys = len(self._no_longer_bad), listing(self._no_longer_bad, MAX_PROBLEMS)
            yield f"{count:,} were bad and no longer are: {keys}. " + Message(
                "That is right for a correction. A loan that was cured must stay bad: for that, "
                "import the tape again with {switch.cured}."
            )
        if schema.tape_date or self._ages.loans.total() >= _WHOLE_TAPE:
            yield from self._ages.dates_beyond(self._ages.outcome_date())

    def check(self, *, skip_invalid: bool) -> None:
        if not self._counts:
            raise BadInput("The file has a header but no rows.")
        invalid, conflicts = self._counts["invalid"], self._counts["conflict"]
        if (invalid or conflicts) and not skip_invalid:
            faults = {"invalid": invalid, "in conflict": conflicts}
            said = " and ".join(f"{count:,} {fault}" for fault, count in faults.items() if count)
            advice = Message("Mend them, or use {switch.skip_invalid} to register the others.")
            error = BadInput if invalid else Conflict
            raise error(f"Nothing was registered. Rows: {said}. " + advice, self._problems)

    def summary(self, tape: Tape, *, dry_run: bool, schema_changed: bool) -> Summary:
        counts = self._counts
        rejected = counts["invalid"] + counts["conflict"] + counts["erased"]
        return Summary(
            portfolio=self._portfolio.name,
            dry_run=dry_run,
            received=counts["registered"] + counts["duplicate"] + counts["amended"] + rejected,
            registered=counts["registered"],
            duplicates=counts["duplicate"],
            amended=counts["amended"],
            rejected=rejected,
            erased=counts["erased"],
            identical=counts["identical"],
            superseded=counts["superseded"],
            reverted=counts["reverted"],
            elsewhere=counts["elsewhere"],
            bad=counts["bad"],
            good=counts["good"],
            no_outcome=counts["open"] + counts["unsaid"],
            not_booked=counts["not-booked"],
            cured=counts["cured"],
            no_longer_bad=len(self._no_longer_bad),
            no_longer_bad_keys=tuple(self._no_longer_bad[:MAX_NAMED]),
            remarks=tuple(self._remarks()),
            new_labels=dict(self._labels.most_common(MAX_PROBLEMS)),
            changed_columns=dict(self._changed.most_common()),
            problems=tuple(self._problems),
            skipped=tuple(tape.skipped),
            schema_version=len(self._portfolio.versions),
            schema_changed=schema_changed,
            definition=self._schema,
        )
