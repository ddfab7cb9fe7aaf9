"""After an erasure no copy is left, whatever was written before, and other rows are untouched."""

import io
import random
import re
from collections import Counter
from contextlib import closing, nullcontext, suppress
from types import SimpleNamespace

import pytest
from sqlalchemy import insert, text

from scoretrail.ledger.admin import backups
from scoretrail.ledger.backends import Backends
from scoretrail.ledger.errors import Unavailable
from scoretrail.ledger.formats.decisions import StoredDecision
from scoretrail.ledger.formats.stored import StoredRecord
from scoretrail.ledger.home import Home
from scoretrail.ledger.store import decisions, seals, tables, versions
from scoretrail.ledger.store.database import SEALED, Database, note_erasure
from scoretrail.ledger.store.engines import Postgres
from support.book import database_files, sql

MARK = re.compile(rb"<(\d{4})\.\d{7}>")
both = pytest.mark.parametrize("postgres_", [False, True], ids=["sqlite", "postgres"])


class Workload:
    """Random rows about numbered people. Each erasable value consists of marks that name one."""

    def __init__(self, home, seed):
        self.home, self._rng = home, random.Random(seed)
        self._is_postgres = home.backends.database_url is not None
        self._marks = self._batches = self._decided = self._placed = 0
        self.people, self.erased = list(range(1500)), set()
        self.records, self.decisions = {}, {}
        self._keys = {}
        """The people whose values each key of PostgreSQL has ever opened."""

    def _value(self, person, marks=None):
        # Some rows fill several pages, and some are about as long as fits one.
        marks = marks or self._rng.choice([1, 10, 10, 10, 30, 30, 250]) + self._rng.randrange(50)
        first, self._marks = self._marks, self._marks + marks
        return b"".join(b"<%04d.%07d>" % (person, n) for n in range(first, self._marks))

    @staticmethod
    def _uid(person):
        """Several people share their first four digits, and so a bucket."""
        return f"{person % 400 * 163:04x}dec0de{person:04}".ljust(64, "f")

    def register(self, db, count, stored):
        self._batches += 1
        rows = []
        for position, person in enumerate(self._rng.sample(self.people, count)):
            values = self._value(person, 2), self._value(person)
            rows.append(
                StoredRecord(position, str(person), self._batches, b"c" * 32, *values, None)
            )
        versions.add(db, self._batches, rows)
        self._note_keys(db, "record", "uid", f"batch = {self._batches}")
        stored |= {(row.uid, row.version): row for row in rows}

    def decide(self, db, count, stored):
        rows, first = [], self._decided + 1
        for person in self._rng.choices(self.people, k=count):
            self._decided += 1
            hidden = self._value(person, 2), self._value(person), self._uid(person)
            plain = "p", self._decided, f"{person:04}-{self._decided}", b"b" * 600
            rows.append(StoredDecision(*plain, *hidden, None, None, None))
        decisions.add(db, rows, [None] * count)
        self._note_keys(db, "decision", "left(id, 4)", f"r.number >= {first}")
        stored |= {row.id: row for row in rows}

    def _note_keys(self, db, kind, person, where):
        if self._is_postgres:
            join = f"{kind}_rows r JOIN row_keys k ON kind = '{kind}' AND k.number = key"
            for key, who in db.execute(text(f"SELECT secret, {person} FROM {join} WHERE {where}")):
                self._keys.setdefault(key, set()).add(int(who))

    def write(self, steps):
        for _ in range(steps):
            count, fails = self._rng.choice([1, 3, 20, 90]), self._rng.random() < 0.1
            with suppress(InterruptedError), self.home.database.writing() as db:
                self.register(db, count, {} if fails else self.records)
                self.decide(db, count, {} if fails else self.decisions)
                if fails:
                    raise InterruptedError
                if self._rng.random() < 0.5:
                    decisions.place(db, "p", self._placed + 1, self._decided, 100_000)
                    self._placed = self._decided

    def erase(self, people):
        self.erased |= set(people)
        self.people = sorted(set(self.people) - self.erased)
        with self.home.database.erasing(), self.home.database.writing() as db:
            ids = {row.id for row in decisions.about(db, [*map(self._uid, people)])}
            assert ids == {id for id in self.decisions if int(id[:4]) in people}
            versions.destroy(db, [*map(str, people)], 100_000)
            decisions.destroy(db, ids, 100_000)
            note_erasure(db)
        with self.home.database.reading() as db:
            self._note_keys(db, "record", "uid", "content IS NOT NULL")
            self._note_keys(db, "decision", "left(id, 4)", "sealed IS NOT NULL")

    def erase_some(self, count):
        self.erase(self._rng.sample(self.people, count))

    def check(self):
        files = database_files(self.home)
        marks = Counter(found[0] for found in MARK.finditer(files))
        uids = {int(found) for found in re.findall(rb"dec0de(\d{4})f{50}", files)}
        if self._is_postgres:
            assert not marks
            assert not uids
            kept = [people for key, people in self._keys.items() if key in files]
            assert kept
            assert self.erased.isdisjoint(set().union(*kept))
        else:
            assert uids
            assert self.erased.isdisjoint(uids | {int(mark[1:5]) for mark in marks})
            # A second copy of a row that is still stored would outlast that row's erasure.
            assert max(marks.values()) == 1
        self.check_others()

    def check_others(self):
        with self.home.database.reading() as db:
            found = versions.of_uids(db, [*map(str, self.people)])
            made = decisions.about(db, [*map(self._uid, self.people)])
        assert {placed.record for each in found.values() for placed in each} == {
            row for row in self.records.values() if int(row.uid) not in self.erased
        }
        assert {row._replace(batch=None) for row in made} == {
            row for row in self.decisions.values() if int(row.id[:4]) not in self.erased
        }


def layout(home):
    """What a rewrite of the records or the decisions changes."""
    if home.backends.database_url:
        return sql(home, "SELECT relfilenode FROM pg_class WHERE relname LIKE '%%_rows' ORDER BY 1")
    return sql(home, "PRAGMA schema_version")


@pytest.mark.parametrize(("postgres_", "seed"), [(False, 1), (False, 2), (True, 3)])
def test_no_copy_survives_and_no_table_is_rewritten(open_home, postgres_, seed):
    work = Workload(home := open_home(postgres=postgres_), seed)
    before = layout(home)
    for count in (200, 1, 10):
        work.write(12 if postgres_ else 40)
        work.erase_some(count)
        work.check()
    assert layout(home) == before


@both
@pytest.mark.parametrize("undone", ["rolled back", "rolled back long ago", "deleted", "edited"])
def test_no_copy_survives_of_a_row_that_was_undone(open_home, postgres_, undone):
    work = Workload(home := open_home(postgres=postgres_), 4)
    work.people, others = [7], list(range(8, 1100))
    with home.database.writing() as db:
        db.execute(
            insert(tables.records).values(batch=0, position=0, uid="", version=0, commitment=b"")
        )
    with suppress(InterruptedError), home.database.writing() as db:
        work.register(db, 1, {})
        if undone.startswith("rolled back"):
            raise InterruptedError
    if undone == "deleted":
        sql(home, "DELETE FROM records WHERE uid = '7'")
    if undone == "edited":
        sql(home, "UPDATE records SET uid = '0', content = 'x', salt = NULL WHERE uid = '7'")
    work.people, before = others, layout(home)
    with home.database.writing() as db:
        work.register(db, 1 if undone == "rolled back" else 1030, work.records)
        work.decide(db, 1, work.decisions)
    work.erase([7])
    work.check()
    assert (layout(home) != before) == (not postgres_ and undone in ("deleted", "edited"))


@both
def test_plain_sql_reads_and_writes_decisions(open_home, postgres_):
    work = Workload(home := open_home(postgres=postgres_), 5)
    with home.database.writing() as db:
        work.decide(db, 3, work.decisions)
    first, second, third = work.decisions.values()
    sql(home, "UPDATE decisions SET uid = ?, sealed = 'Łódź' WHERE number = 1", second.uid)
    assert sql(home, "DELETE FROM decisions WHERE uid = ? RETURNING number", third.uid) == [(3,)]
    assert sql(home, "SELECT salt, sealed FROM decisions WHERE number = 1") == [
        (first.salt, "Łódź")
    ]
    with home.database.reading() as db:
        found = [decisions.about(db, [row.uid]) for row in (first, second, third)]
    assert [[row.number for row in rows] for rows in found] == [[], [1, 2], []]


def test_on_postgresql_an_erasure_encrypts_again_only_the_rows_of_one_key(open_home):
    work = Workload(home := open_home(postgres=True), 6)
    work.people = [7]
    with home.database.writing() as db:
        work.register(db, 1, work.records)
        work.people = list(range(8, 1500))
        work.register(db, 1200, work.records)
    before = set(sql(home, "SELECT uid, content FROM record_rows"))
    work.erase([7])
    assert len(before - set(sql(home, "SELECT uid, content FROM record_rows"))) == 1024


@both
def test_an_older_database_is_cleared_of_its_copies_when_it_is_upgraded(
    request, tmp_path, monkeypatch, postgres_
):
    url = request.getfixturevalue("postgres").new_database() if postgres_ else None
    with monkeypatch.context() as patch:
        patch.setattr("scoretrail.ledger.store.database.REVISION", "3")
        patch.setattr("scoretrail.ledger.store.database.changing_schema", nullcontext)
        patch.setattr(seals, "begin", lambda *_: None)
        patch.setattr(decisions, "decision_rows", tables.decisions)
        patch.setattr(versions, "add", add_plainly)
        with Home(tmp_path / "home", Backends(database_url=url)) as home:
            work = Workload(home, 7)
            patch.setattr(work, "_note_keys", lambda *_: None)
            work.write(15)
            if postgres_:  # As in format 1.
                sql(home, "ALTER TABLE records ALTER content SET STATISTICS -1; ANALYZE")
            assert MARK.search(database_files(home))
    (home.path / SEALED).unlink()
    with Home(home.path, home.backends) as work.home:
        before = layout(home)
        work.erase_some(100)
        work.check()
        assert layout(home) == before


def test_a_restored_home_erases_without_being_rewritten(home, tmp_path):
    work, saved = Workload(home, 8), io.BytesIO()
    work.write(10)
    backups.back_up(home, saved)
    backups.restore(saved, tmp_path / "restored", Backends())
    with Home(tmp_path / "restored") as work.home:
        before = layout(work.home)
        work.erase_some(100)
        work.check()
        assert layout(work.home) == before


def add_plainly(db, batch, rows):
    values = [row._asdict() | {"batch": batch, "content": row.content.decode()} for row in rows]
    db.execute(insert(tables.records), values)


def test_an_upgrade_keeps_a_roles_rights_and_leaves_the_statistics_to_the_owner(
    postgres, monkeypatch
):
    url = postgres.new_database()
    owner = SimpleNamespace(backends=Backends(database_url=url))
    sql(owner, "CREATE ROLE keeper LOGIN; CREATE ROLE teller LOGIN; CREATE EXTENSION pgcrypto")
    sql(owner, "GRANT CREATE ON SCHEMA public TO keeper")

    def opened(role):
        return closing(Database(Postgres(url.replace("test@", f"{role}@"))))

    rows = [StoredRecord(n, str(n), 1, b"", b"salt", b"<0001.%07d>" % n, None) for n in range(4)]
    with monkeypatch.context() as patch:
        patch.setattr("scoretrail.ledger.store.database.REVISION", "3")
        with opened("keeper") as database, database.writing() as db:
            add_plainly(db, 1, rows[:3])
    sql(owner, "ALTER TABLE records ALTER content SET STATISTICS -1; ANALYZE")
    sql(owner, "GRANT SELECT, INSERT ON ALL TABLES IN SCHEMA public TO teller")
    with opened("keeper") as database, pytest.raises(Unavailable, match="statistics"):
        database.finish_scrubbing()
    with opened("teller") as database, database.writing() as db:
        versions.add(db, 1, rows[3:])
        assert versions.in_batch(db, 1) == rows
    assert MARK.search(database_files(owner))
    with opened("test") as database:
        database.finish_scrubbing()
    assert not MARK.search(database_files(owner))
