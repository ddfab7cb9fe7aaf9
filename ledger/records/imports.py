"""Importing a tape. It is checked whole and then stored in one transaction, or not at all."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import lru_cache
from typing import Annotated, NamedTuple

from pydantic import Field
from sqlalchemy import Connection

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.membership import ProviderAdmission
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.formats.stored import StoredRecord
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import portfolios, vintage_counts
from scoretrail.ledger.records.application_index import ApplicationIndex
from scoretrail.ledger.records.batching import Batcher
from scoretrail.ledger.records.portfolios import Portfolio
from scoretrail.ledger.records.row_classifier import RowClassifier, RowResult
from scoretrail.ledger.records.summary import Summary, Tally
from scoretrail.ledger.shown import Shown
from scoretrail.ledger.store import entries, outbox
from scoretrail.ledger.tapes.inference import infer_schema, revise_schema
from scoretrail.ledger.tapes.options import Expected, Roles
from scoretrail.ledger.tapes.rows import Rows
from scoretrail.ledger.tapes.tape import Tape
from scoretrail.ledger.verify.history import unpacked

DEFAULT_REASON = "The provider sent other content."
Reason = Annotated[str, Field(min_length=1, max_length=1000)]


class ImportFlags(Frozen):
    """What an import may do."""

    amend: Annotated[bool, Shown("Amend records whose content differs")] = False
    """Give each changed record a new version."""
    reason: Annotated[Reason, Shown("Reason for amending")] = DEFAULT_REASON
    """Why the records changed. It is kept for good."""
    reopen: Annotated[bool, Shown("Reopen loans")] = False
    """Let an amendment take an outcome away."""
    cured: Annotated[bool, Shown("Keep cured loans bad")] = False
    """A loan that was ever bad stays bad."""
    add_columns: Annotated[bool, Shown("Add columns that the schema lacks")] = False
    """Revise the schema to hold the file's new columns."""
    skip_invalid: Annotated[bool, Shown("Skip invalid rows")] = False
    """Register the rows that are valid, although others are not."""
    dry_run: bool = False
    """Show the result, and write nothing."""


class ImportOptions(ImportFlags):
    roles: Roles = Roles()
    definition: Schema | None = None
    """A schema to use in place of the inferred or current one."""


class Watcher:
    """Hears of an import's progress."""

    def started(self, portfolio: Portfolio, tape: Tape) -> None:
        """The portfolio as the import would leave it, before any row is looked at."""

    def classified(self, result: RowResult) -> None:
        """A row has been looked at. It stands only if the import returns."""

    def read(self, rows: int) -> None:
        """So many rows of a related table have been read. Only the rejected are `classified`."""

    def checked(self) -> None:
        """Every row has been looked at. Raising here still leaves nothing registered."""

    def waiting(self, transactions: int) -> None:
        """So many transactions are still to be sent."""


class RegistrationRequest(NamedTuple):
    """A plain request to register records."""

    tape: Tape
    by: str
    watcher: Watcher


def expected(home: Home, name: str, options: ImportOptions) -> Expected:
    with home.database.reading() as db:
        portfolio = portfolios.find(db, name)
    schema = options.definition or (portfolio.schema if portfolio else None)
    return Expected.of(schema, options.roles)


def first_schema(name: str, tape: Tape, options: ImportOptions) -> Schema:
    """The schema of the portfolio that this tape would open. It needs no home."""
    schema = _schema_for(None, options.definition, tape, options)
    portfolios.require_facts_of_loans(schema)
    portfolios.checked_name(name, "portfolio")
    return schema


def import_tape(
    home: Home,
    name: str,
    tape: Tape,
    options: ImportOptions,
    by: str,
    watcher: Watcher | None = None,
    first: Schema | None = None,
) -> Summary:
    """Register a tape's rows, creating the portfolio if need be. Returns once they are on chain.

    `first` is the tape's `first_schema`, if the caller has it already.
    """
    watcher = watcher or Watcher()
    with home.database.reading() as db:
        seen = portfolios.find(db, name)
        base = _base_schema(db, seen, options)
    # The slow part, done before other writers must wait.
    schema = first if first and not seen else _schema_for(seen, base, tape, options)
    elsewhere, size = _elsewhere(home), home.relay.batch_size()
    with ExitStack() as stack:
        if not options.dry_run:
            home.relay.check()
            stack.enter_context(home.database.holding_records())
        with home.database.reading() as db:
            current = portfolios.find(db, name)
            if (current and current.schema_id) != (seen and seen.schema_id):
                schema = _schema_for(current, _base_schema(db, current, options), tape, options)
            portfolio = portfolios.with_schema(home, name, current, schema, by)
            watcher.started(portfolio, tape)
            batchers = {
                "registered": stack.enter_context(Batcher(home, portfolio, size)),
                "amended": stack.enter_context(Batcher(home, portfolio, size, options.reason)),
            }
            tally, rows = Tally(portfolio, current), Rows(tape, schema)
            classifier = RowClassifier(
                home,
                db,
                portfolio,
                rows,
                elsewhere,
                amend=options.amend,
                reopen=options.reopen,
                cured=options.cured,
            )
            for result in classifier:
                tally.add(result)
                watcher.classified(result)
                if result.content and result.uid and result.version and not options.dry_run:
                    batchers[result.status].add(result.uid, result.version, result.content, by)
        tally.check(skip_invalid=options.skip_invalid)
        watcher.checked()
        if not options.dry_run:
            for batcher in batchers.values():
                batcher.close_batches()
            with home.database.writing("import") as db, outbox.added(db) as own:
                portfolios.store(db, portfolio)
                for batcher in batchers.values():
                    batcher.store(db)
    if not options.dry_run:
        home.relay.flush(own | classifier.relied_on, watcher.waiting)
        ApplicationIndex(home, portfolio).update()
        vintage_counts.update(home, portfolio)
    return tally.summary(tape, dry_run=options.dry_run, schema_changed=portfolio is not current)


def import_together(
    home: Home, name: str, requests: Sequence[RegistrationRequest]
) -> list[Summary | Exception]:
    """Register several requests' records in shared batches. Each is taken or refused as a whole."""
    results: list[Summary | Exception] = []
    elsewhere, size = _elsewhere(home), home.relay.batch_size()
    staged, relied_on = dict[str, StoredRecord](), set[str]()
    home.relay.check()
    with (
        home.database.holding_records(),
        home.database.writing("import") as db,
        outbox.added(db) as own,
        Batcher(home, portfolio := portfolios.get(db, name), size) as batcher,
    ):
        for tape, by, watcher in requests:
            tally = Tally(portfolio, portfolio)
            try:
                rows = Rows(tape, portfolio.schema)
                classifier = RowClassifier(home, db, portfolio, rows, elsewhere, staged=staged)
                classified = list(classifier)
                relied_on |= classifier.relied_on
                for result in classified:
                    tally.add(result)
                    watcher.classified(result)
                tally.check(skip_invalid=False)
            except BadInput as refusal:
                results.append(refusal)
                continue
            for result in classified:
                if result.content and result.uid:
                    staged[result.uid] = batcher.add(result.uid, 1, result.content, by)
            results.append(tally.summary(tape, dry_run=False, schema_changed=False))
        batcher.store(db)
    home.relay.flush(own | relied_on)
    ApplicationIndex(home, portfolio).update()
    vintage_counts.update(home, portfolio)
    return results


def _elsewhere(home: Home) -> frozenset[bytes]:
    """The UIDs that other installations have registered. Knowing them only spares a revert."""
    if home.registry.account == home.registry.admin:
        with home.database.reading() as db:
            if not entries.find(db, ProviderAdmission, limit=1):
                return frozenset()
    return _unpacked(tuple(e.packed_uids for e in home.history().of("batch", foreign=True)))


@lru_cache(maxsize=1)
def _unpacked(batches: tuple[bytes, ...]) -> frozenset[bytes]:
    return frozenset(uid for packed in batches for uid in unpacked(packed))


def _base_schema(
    db: Connection, portfolio: Portfolio | None, options: ImportOptions
) -> Schema | None:
    if portfolio is None:
        return options.definition
    return portfolios.schema_to_revise(db, portfolio, options.definition)


def _schema_for(
    portfolio: Portfolio | None, base: Schema | None, tape: Tape, options: ImportOptions
) -> Schema:
    if base is None:
        return infer_schema(tape, options.roles)
    schema = revise_schema(base, options.roles, tape, options.add_columns)
    founding = portfolio.first_schema if portfolio else schema
    if options.amend and not schema.names("key") and schema.names() == founding.names():
        raise BadInput.of(
            "The portfolio has no key, so a changed row cannot be told from a new one. "
            "To amend records, import them into a portfolio with {option.key}.",
            field="amend",
        )
    return schema
