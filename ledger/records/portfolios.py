"""Portfolios. A portfolio is the series of its schema's versions."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from sqlalchemy import Connection

from scoretrail.ledger.errors import BadInput, Conflict, NotFound
from scoretrail.ledger.formats.column import Type
from scoretrail.ledger.formats.encoding import folded
from scoretrail.ledger.formats.exact_json import values_in
from scoretrail.ledger.formats.manifests import Batch, SchemaVersion
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.formats.stored import Anchor, Entry
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.home import Home
from scoretrail.ledger.store import entries, outbox, tallies, versions
from scoretrail.ledger.tapes.inference import revise_schema, with_all_facts, with_applicants_columns
from scoretrail.ledger.tapes.options import Roles
from scoretrail.ledger.tapes.stated_facts import credited_to_user
from scoretrail.ledger.tapes.tape import tape_of

MAX_NAME = 100
_SAMPLE = 2000


@dataclass(frozen=True)
class Portfolio:
    versions: tuple[Entry[SchemaVersion], ...]

    @property
    def id(self) -> str:
        return self.versions[0].manifest.portfolio_id

    @property
    def name(self) -> str:
        return self.versions[0].manifest.name

    @property
    def schema(self) -> Schema:
        return self.versions[-1].manifest.definition

    @property
    def first_schema(self) -> Schema:
        """With no key, a record is known by its columns, so that a new column renames no record."""
        return self.versions[0].manifest.definition

    @property
    def schema_id(self) -> str:
        return self.versions[-1].id


class PortfolioView(Frozen):
    name: str
    portfolio_id: str
    records: int
    amendments: int
    erased: int
    batches: int
    pending: int
    """Record versions that are stored but not yet final on chain."""
    schema_id: str
    schema_version: int
    definition: Schema
    anchor: Anchor | None


def checked_name(name: str, noun: str) -> str:
    name = name.strip()
    if not 0 < len(name) <= MAX_NAME or not name.isprintable():
        raise BadInput(f"A {noun}'s name needs 1 to {MAX_NAME} printable characters.")
    return name


def everything(db: Connection, among: Collection[str] | None = None) -> list[Portfolio]:
    series: dict[str, list[Entry[SchemaVersion]]] = {}
    for entry in entries.find(db, SchemaVersion, among=among):
        series.setdefault(entry.manifest.portfolio_id, []).append(entry)
    return [Portfolio(tuple(versions)) for versions in series.values()]


def find(db: Connection, name: str) -> Portfolio | None:
    """The portfolio that has this name, in any letter case, or this whole ID."""
    return next((p for p in everything(db) if folded(name) in (folded(p.name), p.id)), None)


def get(db: Connection, name: str) -> Portfolio:
    if portfolio := find(db, name):
        return portfolio
    names = ", ".join(repr(portfolio.name) for portfolio in everything(db)[:20])
    others = f"There are: {names}." if names else "An import creates one."
    raise NotFound(f"There is no portfolio {name[:MAX_NAME]!r}. {others}")


def named(home: Home, name: str) -> Portfolio:
    with home.database.reading() as db:
        return get(db, name)


def with_schema(
    home: Home, name: str, current: Portfolio | None, schema: Schema, by: str
) -> Portfolio:
    """The portfolio as it would be if opened, or given its next schema if that differs."""
    if current and current.schema == schema:
        return current
    require_facts_of_loans(schema)
    if current:
        current.schema.check_successor(schema)
    name = current.name if current else checked_name(name, "portfolio")
    earlier = current.versions if current else ()
    manifest = SchemaVersion(
        portfolio_id=home.pseudonyms.portfolio(name),
        by=by,
        name=name,
        version=len(earlier) + 1,
        definition=schema,
    )
    return Portfolio((*earlier, Entry(0, outbox.id_of(manifest), manifest, None)))


def require_facts_of_loans(schema: Schema) -> None:
    for column in schema.columns:
        if column.known.known_from.value or column.known.period.value:
            raise BadInput(f"{column.name!r} has a fact that only a related table's column can.")


def schema_to_revise(db: Connection, portfolio: Portfolio, edited: Schema | None) -> Schema:
    """The one that a user gives, or else the portfolio's own.

    If that lacks its facts, they are proposed from a sample of the portfolio's records.
    """
    schema = credited_to_user(edited, portfolio.schema) if edited else portfolio.schema
    if schema.has_facts:
        return schema
    sample: list[Mapping[str, str]] = []
    for number, _, kind in entries.listed(db, Batch, portfolio.id):
        if kind == Batch.kind and len(sample) < _SAMPLE:
            contents = versions.current_of_batch(db, number, amended=True)
            sample += (values_in(content, uid) for uid, content in contents.items())
    return with_all_facts(schema, tape_of(sample[:_SAMPLE]) if sample else None)


def store(db: Connection, portfolio: Portfolio) -> None:
    if not entries.exists(db, portfolio.schema_id):
        outbox.enqueue(db, portfolio.versions[-1].manifest)


def create(home: Home, name: str, schema: Schema, by: str) -> PortfolioView:
    with home.writing(records=True) as db:
        if find(db, name):
            raise Conflict(f"There is already a portfolio {name!r}.")
        store(db, with_schema(home, name, None, schema, by))
    return show(home, name)


def revise(
    home: Home,
    name: str,
    schema: Schema | None,
    roles: Roles,
    by: str,
    add: Mapping[str, Type] = {},
) -> PortfolioView:
    """Commit an edited schema, new roles, or columns that only applicants have, without a file."""
    with home.writing(records=True) as db:
        current = get(db, name)
        edited = with_applicants_columns(schema_to_revise(db, current, schema), add)
        revised = revise_schema(edited, roles)
        store(db, with_schema(home, name, current, revised, by))
    return show(home, name)


def commit_facts(home: Home, name: str, by: str) -> Schema:
    """The schema, which first gains its facts if an earlier release wrote it."""
    schema = named(home, name).schema
    return schema if schema.has_facts else revise(home, name, None, Roles(), by).definition


def show(home: Home, name: str) -> PortfolioView:
    with home.database.reading() as db:
        return _view(db, get(db, name))


def listing(
    home: Home, limit: int | None = None, offset: int = 0, among: Collection[str] | None = None
) -> list[PortfolioView]:
    with home.database.reading() as db:
        page = everything(db, among)[offset:][:limit]
        return [_view(db, portfolio) for portfolio in page]


def batches(home: Home, name: str, limit: int, offset: int = 0) -> list[Entry[Batch]]:
    """Newest first."""
    with home.database.reading() as db:
        return entries.newest(db, Batch, limit, offset, portfolio_id=get(db, name).id)


def _view(db: Connection, portfolio: Portfolio) -> PortfolioView:
    tally = tallies.of_portfolio(db, portfolio.id)
    return PortfolioView(
        name=portfolio.name,
        portfolio_id=portfolio.id,
        records=tally["batch"].size - tally["erasure"].size,
        amendments=tally["amendment"].size,
        erased=tally["erasure"].size,
        batches=tally["batch"].batches + tally["amendment"].batches,
        pending=versions.count_pending(db, portfolio.id),
        schema_id=portfolio.schema_id,
        schema_version=len(portfolio.versions),
        definition=portfolio.schema,
        anchor=portfolio.versions[-1].anchor,
    )
