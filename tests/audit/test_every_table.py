"""Each edit of a table or an artefact is either found by a default audit, or changes no answer."""

import shutil
import sqlite3
from contextlib import ExitStack, closing, contextmanager
from io import BytesIO
from itertools import count

import pytest
from sqlalchemy import inspect, text

from scoretrail.ledger.admin import backups
from scoretrail.ledger.audit import sealed
from scoretrail.ledger.backends import Backends
from scoretrail.ledger.errors import Unavailable
from scoretrail.ledger.home import Home
from scoretrail.ledger.store import seals, tables
from support import used
from support.book import sql
from support.checks import audit

pytestmark = pytest.mark.usefixtures("log_never_trails", "nobody_anchors")

# An audit may pass after an edit of these, and then every answer must be as it was.
MAY_PASS = {
    "applications": "The row of an erased record stays there, and finds nothing.",
    "application_scopes": "Batches that the index has not reached are read instead.",
    "decided_loans": "The note of an erased decision stays there, and finds nothing.",
    "log_state": "Without its voucher it counts as empty, and the log is built again.",
    "sessions": "An edit signs someone out, which is allowed. It can sign nobody in.",
    "unmoved": "It says whether free space holds copies. Whoever can edit it can keep a copy.",
    "vintage_counts": "Counts that are gone are made again from the records.",
    "row_keys": "Its column `due` says the same of a key.",
}
SAMPLES = {int: "1", float: "1", bool: "true", str: "'1'", bytes: "'1'"}


@pytest.fixture(params=["sqlite", "postgresql"])
def copy(request, used_template, tmp_path):
    """Opens a new copy of the well-used home."""
    path, url, numbers = used_template.path, None, count()
    if request.param == "postgresql":
        server, saved = request.getfixturevalue("postgres"), BytesIO()
        with Home(path) as home:
            backups.back_up(home, saved)
        path, url = tmp_path / "moved", server.new_database()
        backups.restore(saved, path, Backends(database_url=url))

    def open():
        own = url and server.new_database(f"TEMPLATE {url.rpartition('/')[2]}")
        folder = shutil.copytree(path, tmp_path / str(next(numbers)))
        return stack.enter_context(Home(folder, Backends(database_url=own)))

    with ExitStack() as stack:
        yield open


def edits(home):
    """For each table that the database itself lists: emptying it, and changing each column."""
    found = {}
    with home.database.reading() as db:
        schema = inspect(db)
        for table in schema.get_table_names():
            columns = {each["name"]: each["type"].python_type for each in schema.get_columns(table)}
            key = ", ".join(schema.get_pk_constraint(table)["constrained_columns"]) or "rowid"
            if db.scalar(text(f"SELECT count(*) FROM {table}")):
                changes = [changed(home, table, key, f'"{n}"', kind) for n, kind in columns.items()]
                found[table] = [f"DELETE FROM {table}", *changes]
            else:
                values = ", ".join(SAMPLES[kind] for kind in columns.values())
                found[table] = [f"INSERT INTO {table} VALUES ({values})"]
    return found


def changed(home, table, key, column, kind, among="true", step=1):
    """In the row with the column's highest value, which then collides with no other."""
    flipped = f"set_byte({column}, 20, 255 - get_byte({column}, 20))"
    new = {
        int: f"coalesce({column}, 0) + {step}",
        float: f"coalesce({column}, 0) + 1",
        bool: f"NOT {column}",
        str: f"coalesce({column}, '') || '0'",
        bytes: f"randomblob(length({column}))",
    }[kind]
    if kind is bytes and home.backends.database_url:
        new = "reverse(encode(tag, 'hex'))::bytea" if column == '"tag"' else flipped
    last = (
        f"SELECT {key} FROM {table} WHERE {among} ORDER BY {column} DESC NULLS LAST, {key} LIMIT 1"
    )
    return f"UPDATE {table} SET {column} = {new} WHERE ({key}) = ({last})"


@contextmanager
def undoing(home, table):
    if home.backends.database_url:
        sql(home, f"CREATE TABLE saved AS TABLE {table}")
        yield
        sql(home, f"DELETE FROM {table}; INSERT INTO {table} TABLE saved; DROP TABLE saved")
        return
    with (
        closing(sqlite3.connect(":memory:")) as saved,
        closing(sqlite3.connect(home.path / "store.sqlite")) as store,
    ):
        store.backup(saved)
        yield
        saved.backup(store)


def test_every_edit_of_a_table_is_found_or_changes_no_answer(copy, used_template):
    home, passed = copy(), {}
    statements = edits(home)
    assert len(statements) > 30
    for statement in statements.pop("alembic_version"):
        with undoing(home, "alembic_version"):
            sql(home, statement)
            with pytest.raises(Unavailable):  # Such a home gives no answer at all.
                Home(home.path, home.backends)
    for table, own in statements.items():
        if table in seals.TABLES:  # One check covers each column, and it takes no whole audit.
            for statement in own:
                with home.database.writing() as db:
                    db.exec_driver_sql(statement)
                    assert [x.subject for x in sealed.findings(home, db, [table])] == [table]
                    db.rollback()
            own = own[:1]
        if home.backends.database_url and table in tables.metadata.tables:
            continue  # SQLite has the same table, and the same code checks it.
        for statement in own:
            with undoing(home, table):
                sql(home, statement)
                if audit(home).verdict != "failed":
                    passed.setdefault(table, []).append(statement)
    assert audit(home).verdict == "verified"
    assert passed.keys() <= MAY_PASS.keys(), passed

    honest = used.answers(home, used_template)
    # A copy takes one edit of each table, since the answers take longer than an audit.
    for number in range(max(map(len, passed.values()))):
        home, batch = copy(), [own[number] for own in passed.values() if number < len(own)]
        for statement in batch:
            sql(home, statement)
        assert used.answers(home, used_template) == honest, batch


@pytest.mark.parametrize("kind", ["table", "row-batch", "row-amendment", "row-erasure"])
def test_every_edit_of_a_related_tables_entries_and_slices_is_found(used_home, kind):
    """They share their tables with the loans, whose values are mostly the higher ones."""
    home, numbers = used_home, f"(SELECT number FROM manifests WHERE kind = '{kind}')"
    places = [("manifests", "number", f"number IN {numbers}")]
    if kind != "table":
        own = "erasure" if kind == "row-erasure" else "batch"
        places.append(("records", "batch, position", f"{own} IN {numbers}"))
    for table, key, among in places:
        assert sql(home, f"SELECT 1 FROM {table} WHERE {among}")
        columns = tables.metadata.tables[table].c
        changes = [
            changed(home, table, key, f'"{c.name}"', c.type.python_type, among, 1000)
            for c in columns
        ]
        for statement in (f"DELETE FROM {table} WHERE {among}", *changes):
            with undoing(home, table):
                sql(home, statement)
                assert audit(home).verdict == "failed", statement


def test_every_edit_of_an_artefact_is_found(used_home):
    files = sorted(used_home.artefacts.folder.iterdir())
    assert len(files) >= 4
    for file in files:
        content = file.read_bytes()
        for other in (b"", content + b" "):
            file.write_bytes(other)
            assert {each.code for each in audit(used_home).findings} == {"artefact-altered"}, file
        file.write_bytes(content)


def test_emptying_a_table_of_the_embedded_chain_does_not_pass(used_home):
    chain = {"file": "chain.sqlite"}
    [(table,)] = sql(used_home, "SELECT name FROM sqlite_schema WHERE type = 'table'", **chain)
    sql(used_home, f"DELETE FROM {table}", **chain)
    with Home(used_home.path) as home:
        assert audit(home).verdict != "verified"
