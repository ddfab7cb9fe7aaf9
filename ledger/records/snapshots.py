"""Taking a snapshot: verify the portfolio against the chain, select, and commit the selection."""

import datetime
from collections.abc import Callable, Sequence

from sqlalchemy import Connection

from scoretrail.ledger.errors import BadInput, Conflict
from scoretrail.ledger.evidence import load_evidence
from scoretrail.ledger.formats.manifests import Erasure, SchemaVersion
from scoretrail.ledger.formats.maturity import Maturity
from scoretrail.ledger.formats.moments import now
from scoretrail.ledger.formats.population import Condition
from scoretrail.ledger.formats.row_batches import RowErasure
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.formats.targets import Observation, Target
from scoretrail.ledger.home import Home
from scoretrail.ledger.messages import Option, revision
from scoretrail.ledger.records import portfolios
from scoretrail.ledger.records.doubts import about_undone_defaults, require_no_doubt
from scoretrail.ledger.records.maturity import LoanAges, Loans
from scoretrail.ledger.records.period import Horizon, Period
from scoretrail.ledger.records.population import require_common
from scoretrail.ledger.records.related import targets
from scoretrail.ledger.store import entries, outbox
from scoretrail.ledger.transparency.excerpts import END, Extent
from scoretrail.ledger.verify import snapshots
from scoretrail.ledger.verify.inspection import Inspection
from scoretrail.ledger.verify.snapshots import Tables, VerifiedSnapshot


def verified(
    home: Home,
    name: str,
    period: Period,
    *,
    needs_outcome: bool,
    mature: Callable[[LoanAges], Maturity | None] | None = None,
    inherited: Sequence[Condition] = (),
    target: Target | None = None,
    with_tables: bool = False,
) -> VerifiedSnapshot:
    """Raises IntegrityFailure unless every record up to the cut-off matches the chain.

    `mature` says which loans are old enough. The conditions of a model's population are
    `inherited`, unless the period has its own for the same column. If the period or a model's
    `target` takes the outcomes from a related table, that table says which loans are old enough.
    """
    home.relay.flush()  # An interrupted import is completed, and not taken in part.
    portfolio = portfolios.named(home, name)
    if (period.since or period.until) and not portfolio.schema.name("date"):
        raise BadInput.of(
            "A date range needs a date column. Name one with {dating}.",
            dating=revision(Option("date", placeholder="COLUMN")),
        )
    with load_evidence(home, Extent(records={None: END}), wait=True) as evidence:
        rule = period.rule(portfolio.schema, needs_outcome=needs_outcome)
        given, columns = rule.where, {each.column for each in rule.where}
        kept = tuple(each for each in inherited if each.column not in columns)
        with_applications = needs_outcome and bool(portfolio.schema.not_booked)
        rule = rule.model_copy(
            update={"where": kept + given, "with_applications": with_applications}
        )
        inspection, cutoff = Inspection(evidence), period.taken_at()

        def choose(schema: Schema, loans: Loans, tables: Tables) -> Maturity | Observation | None:
            if own := target or _target_of(period, schema, tables):
                return targets.observation_of(own, schema, tables, now().date())
            if cutoff is not None:
                then = _tape_date_at(inspection, portfolio, cutoff)
                schema = schema.model_copy(update={"tape_date": then})
            ages = LoanAges(schema, loans)
            maturity = mature(ages) if mature else None
            require_no_doubt(ages, maturity)
            return maturity

        taken = snapshots.select(
            inspection,
            portfolio.schema_id,
            rule,
            cutoff,
            choose if mature else None,
            with_tables=with_tables or needs_outcome,
        )
    require_common(given, taken.context.named)
    if needs_outcome and taken.context.undone and not taken.outcomes:
        defaults = sum(bool(taken.schema.is_bad(record.values())) for record in taken.records)
        if doubt := about_undone_defaults(taken.schema, taken.context.undone, defaults):
            raise BadInput(doubt)
    return taken


def _target_of(period: Period, schema: Schema, tables: Tables) -> Target | None:
    if isinstance(period, Horizon) and period.bad_when:
        return targets.target_of(period, schema, tables)
    return None


def _tape_date_at(
    inspection: Inspection, portfolio: portfolios.Portfolio, cutoff: datetime.datetime | int
) -> datetime.date | None:
    """A later tape's date would age the records of that time."""
    history = inspection.history
    block = history.block_at(cutoff)
    versions = history.of("schema", portfolio_id=portfolio.id)
    if then := [event.id for event in versions if event.anchor.block <= block]:
        return inspection.require(then[-1], SchemaVersion).manifest.definition.tape_date
    return None


def commit(home: Home, db: Connection, snapshot: VerifiedSnapshot) -> None:
    """Queue the snapshot for the chain, unless the same one was taken before."""
    portfolio_id = snapshot.manifest.portfolio_id
    stored = (row for cls in (Erasure, RowErasure) for row in entries.listed(db, cls, portfolio_id))
    if {id for _, id, _ in stored} - snapshot.context.erasures:
        raise Conflict("Records were erased while the snapshot was being verified. Try again.")
    if not entries.exists(db, snapshot.id):
        home.artefacts.put("members", snapshot.members.encode())
        outbox.enqueue(db, snapshot.manifest)
