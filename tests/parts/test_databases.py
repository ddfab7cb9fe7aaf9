"""What PostgreSQL servers and SQLite builds differ in."""

import traceback

import psycopg
import pytest
from filelock import FileLock, Timeout
from sqlalchemy import event, text
from sqlalchemy.exc import IntegrityError

from scoretrail.ledger.backends import Backends
from scoretrail.ledger.errors import Unavailable
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import erasure
from support.book import database_files, loans, register, sql
from support.parts import free_port

FIRST = erasure.ErasureRequest(keys=[["L000001"]])


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_a_database_that_is_not_utf_8_is_refused_at_the_start(postgres, tmp_path, encoding):
    url = postgres.new_database(f"ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0")
    with pytest.raises(Unavailable, match=f"encoding is {encoding}"):
        Home(tmp_path / "home", Backends(database_url=url))


def test_a_list_of_hosts_is_tried_in_turn(postgres, tmp_path):
    url = postgres.new_database().replace("@", f"@127.0.0.1:{free_port()},")
    with Home(tmp_path / "home", Backends(database_url=url)) as home:
        assert register(home, [loans(1)[0] | {"housing": "Łódź"}]).registered == 1


def test_an_error_of_the_database_quotes_no_value(open_home):
    home, town = open_home(postgres=True), "Łódź"
    with pytest.raises(IntegrityError) as raised, home.database.writing() as db:
        db.execute(text("INSERT INTO records (content) VALUES (:town)"), {"town": town})
    assert town not in "".join(traceback.format_exception(raised.value))


def test_a_transaction_in_another_database_neither_delays_an_erasure_nor_keeps_its_rows(
    open_home, postgres, monkeypatch
):
    monkeypatch.setattr("scoretrail.ledger.store.database.WAIT_SECONDS", 5)
    home = open_home(postgres=True)
    register(home, loans(3))
    with psycopg.connect(postgres.new_database()) as other:
        other.execute("CREATE TABLE unfinished (n int)")
        [(key,)] = sql(home, "SELECT secret FROM row_keys")
        assert key in database_files(home)
        assert erasure.erase(home, "loans", FIRST, "lender").erased == 1
        assert key not in database_files(home)


def test_a_reader_that_began_before_an_erasure_still_sees_its_rows(open_home, monkeypatch):
    monkeypatch.setattr("scoretrail.ledger.store.database.WAIT_SECONDS", 1)
    home = open_home(postgres=True)
    register(home, loans(3))
    with home.database.reading() as db:
        with pytest.raises(Unavailable, match="long read"):
            erasure.erase(home, "loans", FIRST, "lender")
        assert db.scalar(text("SELECT count(content) FROM records")) == 3


def test_sqlite_commits_and_checkpoints_only_under_the_lock_of_all_processes(home):
    def watch(name):
        def seen(statement):
            if statement.startswith(("BEGIN", "VACUUM", "PRAGMA wal_checkpoint")):
                writes[name] = statement != "BEGIN"
            if writes.get(name) and statement.startswith(("COMMIT", "VACUUM", "PRAGMA wal_")):
                try:
                    with FileLock(home.path / "locks" / f"writing-{name}", timeout=0):
                        unlocked.append(statement)
                except Timeout:
                    locked.add((name, statement[:6]))

        return seen

    writes, locked, unlocked = {}, set(), []
    home.chain._connection.set_trace_callback(watch("chain"))
    engine = home.database._engine.engine
    event.listen(engine, "checkout", lambda raw, *_: raw.set_trace_callback(watch("store")))
    register(home, loans(3))
    sql(home, "VACUUM")  # After another program has moved the rows, an erasure rewrites the file.
    erasure.erase(home, "loans", FIRST, "lender")
    assert unlocked == []
    assert locked == {("chain", "COMMIT"), *(("store", s) for s in ("COMMIT", "VACUUM", "PRAGMA"))}
