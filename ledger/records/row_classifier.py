"""Decides what each row of a tape is: new, a duplicate, an amendment, or to be rejected."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from hashlib import blake2b
from typing import Literal, NamedTuple

from sqlalchemy import Connection

from scoretrail.ledger.errors import IntegrityFailure, Problem
from scoretrail.ledger.formats.encoding import canonical
from scoretrail.ledger.formats.manifests import Batch
from scoretrail.ledger.formats.stored import StoredRecord
from scoretrail.ledger.home import Home
from scoretrail.ledger.messages import Message
from scoretrail.ledger.records.batching import root_of, values_of
from scoretrail.ledger.records.erased_applicants import ErasedApplicants
from scoretrail.ledger.records.keyless import ErasedLoans
from scoretrail.ledger.records.portfolios import Portfolio
from scoretrail.ledger.store import entries, outbox, versions
from scoretrail.ledger.store.versions import Placed
from scoretrail.ledger.tapes.headers import listing
from scoretrail.ledger.tapes.rows import Row, Rows
from scoretrail.ledger.transparency import excerpts
from scoretrail.ledger.transparency.excerpts import Extent

RowStatus = Literal["registered", "duplicate", "amended", "erased", "invalid", "conflict"]
_LOOKUP_SIZE = 1000
_CONFLICTS = Message(
    "conflicts with the registered record. To register the change, use {switch.amend}"
)
_REOPENS = Message(
    "would take away the record's outcome, as an old tape does. If the loan really is open again, "
    "use {switch.reopen}. If it was cured, it must stay bad, so use {switch.cured}"
)


class Change(NamedTuple):
    column: str
    before: str | None
    after: str | None
    reverts: bool
    """Whether an earlier version had the value that it would now get again."""


class RowResult(NamedTuple):
    row: Row
    uid: str | None
    status: RowStatus
    version: int | None = None
    content: bytes = b""
    """What to store, for a new version."""
    problems: tuple[Problem, ...] = ()
    note: Literal["identical", "superseded", "reverted", "elsewhere"] | None = None
    past: Sequence[Mapping[str, str]] = ()
    """For an amendment, the values of each earlier version."""

    def changes(self) -> list[Change]:
        if not self.past:
            return []
        changes = []
        for name in {**self.row.values, **self.past[-1]}:
            before, after = self.past[-1].get(name), self.row.values.get(name)
            if before != after:
                reverts = any(version.get(name) == after for version in self.past)
                changes.append(Change(name, before, after, reverts))
        return changes


class RowClassifier:
    def __init__(
        self,
        home: Home,
        db: Connection,
        portfolio: Portfolio,
        rows: Rows,
        elsewhere: frozenset[bytes],
        *,
        amend: bool = False,
        reopen: bool = False,
        cured: bool = False,
        staged: Mapping[str, StoredRecord] | None = None,
    ) -> None:
        """`staged` are records that this transaction has taken, but not yet stored."""
        self._home, self._db, self._pseudonyms, self._rows = home, db, home.pseudonyms, rows
        self._elsewhere, self._staged = elsewhere, staged or {}
        self._amend, self._reopen, self._cured = amend, reopen, cured
        self._portfolio_id, self._schema = portfolio.id, portfolio.schema
        self._key = self._schema.names("key")
        self._later = set(self._schema.names()) - set(portfolio.first_schema.names())
        self._absent = set(self._schema.names()) - set(rows.columns)
        # A new loan may come without what is written after the decision, and what is not used.
        optional = self._schema.names("target", "after-outcome", "excluded")
        self._needed = [name for name in self._schema.names() if name not in optional]
        self._erased = None if self._key else ErasedLoans(home, db, portfolio, rows)
        self._applicants = ErasedApplicants(home, portfolio.id, self._schema)
        self._has_erasures = self._applicants.exist(db)
        self._occurrences: Counter[bytes] = Counter()
        self._seen: dict[bytes, bytes] = {}
        """By the start of each UID, its first row's digest and number, packed to save memory."""
        self._proved: set[int] = set()
        self._pending = outbox.pending(db)
        self.relied_on: set[str] = set()
        """Batches that are not yet on chain. If one is refused, results that used it are wrong."""

    def __iter__(self) -> Iterator[RowResult]:
        for chunk in entries.in_pages(self._rows, _LOOKUP_SIZE):
            named = [self._identify(row) for row in chunk]
            stored = versions.of_uids(self._db, [uid for _, uid, _ in named if uid])
            respelled = self._respelled([row for row, uid, _ in named if uid and uid not in stored])
            for row, uid, occurrence in named:
                history = stored.get(uid or "", [])
                if history and history[-1].batch in self._pending:
                    self.relied_on.add(self._pending[history[-1].batch])
                if uid and uid in self._staged:
                    history = [Placed(0, self._staged[uid])]
                # This comes first, so that an invalid row of an erased loan is never shown.
                if row.number in respelled or self._is_erased(row, history):
                    yield RowResult(row, uid if history else None, "erased")
                elif uid is None or row.problems:
                    yield RowResult(row, None, "invalid", problems=row.problems)
                else:
                    result = self._classify(row, uid, history)
                    yield result._replace(note="identical") if occurrence > 1 else result

    def _respelled(self, new: Sequence[Row]) -> set[int]:
        """The numbers of the rows whose key is an erased loan's in another case or spacing."""
        if not (self._key and self._has_erasures):
            return set()
        keys = {row.number: self._applicants.key_of(row.values) for row in new}
        erased = self._applicants.respelled(self._db, set(keys.values()))
        return {number for number, key in keys.items() if key in erased}

    def _is_erased(self, row: Row, history: Sequence[Placed]) -> bool:
        if history and history[-1].record.content is not None:
            return False
        if self._has_erasures and row.misshapen:
            guesses = self._rows.guesses(row, self._key or self._rows.columns)
            if self._erased:
                return any(map(self._erased.take, guesses))
            keys = {key: values for values in guesses if (key := self._applicants.key_of(values))}
            return any(self._applicants.has_record(self._db, each) for each in keys.values())
        if self._has_erasures and self._key and not self._applicants.key_of(row.values):
            return self._applicants.has_record(self._db, row.values)
        same_loan = self._erased is not None and self._erased.take(row.values)
        return bool(history) or same_loan

    def _identify(self, row: Row) -> tuple[Row, str | None, int]:
        if self._key and all(map(row.values.__contains__, self._key)):
            key = [row.values[name] for name in self._key]
            return row, self._pseudonyms.keyed_record(self._portfolio_id, key), 1
        if row.problems:
            return row, None, 1
        values = {name: value for name, value in row.values.items() if name not in self._later}
        digest = _digest(canonical(values))
        self._occurrences[digest] += 1
        occurrence = self._occurrences[digest]
        uid = self._pseudonyms.keyless_record(self._portfolio_id, values, occurrence)
        return row, uid, occurrence

    def _classify(self, row: Row, uid: str, history: Sequence[Placed]) -> RowResult:
        content = canonical(row.values)
        if self._key and (repeat := self._repeat(row, uid, content)):
            return repeat
        if self._elsewhere and bytes.fromhex(uid) in self._elsewhere:
            return RowResult(row, uid, "duplicate", note="elsewhere")
        absent = self._absent | row.omitted if row.omitted else self._absent
        if not history:
            unsaid = absent if self._rows.omissions_are_absent else self._absent
            if unsaid and (lacking := [name for name in self._needed if name in unsaid]):
                message = f"is a new record, but comes without the column {listing(lacking)}"
                return self._refuse(row, uid, "invalid", message)
            return RowResult(row, uid, "registered", 1, content)
        current = history[-1]
        if content == current.record.content and not (self._cured and len(history) > 1):
            return RowResult(row, uid, "duplicate", current.record.version)
        past = [values_of(placed.record) for placed in history]
        # A column that the row does not have says nothing, so the record keeps its value.
        kept = {name: past[-1][name] for name in absent & past[-1].keys()}
        if kept and self._amend:
            self._prove(current.batch)
        whole = row._replace(values=kept | row.values)
        if self._cured and (default := self._default_to_keep(whole.values, past)):
            for placed in history:
                self._prove(placed.batch)
            whole = whole._replace(values=whole.values | default)
        if whole.values == past[-1]:
            return RowResult(whole, uid, "duplicate", current.record.version)
        return self._change(whole, uid, past)

    def _default_to_keep(
        self, values: Mapping[str, str], past: Sequence[Mapping[str, str]]
    ) -> dict[str, str]:
        """What a cured loan keeps of its last bad version: the default's date, or the label."""
        schema = self._schema
        bad = next((version for version in reversed(past) if schema.is_bad(version)), None)
        if bad is None or schema.is_bad(values):
            return {}
        dates = {name: bad[name] for name in schema.meaning("default-date") if name in bad}
        if schema.is_bad({**values, **dates}):
            return dates
        target = schema.name("target") or ""
        is_labelled = schema.standing_of(schema.label_of(bad)) == "bad"
        ends = {
            name: bad[name] for name in schema.meaning("end-date", "last-payment") if name in bad
        }
        return ends | {target: bad[target] if is_labelled else schema.bad[0]}

    def _prove(self, number: int) -> None:
        """Check a batch before its values are kept, or an amendment could commit an edited row."""
        if number not in self._proved:
            batch = entries.linked(self._db, Batch, number)
            extent, head = Extent([batch.id]), self._home.chain.head()
            history = excerpts.history(self._home, self._db, extent, head)
            known = batch.id in history.events or outbox.holds(self._db, batch.id)
            if not known or root_of(versions.in_batch(self._db, number)) != batch.manifest.root:
                message = "The stored records are not the ones that were committed."
                raise IntegrityFailure.of("batch-altered", batch.id, message)
            self._proved.add(number)

    def _change(self, row: Row, uid: str, past: Sequence[Mapping[str, str]]) -> RowResult:
        current, merged = past[-1], row.values
        given = [name for name in self._rows.columns if name not in row.omitted]
        sent_before = any(all(v.get(n) == merged.get(n) for n in given) for v in past[:-1])
        if not self._amend:
            if sent_before:
                return RowResult(row, uid, "duplicate", len(past), note="superseded")
            column = next(name for name in given if merged.get(name) != current.get(name))
            # What is stored is not quoted, since that would be a read that no log has.
            return self._refuse(row, uid, "conflict", _CONFLICTS, column)
        target = self._schema.name("target")
        undone = self._schema.is_bad(merged) is None and self._schema.is_bad(current) is not None
        if undone and target and not self._reopen:
            return self._refuse(row, uid, "conflict", _REOPENS, target)
        note: Literal["reverted"] | None = "reverted" if sent_before else None
        return RowResult(row, uid, "amended", len(past) + 1, canonical(merged), (), note, past)

    def _repeat(self, row: Row, uid: str, content: bytes) -> RowResult | None:
        """The result for a key that this file has already given."""
        mark = _digest(content) + row.number.to_bytes(4)
        first = self._seen.setdefault(bytes.fromhex(uid[:32]), mark)
        if first is mark:
            return None
        if first[:-4] == mark[:-4]:
            return RowResult(row, uid, "duplicate")
        message = f"is also the key of row {int.from_bytes(first[-4:])}, which has other content"
        return self._refuse(row, uid, "conflict", message)

    def _refuse(
        self, row: Row, uid: str, status: RowStatus, message: str, column: str | None = None
    ) -> RowResult:
        column = column or next(iter(self._key), None)
        value = None if column is None else row.values.get(column, "")
        problem = Problem(row=row.number, column=column, value=value, message=message)
        return RowResult(row, uid, status, problems=(problem,))


def _digest(content: bytes) -> bytes:
    return blake2b(content, digest_size=16).digest()
