"""Erased content is gone, and no interrupted command or reader of the chain gets a record."""

import io
import os
import signal
import subprocess
import sys

import psycopg
import pytest

from scoretrail.ledger.admin import users
from scoretrail.ledger.backends import Backends
from scoretrail.ledger.decisions import reviews
from scoretrail.ledger.errors import Unavailable
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import erasure, exports, portfolios
from scoretrail.ledger.records.period import Period
from scoretrail.ledger.store import versions
from scoretrail.ledger.tapes.options import Roles
from support import book
from support.book import counts, loans, register, sql
from support.checks import audit

KEYLESS = Roles(target="status", bad=("default",), good=("repaid",))
# A command that signals itself as it is about to call a function.
INTERRUPTED = """
import os, pydoc, sys, time
from scoretrail.api.cli.main import main
owner, _, name = sys.argv.pop(1).rpartition(".")
number = int(sys.argv.pop(1))
setattr(pydoc.locate(owner), name, lambda *_: (os.kill(os.getpid(), number), time.sleep(60)))
main()
"""


def interrupted(function, number, *arguments, folder):
    command = [sys.executable, "-c", INTERRUPTED, function, str(int(number)), *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, env=os.environ | {"TMPDIR": str(folder)})
    assert done.returncode in (-signal.SIGKILL, 130)


def erase(home, **request):
    return erasure.erase(home, "loans", erasure.ErasureRequest(**request), "lender")


def test_postgresqls_statistics_keep_no_record_and_no_key(open_home):
    home = open_home(postgres=True)
    register(home, loans(1100))
    sql(home, "ANALYZE")
    assert sql(home, "SELECT attname FROM pg_stats WHERE tablename = 'row_keys' ORDER BY 1") == [
        ("due",),
        ("kind",),
        ("number",),
    ]
    assert b"L0000" not in book.database_files(home)


def test_a_role_that_cannot_rewrite_the_tables_erases_nothing(open_home):
    home = open_home(postgres=True)
    register(home, loans(2))
    url = home.backends.database_url.get_secret_value()
    with psycopg.connect(url, autocommit=True) as owner:
        owner.execute("CREATE ROLE clerk LOGIN; GRANT ALL ON ALL TABLES IN SCHEMA public TO clerk")
    with Home(home.path, Backends(database_url=url.replace("test@", "clerk@"))) as clerk:
        assert register(clerk, loans(3)).registered == 1
        with pytest.raises(Unavailable, match="'clerk' does not own the tables"):
            erase(clerk, keys=[["L000001"]])
    assert erase(home, keys=[["L000001"]]).erased == 1


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_backup_leaves_no_file(home, tmp_path, number):
    register(home, loans(2))
    (folder := tmp_path / "work").mkdir()
    words = "backup", "--out", "saved.zip", "--home", home.path
    interrupted("shutil.copyfileobj", number, *words, folder=folder)
    assert list(folder.iterdir()) == []


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_restore_leaves_nothing_beside_the_home(home, cli, tmp_path, number):
    register(home, loans(2))
    cli(home, "backup", "--out", "saved.zip")
    (folder := tmp_path / "work").mkdir()
    home.path = folder / "new"
    words = "restore", tmp_path / "saved.zip", "--home", home.path
    interrupted("scoretrail.ledger.admin.backups._finish", number, *words, folder=folder)
    assert list(folder.iterdir()) == [home.path] * (number == signal.SIGKILL)
    if number == signal.SIGKILL:
        assert "has not finished" in cli(home, "portfolios", "list", code=3)["error"]
    assert cli(home, "restore", "saved.zip")["checked"]["record"] == 2


def test_an_erasure_that_was_killed_before_its_scrub_is_finished_by_the_next_start(home, tmp_path):
    register(home, loans(2))
    words = "erase", "loans", "--key", "L000001", "--home", home.path
    scrub = "scoretrail.ledger.store.engines.Sqlite.scrub"
    interrupted(scrub, signal.SIGKILL, *words, folder=tmp_path)
    assert book.files_holding(home, b"L000001")
    with Home(home.path):
        assert not book.files_holding(home, b"L000001")


def keyless(count, status=None):
    rows = ({name: row[name] for name in row if name != "loan_id"} for row in loans(count))
    return [row | {"status": status or row["status"]} for row in rows]


def uid_of(home, row):
    [(uid,)] = sql(
        home,
        "SELECT uid FROM records WHERE content LIKE ? AND content LIKE ?",
        f"%{row['income']}%",
        f"%{row['status']}%",
    )
    return uid


@pytest.mark.parametrize("format_1", [False, True])
def test_an_erased_keyless_loan_stays_out_when_its_outcome_arrives(home, format_1):
    settled, still_open = keyless(20), keyless(20, "current")
    register(home, settled[:10] + still_open[10:], roles=KEYLESS)
    erase(home, uids=[uid_of(home, still_open[15])])
    if format_1:
        sql(home, "DELETE FROM erased_applications")
    for registered in (9, 0):
        summary = register(home, settled, roles=KEYLESS)
        assert (summary.registered, summary.erased) == (registered, 1)
    assert not book.files_holding(home, f'"{settled[15]["income"]}"'.encode())


def test_erasing_a_keyless_loan_takes_its_open_record_too_but_no_twin(home):
    settled = keyless(20)
    twin = settled[3] | {"status": "default" if settled[3]["status"] == "repaid" else "repaid"}
    register(home, [*settled[:10], twin, *keyless(20, "current")[10:]], roles=KEYLESS)
    register(home, settled, roles=KEYLESS)
    assert erase(home, uids=[uid_of(home, settled[15])]).erased == 2
    assert not book.files_holding(home, f'"{settled[15]["income"]}"'.encode())
    assert erase(home, uids=[uid_of(home, settled[3])]).erased == 1
    assert counts(register(home, [*settled, twin], roles=KEYLESS)) == (0, 19, 0, 2)
    assert audit(home).verdict == "verified"


@pytest.mark.parametrize("indexed", [True, False])
def test_erasing_a_keyless_loan_reads_only_the_batches_that_hold_it(home, monkeypatch, indexed):
    home.relay.batch_size = lambda: 4
    settled = keyless(20)
    register(home, settled[:10] + keyless(20, "current")[10:], roles=KEYLESS)
    register(home, settled, roles=KEYLESS)
    if not indexed:
        for table in ("applications", "application_scopes"):
            sql(home, f"DELETE FROM {table}")
        assert erase(home, uids=[uid_of(home, settled[14])]).erased == 2
    read, true = [], versions.current_of_batch
    monkeypatch.setattr(
        versions, "current_of_batch", lambda db, n, **how: read.append(n) or true(db, n, **how)
    )
    assert erase(home, uids=[uid_of(home, settled[15])]).erased == 2
    assert len(read) == 2


def test_a_keyless_loan_is_found_by_the_roles_that_its_columns_have_now(home):
    rows = [row | {"fee": "0"} for row in keyless(20)]
    register(home, [*rows, rows[5] | {"status": "current", "fee": "9"}], roles=KEYLESS)
    schema = portfolios.named(home, "loans").schema.model_dump()
    next(each for each in schema["columns"] if each["name"] == "fee")["role"] = "after-outcome"
    register(home, rows, roles=Roles(), definition=Schema.model_validate(schema))
    assert erase(home, uids=[uid_of(home, rows[5])]).erased == 2


def test_restore_lists_the_users_live_models_and_date_that_it_brings_back(live, cli, tmp_path):
    home = live.home
    users.add(home, "leaver", "decider")
    cli(home, "backup", "--out", "saved.zip")
    users.revoke(home, "leaver", "admin")
    reviews.retire(home, live.model_id, "", "validator")
    home.path = tmp_path / "first"
    restored = cli(home, "restore", "saved.zip")
    assert [user["name"] for user in restored["users"]] == ["leaver", "validator"]
    assert [model["model_id"] for model in restored["live_models"]] == [live.model_id]
    assert restored["last_entry_time"][:19] <= restored["backup_time"][:19]
    home.path = tmp_path / "second"
    said = cli(home, "restore", "saved.zip", text=True)
    assert all(each in said for each in ("leaver", live.model_id, restored["backup_time"][:10]))


def test_a_uids_place_on_chain_says_nothing_of_its_row_but_exports_keep_the_order(home):
    home.relay.batch_size = lambda: 8
    rows = loans(40)
    register(home, rows[:30])
    register(home, rows[30:])
    register(home, [row | {"income": "1"} for row in rows[5:25]], amend=True)
    listed = [uid for event in home.history().of("batch", "amendment") for uid in event.uids]
    assert all(part == sorted(part) for part in (listed[:30], listed[30:40], listed[40:]))
    exports.export(home, "loans", Period(), "auditor").write(out := io.StringIO())
    keys = [line.partition(",")[0] for line in out.getvalue().splitlines()[1:]]
    assert keys == [row["loan_id"] for row in rows[:5] + rows[25:] + rows[5:25]]


def test_an_erased_keyless_loan_is_told_from_its_look_alike_by_its_name(home):
    roles = KEYLESS.model_copy(update={"exclude": ("name",)})
    rows = [row | {"name": f"Person {n}", "recoveries": "0"} for n, row in enumerate(keyless(20))]
    states = [rows[5] | {"status": status} for status in ("current", "default")]
    states.append(states[1] | {"recoveries": "50"})
    register(home, rows[:5] + rows[6:] + states, roles=roles)
    [(uid,)] = sql(home, "SELECT uid FROM records WHERE content LIKE ?", '%"recoveries":"50"%')
    assert erase(home, uids=[uid]).erased == 3
    later = [rows[5] | {"name": "Another"}, *states, states[1] | {"recoveries": "70"}]
    summary = register(home, later, roles=roles)
    assert (summary.registered, summary.erased) == (1, 4)
    assert book.files_holding(home, b"Another")
    assert not book.files_holding(home, b"Person 5")


def test_an_erased_keyless_loans_open_and_closed_rows_on_one_tape(home):
    settled, still_open = keyless(20), keyless(20, "current")
    register(home, settled[:10] + still_open[10:], roles=KEYLESS)
    erase(home, uids=[uid_of(home, still_open[15])])
    assert register(home, [still_open[15], settled[15]], roles=KEYLESS).erased == 2
