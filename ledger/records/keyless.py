"""Erasure where records have no key.

Such a record's UID follows from its content, so the same loan gets another UID once its outcome
arrives. An erased loan is therefore also known by what was known at application.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

import orjson
from sqlalchemy import Connection, insert, select

from scoretrail.ledger.formats.encoding import canonical
from scoretrail.ledger.formats.manifests import Batch, Erasure
from scoretrail.ledger.home import Home
from scoretrail.ledger.records.portfolios import Portfolio
from scoretrail.ledger.store import entries, versions
from scoretrail.ledger.store.tables import erased_applications

Values = Mapping[str, str]


def mark_erased(
    home: Home, db: Connection, portfolio: Portfolio, uids: Collection[str]
) -> list[str]:
    """Note the applications of records that are about to be erased.

    Returns the other records of the same loans, from before or after their outcomes were known.
    """
    stored = versions.of_uids(db, uids)
    contents = {uid: history[-1].record.content for uid, history in stored.items()}
    erased = {uid: orjson.loads(content) for uid, content in contents.items() if content}
    names = _known_at_application(portfolio)
    if not (erased and names):
        return []
    others = sorted({*_same_loans(db, portfolio, erased)} - erased.keys())
    rows = [
        {"uid": uid, "digest": home.pseudonyms.application(portfolio.id, _only(values, names))}
        for uid, values in erased.items()
    ]
    rows += [{"uid": uid, "digest": ""} for uid in others]  # Each loan counts once.
    common = {"portfolio_id": portfolio.id, "columns": canonical(names).decode()}
    db.execute(insert(erased_applications).values(common), rows)
    return others


class ErasedLoans:
    """Recognises, among the new rows of one file, as many of each application as were erased."""

    def __init__(self, home: Home, db: Connection, portfolio: Portfolio) -> None:
        self._db, self._pseudonyms, self._portfolio = db, home.pseudonyms, portfolio
        own = select(erased_applications).where(erased_applications.c.portfolio_id == portfolio.id)
        rows = db.execute(own).all()
        self._left: dict[str, Counter[str]] = defaultdict(Counter)
        for row in rows:
            self._left[row.columns][row.digest] += 1
        erasures = entries.find(db, Erasure, portfolio_id=portfolio.id)
        self._unmarked: set[str] = set()
        if sum(erasure.manifest.size for erasure in erasures) > len(rows):
            self._unmarked = versions.erased_uids(db, portfolio.id) - {row.uid for row in rows}

    def take(self, values: Values) -> bool:
        """Whether this row is an erased loan. If so, that loan is not looked for again."""
        for columns, left in self._left.items():
            known = _only(values, orjson.loads(columns))
            if left[digest := self._pseudonyms.application(self._portfolio.id, known)]:
                left[digest] -= 1
                return True
        if self._unmarked and (found := self._unmarked.intersection(self._earlier_uids(values))):
            self._unmarked -= found
            return True
        return False

    def _earlier_uids(self, values: Values) -> Iterator[str]:
        """Format 1 noted no application, so the UIDs that the loan had while open are tried."""
        schema, founding = self._portfolio.schema, self._portfolio.versions[0].manifest.definition
        target, settled = schema.name("target") or "", schema.names("target", "after-outcome")
        for dropped in ((target,), settled):
            kept = _only(values, [name for name in founding.names() if name not in dropped])
            for outcome in ({}, *({target: label} for label in schema.pending)):
                yield self._pseudonyms.keyless_record(self._portfolio.id, kept | outcome, 1)


def _same_loans(
    db: Connection, portfolio: Portfolio, erased: Mapping[str, Values]
) -> Iterator[str]:
    """Rows that are alike but for what is written later, unless both have an outcome."""
    schema, later = portfolio.schema, portfolio.schema.names("target", "after-outcome")
    names = [n for n in portfolio.versions[0].manifest.definition.names() if n not in later]
    wanted = defaultdict(list)
    for values in erased.values():
        wanted[canonical(_only(values, names))].append(values)
    for number, _, kind in entries.listed(db, Batch, portfolio.id):
        for uid, content in versions.current_of_batch(
            db, number, amended=kind != Batch.kind
        ).items():
            values = orjson.loads(content)
            for other in wanted.get(canonical(_only(values, names)), ()):
                if other != values and None in (schema.is_bad(other), schema.is_bad(values)):
                    yield uid


def _known_at_application(portfolio: Portfolio) -> list[str]:
    later = portfolio.schema.names("target", "after-outcome", "excluded")
    return [name for name in portfolio.versions[0].manifest.definition.names() if name not in later]


def _only(values: Values, names: Sequence[str]) -> dict[str, str]:
    return {name: values[name] for name in names if name in values}
