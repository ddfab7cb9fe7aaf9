"""Knows an erased loan or applicant again, so that no import or decision stores them anew.

An erasure leaves marks, which are keyed hashes:

- of a record's folded key, against imports and decisions;
- of a decision's folded key, against decisions only, since its loan may still be booked;
- of the values without the key, against applicants who come with none, unless their sender states
  that they are new. `keyless` guards the imports of a portfolio that has no key;
- of each folded identifier, against the rows of related tables.

A key with a record of its own is judged by that record alone, because keys that differ only in
case may be two loans.

A mark is stored as the `uid` of a row of `erased_applications` that has no `columns`.
"""

import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence

from sqlalchemy import Connection, bindparam, insert, select

from scoretrail.ledger.formats.decisions import DecisionErasure
from scoretrail.ledger.formats.manifests import Erasure
from scoretrail.ledger.formats.row_batches import RowErasure
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.home import Home
from scoretrail.ledger.records.application_index import Values
from scoretrail.ledger.store import entries, versions
from scoretrail.ledger.store.tables import erased_applications
from scoretrail.ledger.tapes.headers import match_columns
from scoretrail.ledger.tapes.rows import Row, Rows
from scoretrail.ledger.tapes.tape import Tape

Key = tuple[str, ...]
_LOOKUP_SIZE = 2000
# Each decision runs this, and building a statement takes longer than running it.
_AMONG = select(erased_applications.c.uid).where(erased_applications.c.uid.in_(bindparam("marks")))
_ERASURES = Erasure, DecisionErasure, RowErasure


def folded(value: str) -> str:
    """What the spellings of a key share, whatever their letter case and spacing."""
    return "".join(unicodedata.normalize("NFKC", value).casefold().split())


class ErasedApplicants:
    """The marks of one portfolio."""

    def __init__(self, home: Home, portfolio_id: str, schema: Schema) -> None:
        self._pseudonyms, self._id, self._schema = home.pseudonyms, portfolio_id, schema
        self._names = schema.names("key")

    def key_of(self, values: Values) -> Key:
        """Empty unless the values have all of it."""
        key = tuple(values.get(name, "") for name in self._names)
        return key if all(key) else ()

    def spellings(self, key: Key) -> set[str]:
        """The UIDs of the key in lower and in upper case, without spaces."""
        return set(map(self._uid, _cases(key)))

    def mark(
        self,
        db: Connection,
        records: Iterable[Values],
        decisions: Iterable[Values],
        model_inputs: Collection[Sequence[str]],
        *,
        by_values: bool,
    ) -> None:
        """Note the values of records and of decisions that are about to be erased."""
        marks = set[str]()
        for values in records:
            if key := self.key_of(values):
                marks.add(self._uid(tuple(map(folded, key))))
            if by_values and (features := self._features(values)):
                marks.add(self._applicant(features))
                for names in model_inputs:
                    if inputs := {name: features[name] for name in names if name in features}:
                        marks.add(self._applicant(inputs))
        for values in decisions:
            if self.key_of(values):
                marks.add(self._applicant(values))
            # A file that has lost its key may have lost the borrower too.
            for dropped in (self._names, self._schema.names("key", "borrower")):
                if by_values and (rest := _without(values, dropped)):
                    marks.add(self._applicant(rest))
            if by_values and (features := self._features(values)):
                marks.add(self._applicant(features))
        self._store(db, marks)

    def _store(self, db: Connection, marks: set[str]) -> None:
        if new := sorted(marks - _stored(db, marks)):
            common = {"portfolio_id": self._id, "columns": "", "digest": ""}
            db.execute(insert(erased_applications), [{"uid": mark, **common} for mark in new])

    def mark_links(
        self, db: Connection, people: Iterable[Values], columns: Collection[str]
    ) -> None:
        """Note what could tie a row to these people, in a table of today or of the future."""
        names = {
            *columns,
            *self._schema.names("key", "borrower"),
            *self._schema.meaning("identifier"),
        }
        self._store(db, {self._link(n, each[n]) for each in people for n in names if n in each})

    def erased_links(self, db: Connection, column: str, values: Iterable[str]) -> set[str]:
        marks = {value: self._link(column, value) for value in values}
        found = _stored(db, set(marks.values()))
        return {value for value, mark in marks.items() if mark in found}

    def _link(self, column: str, value: str) -> str:
        return self._pseudonyms.erased_link(self._id, column, folded(value))

    def exist(self, db: Connection) -> bool:
        """Whether anything was ever erased. If not, no row need be looked up."""
        return entries.newest_number(db, _ERASURES, self._id) is not None

    def respelled(self, db: Connection, keys: Collection[Key]) -> set[Key]:
        """Of keys that have no record, those that are an erased record's in another spelling."""
        spellings = {key: self.spellings(key) for key in keys}
        uids = set[str]().union(*spellings.values())
        # Releases before the marks left only the UID, which gives the commonest spellings.
        erased = {uid for uid, is_erased in versions.erased_or_not(db, uids).items() if is_erased}
        erased |= _stored(db, uids)
        return {key for key in keys if not erased.isdisjoint(spellings[key])}

    def among(self, db: Connection, applicants: Sequence[Row]) -> set[int]:
        """The numbers of the rows that no decision may store."""
        wanted: dict[int, tuple[str, set[str], str]] = {}
        for row in applicants:
            key = self.key_of(row.values)
            own, others = (self._uid(key), _cases(key) - {key}) if key else ("", set())
            marks = set(map(self._uid, others))
            # Without all of these, nothing tells the row from an erased one with its inputs.
            if not key and not row.values.keys() >= {*self._schema.names("protected")}:
                marks.add(self._applicant(self._features(row.values)))
            wanted[row.number] = own, marks, self._applicant(row.values)
        uids = {uid for own, others, _ in wanted.values() for uid in (own, *others)}
        states = versions.erased_or_not(db, uids)
        erased = {uid for uid in states if states[uid]}
        erased |= _stored(db, uids | {mark for _, _, mark in wanted.values()})
        found = set()
        for number, (own, spellings, mark) in wanted.items():
            # A key that has a record of its own is judged by that record alone.
            is_erased = states[own] if own in states else erased & {own, mark, *spellings}
            if is_erased:
                found.add(number)
        return found

    def has_record(self, db: Connection, values: Values) -> bool:
        """Whether these are an erased record's: by their key or, without one, by their features."""
        if not (key := self.key_of(values)):
            return bool(self.marked(db, {0: self._features(values)}))
        own = versions.erased_or_not(db, [self._uid(key)])
        return any(own.values()) if own else bool(self.respelled(db, [key]))

    def with_erased_features(self, db: Connection, tape: Tape) -> set[int]:
        """The numbers of the rows with the features of an erased record, whatever their key."""
        features = self._schema.names("feature")
        given = {c.name for c in match_columns(tape.headers, self._schema.columns).values()}
        rows = Rows(tape, self._schema, only=[name for name in features if name in given])
        found = set[int]()
        for page in entries.in_pages(rows, _LOOKUP_SIZE):
            found |= self.marked(db, {row.number: row.values for row in page})
        return found

    def marked(self, db: Connection, rows: Mapping[int, Values]) -> set[int]:
        """The numbers of those with the key, or else the values, of an erased decision."""
        marks = {number: self._applicant(values) for number, values in rows.items()}
        found = _stored(db, marks.values())
        return {number for number, mark in marks.items() if mark in found}

    def _uid(self, key: Key) -> str:
        return self._pseudonyms.keyed_record(self._id, key)

    def _applicant(self, values: Values) -> str:
        if key := self.key_of(values):
            values = dict(zip(self._names, map(folded, key), strict=True))
        else:
            values = _without(values, self._names)  # A part of a key names nobody.
        return self._pseudonyms.application(self._id, values)

    def _features(self, values: Values) -> Values:
        return {name: values[name] for name in self._schema.names("feature") if name in values}


def _stored(db: Connection, marks: Collection[str]) -> set[str]:
    return {
        mark for page in entries.in_pages(marks) for mark in db.scalars(_AMONG, {"marks": page})
    }


def _without(values: Values, names: Collection[str]) -> Values:
    return {name: value for name, value in values.items() if name not in names}


def _cases(key: Key) -> set[Key]:
    lower = tuple(map(folded, key))
    return {lower, tuple(map(str.upper, lower))}
