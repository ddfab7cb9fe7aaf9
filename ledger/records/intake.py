"""Decides what each row of a tape is: new, a duplicate, an amendment, or to be rejected."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from hashlib import blake2b
from itertools import islice
from typing import Literal, NamedTuple

import orjson
from sqlalchemy import Connection

from scoretrail.ledger.errors import Finding, IntegrityFailure, Problem
from scoretrail.ledger.formats.encoding import canonical, commitment
from scoretrail.ledger.formats.stored import StoredRecord
from scoretrail.ledger.home import Home
from scoretrail.ledger.records.portfolios import Portfolio
from scoretrail.ledger.store import versions
from scoretrail.ledger.tapes.headers import listing
from scoretrail.ledger.tapes.rows import Row, Rows

Status = Literal["registered", "duplicate", "amended", "erased", "invalid", "conflict"]
_LOOKUP_SIZE = 1000


class Ruling(NamedTuple):
    row: Row
    uid: str | None
    status: Status
    version: int | None = None
    content: bytes = b""
    """What to store, for a new version."""
    problems: tuple[Problem, ...] = ()
    note: Literal["identical", "superseded", "reverted", "elsewhere"] | None = None


class Intake:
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
        staged: Mapping[str, StoredRecord] | None = None,
    ) -> None:
        """`staged` are records that this transaction has taken, but not yet stored."""
        self._db, self._pseudonyms, self._rows = db, home.pseudonyms, rows
        self._elsewhere, self._staged = elsewhere, staged or {}
        self._amend, self._reopen = amend, reopen
        self._portfolio_id, self._schema = portfolio.id, portfolio.schema
        self._key = self._schema.names("key")
        # With no key, a record is known by the columns that the portfolio started with, so that
        # adding one does not make every record new.
        founding = portfolio.versions[0].manifest.definition.names()
        self._later = set(self._schema.names()) - set(founding)
        self._absent = set(self._schema.names()) - set(rows.columns)
        # A new loan may come without what is written after the decision, and what is not used.
        optional = self._schema.names("target", "after-outcome", "excluded")
        self._lacking = [n for n in self._schema.names() if n in self._absent and n not in optional]
        self._occurrences: Counter[bytes] = Counter()
        self._seen: dict[bytes, bytes] = {}

    def __iter__(self) -> Iterator[Ruling]:
        rows = iter(self._rows)
        while chunk := list(islice(rows, _LOOKUP_SIZE)):
            named = [(row, None, 1) if row.problems else self._identify(row) for row in chunk]
            stored = versions.of_uids(self._db, [uid for _, uid, _ in named if uid])
            for row, uid, occurrence in named:
                if uid is None:
                    yield Ruling(row, None, "invalid", problems=row.problems)
                    continue
                history = [placed.record for placed in stored.get(uid, ())]
                ruling = self._rule(
                    row, uid, [self._staged[uid]] if uid in self._staged else history
                )
                yield ruling._replace(note="identical") if occurrence > 1 else ruling

    def _identify(self, row: Row) -> tuple[Row, str, int]:
        if self._key:
            key = [row.values[name] for name in self._key]
            return row, self._pseudonyms.keyed_record(self._portfolio_id, key), 1
        values = {name: value for name, value in row.values.items() if name not in self._later}
        digest = _digest(canonical(values))
        self._occurrences[digest] += 1
        occurrence = self._occurrences[digest]
        uid = self._pseudonyms.keyless_record(self._portfolio_id, values, occurrence)
        return row, uid, occurrence

    def _rule(self, row: Row, uid: str, history: Sequence[StoredRecord]) -> Ruling:
        content = canonical(row.values)
        if history and history[-1].content is None:
            return Ruling(row, uid, "erased")
        if self._key and (repeat := self._repeat(row, uid, content)):
            return repeat
        if self._elsewhere and bytes.fromhex(uid) in self._elsewhere:
            return Ruling(row, uid, "duplicate", note="elsewhere")
        if not history:
            if not self._lacking:
                return Ruling(row, uid, "registered", 1, content)
            message = f"is a new record, but comes without the column {listing(self._lacking)}"
            return self._refuse(row, uid, "invalid", message)
        current = history[-1]
        if content == current.content:
            return Ruling(row, uid, "duplicate", current.version)
        past = [_values(version) for version in history]
        # A column that the file does not have says nothing, so the record keeps its value.
        merged = {name: past[-1][name] for name in self._absent & past[-1].keys()} | row.values
        if merged == past[-1]:
            return Ruling(row, uid, "duplicate", current.version)
        return self._change(row, uid, past, merged)

    def _change(
        self, row: Row, uid: str, past: Sequence[Mapping[str, str]], merged: Mapping[str, str]
    ) -> Ruling:
        current = past[-1]
        given = self._rows.columns
        sent_before = any(all(v.get(n) == merged.get(n) for n in given) for v in past[:-1])
        if not self._amend:
            if sent_before:
                return Ruling(row, uid, "duplicate", len(past), note="superseded")
            column = next(name for name in given if merged.get(name) != current.get(name))
            message = (
                f"conflicts with the registered record, which has {current.get(column, '')!r}. "
                "To register the change, use --amend"
            )
            return self._refuse(row, uid, "conflict", message, column)
        target = self._schema.name("target")
        undone = self._schema.is_bad(merged) is None and self._schema.is_bad(current) is not None
        if undone and target and not self._reopen:
            message = (
                f"would take away the record's outcome, {current[target]!r}, as an old tape does. "
                "If the loan really is open again, use --reopen"
            )
            return self._refuse(row, uid, "conflict", message, target)
        note: Literal["reverted"] | None = "reverted" if sent_before else None
        return Ruling(row, uid, "amended", len(past) + 1, canonical(merged), note=note)

    def _repeat(self, row: Row, uid: str, content: bytes) -> Ruling | None:
        """The ruling for a key that this file has already given."""
        mark = _digest(content) + row.number.to_bytes(4)
        first = self._seen.setdefault(bytes.fromhex(uid[:32]), mark)
        if first is mark:
            return None
        if first[:-4] == mark[:-4]:
            return Ruling(row, uid, "duplicate")
        message = f"is also the key of row {int.from_bytes(first[-4:])}, which has other content"
        return self._refuse(row, uid, "conflict", message)

    def _refuse(
        self, row: Row, uid: str, status: Status, message: str, column: str | None = None
    ) -> Ruling:
        column = column or next(iter(self._key), None)
        value = None if column is None else row.values.get(column, "")
        problem = Problem(row=row.number, column=column, value=value, message=message)
        return Ruling(row, uid, status, problems=(problem,))


def _digest(content: bytes) -> bytes:
    return blake2b(content, digest_size=16).digest()


def _values(version: StoredRecord) -> dict[str, str]:
    """Checked first, or an amendment would commit an edit of the stored row as the lender's."""
    salt, content = version.salt or b"", version.content or b""
    if commitment(salt, content) != version.commitment:
        message = f"Version {version.version} of the record is not what was committed."
        finding = Finding(code="record-altered", subject=version.uid, message=message)
        raise IntegrityFailure([finding])
    values: dict[str, str] = orjson.loads(content)
    return values
