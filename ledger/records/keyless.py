"""Erasure where records have no key.

Such a record's UID follows from its content, so the same loan gets another UID once its outcome
arrives. An erased loan is therefore also known by what was known at application, and more surely
by its identity: that together with its excluded text, such as a name.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import orjson
from sqlalchemy import Connection, insert, select

from scoretrail.ledger.formats.encoding import canonical
from scoretrail.ledger.formats.legacy.erasures import contents_while_open
from scoretrail.ledger.formats.manifests import Erasure
from scoretrail.ledger.home import Home
from scoretrail.ledger.records.application_index import ApplicationIndex, Values
from scoretrail.ledger.records.portfolios import Portfolio
from scoretrail.ledger.store import entries, versions
from scoretrail.ledger.store.tables import erased_applications
from scoretrail.ledger.tapes.rows import Row


def mark_erased(
    home: Home, db: Connection, portfolio: Portfolio, uids: Collection[str]
) -> list[str]:
    """Note the applications of records that are about to be erased.

    Returns the other records of the same loans, from before or after their outcomes were known.
    """
    erased, names = _contents(db, uids), _known_at_application(portfolio)
    if not (erased and names):
        return []
    others, texts = other_records(home, db, portfolio, uids), _excluded_texts(portfolio)
    rows = []
    for uid, values in erased.items():
        digest = home.pseudonyms.application(portfolio.id, _only(values, names))
        identity = None
        if _only(values, texts):
            identity = home.pseudonyms.application(portfolio.id, _only(values, names + texts))
        rows.append({"uid": uid, "digest": digest, "identity": identity})
    # The loan's other records get no digest, or it would be looked for once for each of them.
    rows += [{"uid": uid, "digest": "", "identity": None} for uid in others]
    common = {"portfolio_id": portfolio.id, "columns": canonical([names, texts]).decode()}
    db.execute(insert(erased_applications).values(common), rows)
    return others


def other_records(
    home: Home, db: Connection, portfolio: Portfolio, uids: Collection[str]
) -> list[str]:
    """The UIDs of the other records of the same loans as these."""
    if not ((erased := _contents(db, uids)) and _known_at_application(portfolio)):
        return []
    return sorted({*_same_loans(home, db, portfolio, erased)} - erased.keys())


class ErasedLoans:
    """Recognises erased loans among the rows of one file.

    Every row with an erased loan's identity is that loan. Where the file has none, the first row
    with the same application is taken for it, once for each kind of outcome.
    """

    def __init__(
        self, home: Home, db: Connection, portfolio: Portfolio, file: Iterable[Row]
    ) -> None:
        self._pseudonyms, self._portfolio = home.pseudonyms, portfolio
        own = select(erased_applications).where(erased_applications.c.portfolio_id == portfolio.id)
        rows = db.execute(own.where(erased_applications.c.columns != "")).all()
        self._columns = [orjson.loads(columns) for columns in {row.columns for row in rows}]
        self._identities = {row.identity for row in rows if row.identity}
        present = set[str]()
        if self._identities:
            for each in file:
                present |= self._identities.intersection(self._digests(each.values, identity=True))
        self._left = Counter(
            (row.digest, bad)
            for row in rows
            if row.identity not in present
            for bad in (None, False, True)
        )
        erasures = entries.find(db, Erasure, portfolio_id=portfolio.id)
        self._unmarked: set[str] = set()
        """The UIDs that an earlier release erased, and so left no application for."""
        if sum(erasure.manifest.size for erasure in erasures) > len(rows):
            self._unmarked = versions.erased_uids(db, portfolio.id) - {row.uid for row in rows}

    def take(self, values: Values) -> bool:
        """Whether this row is an erased loan. If so, that loan is not looked for again."""
        if not self._identities.isdisjoint(self._digests(values, identity=True)):
            return True
        for digest in self._digests(values, identity=False):
            if self._left[key := (digest, self._portfolio.schema.is_bad(values))]:
                self._left[key] -= 1
                return True
        if self._unmarked and (found := self._unmarked.intersection(self._earlier_uids(values))):
            self._unmarked -= found
            return True
        return False

    def _digests(self, values: Values, *, identity: bool) -> Iterator[str]:
        for names, texts in self._columns:
            known = _only(values, names + texts if identity else names)
            yield self._pseudonyms.application(self._portfolio.id, known)

    def _earlier_uids(self, values: Values) -> Iterator[str]:
        portfolio = self._portfolio
        for content in contents_while_open(portfolio.schema, portfolio.first_schema, values):
            yield self._pseudonyms.keyless_record(portfolio.id, content, 1)


def _contents(db: Connection, uids: Collection[str]) -> dict[str, Values]:
    stored = versions.of_uids(db, uids)
    contents = {uid: history[-1].record.content for uid, history in stored.items()}
    return {uid: orjson.loads(content) for uid, content in contents.items() if content}


def _same_loans(
    home: Home, db: Connection, portfolio: Portfolio, erased: Mapping[str, Values]
) -> Iterator[str]:
    """Rows alike but for what is written later, if they have an identity or one is open."""
    schema, texts = portfolio.schema, _excluded_texts(portfolio)
    for other, uid, values in ApplicationIndex(home, portfolio).alike(db, erased.values()):
        is_open = None in (schema.is_bad(other), schema.is_bad(values))
        if other != values and (is_open or _only(values, texts)):
            yield uid


def _known_at_application(portfolio: Portfolio) -> list[str]:
    later = portfolio.schema.names("target", "after-outcome", "excluded")
    return [name for name in portfolio.first_schema.names() if name not in later]


def _excluded_texts(portfolio: Portfolio) -> list[str]:
    schema, founding = portfolio.schema, portfolio.first_schema.names()
    return [
        n for n in schema.names("excluded") if n in founding and schema.column(n).type == "text"
    ]


def _only(values: Values, names: Sequence[str]) -> dict[str, str]:
    return {name: values[name] for name in names if name in values}
