"""A PostgreSQL server that logs statements, replicates logically, or restarts."""

from io import BytesIO
from pathlib import Path
from types import SimpleNamespace

import pytest
from sqlalchemy import event

from scoretrail.ledger.admin import backups
from scoretrail.ledger.admin.repair import repair
from scoretrail.ledger.audit.checkpoints import checkpoint
from scoretrail.ledger.backends import Backends
from scoretrail.ledger.errors import IntegrityFailure, Unavailable
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import erasure
from support import book, parts, service
from support.book import sql
from support.checks import audit

LOGGING = {
    "logging_collector": "on",
    "log_filename": "all.log",
    "log_statement": "all",
    "log_min_duration_statement": "0",
    "log_parameter_max_length_on_error": "-1",
    "session_preload_libraries": "auto_explain",
    "auto_explain.log_min_duration": "0",
    "auto_explain.log_nested_statements": "on",
    "auto_explain.log_verbose": "on",
}


def place(url):
    return SimpleNamespace(backends=Backends(database_url=url))


def moved(home, url, path):
    backups.back_up(home, saved := BytesIO())
    backups.restore(saved, path, Backends(database_url=url))
    return Home(path, Backends(database_url=url))


def erase(home, key):
    return erasure.erase(home, "loans", erasure.ErasureRequest(keys=[[key]]), "lender")


def test_no_value_reaches_the_log_under_an_ordinary_role(live, tmp_path):
    with parts.Postgres() as server:
        admin = place(server.new_database())
        [(folder,)] = sql(admin, "SHOW data_directory")
        sql(admin, "CREATE ROLE lender LOGIN")
        url = server.new_database("OWNER lender").replace("test@", "lender@")
        with Path(folder, "postgresql.conf").open("a") as file:
            file.writelines(f"{name} = '{value}'\n" for name, value in LOGGING.items())
        server.crash()
        server.start()
        with moved(live.home, url, tmp_path / "moved") as home:
            book.register(home, book.loans(2, start=9000))
            service.decide(home, book.loans(2, start=9000), "retry")
            assert erase(home, "L009000").decisions == 1
            keys = [key for (key,) in sql(home, "SELECT secret FROM row_keys")]
        log = Path(folder, "log", "all.log").read_text()
        assert ("COPY decisions" in log, "parameters: $1" in log, "plan:" in log) == (True,) * 3
        for value in (b"L000007", b"L005001", b"L009000", b"L009001", *keys):
            assert value.decode("latin-1") not in log
            assert value.hex() not in log

        sql(admin, "ALTER ROLE lender SET pgaudit.log_parameter = on")
        with Home(home.path, home.backends) as home:
            with pytest.raises(Unavailable, match=r"SET pgaudit\.log_parameter = off"):
                service.decide(home, book.loans(1, start=9100))
            assert sql(home, "SELECT count(*) FROM decisions") == [(42,)]


def test_a_publication_of_all_tables_stops_no_upgrade_and_no_write(postgres, tmp_path, monkeypatch):
    database = place(postgres.new_database())
    with monkeypatch.context() as patch:
        patch.setattr("scoretrail.ledger.store.database.REVISION", "7")
        patch.setattr("scoretrail.ledger.store.seals.begin", lambda *_: None)
        with Home(tmp_path / "home", database.backends) as home:
            sql(home, "INSERT INTO log_state VALUES ('old', 'state')")
    (home.path / "store.sealed").unlink()
    sql(database, "CREATE PUBLICATION everything FOR ALL TABLES")
    with Home(home.path, home.backends) as home:
        assert sql(home, "SELECT * FROM log_state") == [("old", "state")]
        book.register(home, book.loans(3))
        erase(home, "L000001")
        checkpoint(home)
        assert audit(home).verdict == "verified"
    keyless = """
        SELECT relname FROM pg_class WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace
        AND oid NOT IN (SELECT indrelid FROM pg_index WHERE indisprimary)
    """
    assert sql(database, keyless) == []


def test_altered_tags_hide_no_decision_from_an_erasure(live, postgres, tmp_path):
    with moved(live.home, postgres.new_database(), tmp_path / "moved") as home:
        sql(home, "UPDATE decision_rows SET tag = NULL")
        assert book.found(audit(home, "loans")) == {("index-altered", "decision_rows")}
        with pytest.raises(IntegrityFailure, match="erase again"):
            erase(home, "L005001")
        assert repair(home, "admin").rebuilt == ("decision_rows",)
        assert (erase(home, "L005001").decisions, audit(home).verdict) == (1, "verified")


def test_an_erasure_that_loses_the_server_is_finished_by_a_second_try(open_home, postgres):
    home, armed = open_home(postgres=True), []
    book.register(home, book.loans(9))
    others = "datname = current_database() AND pid <> pg_backend_pid()"

    def cut_off():
        sql(home, f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE {others}")

    def restart():
        postgres.crash()
        postgres.start()

    @event.listens_for(home.database._engine.engine, "before_cursor_execute")
    def interrupt(_connection, _cursor, statement, *_):
        if armed and armed[0][0] in statement:
            armed.pop()[1]()

    steps = ("UPDATE records", "UPDATE manifests", "WITH replaced", "VACUUM")
    for number, step in enumerate([*((each, cut_off) for each in steps), ("ALTER", restart)]):
        [(key,)] = sql(home, "SELECT secret FROM row_keys")
        armed.append(step)
        with pytest.raises(Unavailable):
            erase(home, f"L{number:06}")
        erase(home, f"L{number:06}")
        assert sql(home, "SELECT count(*) FROM unscrubbed") == [(0,)]
        assert sql(home, "SELECT secret FROM row_keys") != [(key,)]
    assert key not in book.database_files(home)
    assert (audit(home).verdict, audit(home).checked["erased"]) == ("verified", 5)
