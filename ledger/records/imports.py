"""Importing a tape. It is one database transaction, so a refused file registers nothing."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field
from sqlalchemy import Connection

from scoretrail.ledger.errors import BadInput, Conflict, Problem
from scoretrail.ledger.formats.frozen import Frozen
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import portfolios
from scoretrail.ledger.records.batching import Batcher
from scoretrail.ledger.records.intake import Intake, Ruling
from scoretrail.ledger.records.portfolios import Portfolio
from scoretrail.ledger.tapes.inference import infer_schema, revise_schema
from scoretrail.ledger.tapes.options import Roles
from scoretrail.ledger.tapes.rows import Rows
from scoretrail.ledger.tapes.tape import Skipped, Tape

MAX_PROBLEMS = 20
DEFAULT_REASON = "The provider sent other content."
Reason = Annotated[str, Field(min_length=1, max_length=1000)]


class Switches(Frozen):
    """What an import may do."""

    add_columns: bool = False
    amend: bool = False
    reason: Reason = DEFAULT_REASON
    reopen: bool = False
    skip_invalid: bool = False
    dry_run: bool = False


class Terms(Switches):
    roles: Roles = Roles()
    definition: Schema | None = None
    """A schema to use in place of the inferred or current one."""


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
    bad: int
    good: int
    no_outcome: int
    batches: int
    problems: tuple[Problem, ...]
    skipped: tuple[Skipped, ...]
    schema_version: int
    schema_changed: bool
    definition: Schema


class Watcher:
    """Hears of an import's progress."""

    def ruled(self, ruling: Ruling) -> None:
        """A row has been looked at. It stands only if the import returns."""

    def checked(self) -> None:
        """Every row has been looked at. Raising here still leaves nothing registered."""

    def waiting(self, transactions: int) -> None:
        """So many transactions are still to be sent."""


@dataclass
class _Tally:
    counts: Counter[object] = field(default_factory=Counter)
    problems: list[Problem] = field(default_factory=list)

    def add(self, ruling: Ruling, schema: Schema) -> None:
        self.counts[ruling.status] += 1
        if ruling.note:
            self.counts[ruling.note] += 1
        if ruling.problems:
            self.problems += ruling.problems[: MAX_PROBLEMS - len(self.problems)]
        elif ruling.status != "erased":
            self.counts[schema.is_bad(ruling.row.values)] += 1

    def refuse_problems(self) -> None:
        invalid, conflicts = self.counts["invalid"], self.counts["conflict"]
        if invalid or conflicts:
            faults = {"invalid": invalid, "in conflict": conflicts}
            said = " and ".join(f"{count:,} {fault}" for fault, count in faults.items() if count)
            advice = "Mend them, or use --skip-invalid to register the others."
            error = BadInput if invalid else Conflict
            raise error(f"Nothing was registered. Rows: {said}. {advice}", self.problems)


def expected_columns(home: Home, name: str, terms: Terms) -> tuple[str, ...]:
    """The names by which a tape's header can be told from the lines above it."""
    with home.database.reading() as db:
        portfolio = portfolios.find(db, name)
    schema = terms.definition or (portfolio.schema if portfolio else None)
    return (*terms.roles.columns, *(schema.names() if schema else ()))


def import_tape(
    home: Home, name: str, tape: Tape, terms: Terms, by: str, watcher: Watcher | None = None
) -> Summary:
    """Register a tape's rows, creating the portfolio if need be. Returns once they are on chain."""
    watcher = watcher or Watcher()
    with home.database.reading() as db:
        seen = portfolios.find(db, name)
    schema = _schema_for(seen, tape, terms)  # The slow part, done before other writers must wait.
    with home.database.writing() if terms.dry_run else home.writing(watcher.waiting) as db:
        current = portfolios.find(db, name)
        if (current and current.schema_id) != (seen and seen.schema_id):
            schema = _schema_for(current, tape, terms)
        portfolio = portfolios.with_schema(home, db, name, current, schema, by)
        tally, batches = _register(home, db, portfolio, tape, terms, by, watcher)
        if terms.dry_run:
            db.rollback()
    counts = tally.counts
    rejected = counts["invalid"] + counts["conflict"] + counts["erased"]
    return Summary(
        portfolio=portfolio.name,
        dry_run=terms.dry_run,
        received=counts["registered"] + counts["duplicate"] + counts["amended"] + rejected,
        duplicates=counts["duplicate"],
        rejected=rejected,
        **{
            key: counts[key]
            for key in ("registered", "amended", "erased", "identical", "superseded", "reverted")
        },
        bad=counts[True],
        good=counts[False],
        no_outcome=counts[None],
        batches=batches,
        problems=tuple(tally.problems),
        skipped=tuple(tape.skipped),
        schema_version=len(portfolio.versions),
        schema_changed=portfolio is not current,
        definition=schema,
    )


def _schema_for(portfolio: Portfolio | None, tape: Tape, terms: Terms) -> Schema:
    base = terms.definition or (portfolio.schema if portfolio else None)
    if base is None:
        return infer_schema(tape, terms.roles)
    schema = revise_schema(base, terms.roles, tape, terms.add_columns)
    founding = portfolio.versions[0].manifest.definition if portfolio else schema
    if terms.amend and not schema.names("key") and schema.names() == founding.names():
        raise BadInput(
            "The portfolio has no key, so a changed row cannot be told from a new one. "
            "To amend records, import them into a portfolio with --key."
        )
    return schema


def _register(
    home: Home,
    db: Connection,
    portfolio: Portfolio,
    tape: Tape,
    terms: Terms,
    by: str,
    watcher: Watcher,
) -> tuple[_Tally, int]:
    schema, tally = portfolio.schema, _Tally()
    rows = Rows(tape, schema)
    batchers = {
        "registered": Batcher(db, portfolio, by),
        "amended": Batcher(db, portfolio, by, terms.reason),
    }
    intake = Intake(db, home.pseudonyms, portfolio, rows, amend=terms.amend, reopen=terms.reopen)
    for ruling in intake:
        tally.add(ruling, schema)
        watcher.ruled(ruling)
        if ruling.content and ruling.uid and ruling.version:
            batchers[ruling.status].add(ruling.uid, ruling.version, ruling.content)
    if not tally.counts:
        raise BadInput("The file has a header but no rows.")
    if not terms.skip_invalid:
        tally.refuse_problems()
    watcher.checked()
    for batcher in batchers.values():
        batcher.close()
    return tally, sum(batcher.batches for batcher in batchers.values())
