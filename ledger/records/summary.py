"""What an import did, counted row by row."""

from collections import Counter

from pydantic import Field

from scoretrail.ledger.errors import BadInput, Conflict, Problem
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.records.portfolios import Portfolio
from scoretrail.ledger.records.row_classifier import RowResult
from scoretrail.ledger.tapes.tape import Skipped, Tape

MAX_PROBLEMS = 20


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
        self._target = self._schema.name("target") or ""

    def add(self, result: RowResult) -> None:
        self._counts[result.status] += 1
        if result.note:
            self._counts[result.note] += 1
        if result.past:
            self._changed.update(change.column for change in result.changes())
        if result.problems:
            self._problems += result.problems[: MAX_PROBLEMS - len(self._problems)]
        elif result.status != "erased":
            self._counts[is_bad := self._schema.is_bad(result.row.values)] += 1
            label = result.row.values.get(self._target) if is_bad is None else None
            if label and label not in self._known:
                self._labels[label[:100]] += 1

    def check(self, *, skip_invalid: bool) -> None:
        if not self._counts:
            raise BadInput("The file has a header but no rows.")
        invalid, conflicts = self._counts["invalid"], self._counts["conflict"]
        if (invalid or conflicts) and not skip_invalid:
            faults = {"invalid": invalid, "in conflict": conflicts}
            said = " and ".join(f"{count:,} {fault}" for fault, count in faults.items() if count)
            advice = "Mend them, or use --skip-invalid to register the others."
            error = BadInput if invalid else Conflict
            raise error(f"Nothing was registered. Rows: {said}. {advice}", self._problems)

    def summary(self, tape: Tape, *, dry_run: bool, schema_changed: bool) -> Summary:
        counts = self._counts
        rejected = counts["invalid"] + counts["conflict"] + counts["erased"]
        same = (
            "registered",
            "amended",
            "erased",
            "identical",
            "superseded",
            "reverted",
            "elsewhere",
        )
        return Summary(
            portfolio=self._portfolio.name,
            dry_run=dry_run,
            received=counts["registered"] + counts["duplicate"] + counts["amended"] + rejected,
            duplicates=counts["duplicate"],
            rejected=rejected,
            **{name: counts[name] for name in same},
            bad=counts[True],
            good=counts[False],
            no_outcome=counts[None],
            new_labels=dict(self._labels.most_common(MAX_PROBLEMS)),
            changed_columns=dict(self._changed.most_common()),
            problems=tuple(self._problems),
            skipped=tuple(tape.skipped),
            schema_version=len(self._portfolio.versions),
            schema_changed=schema_changed,
            definition=self._schema,
        )
