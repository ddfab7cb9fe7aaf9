"""Kills, a full disk, a stopped database, and stores from different moments."""

import json
import os
import resource
import shutil
import subprocess
import sys
import threading
import zipfile

import pytest

from scoretrail.ledger.admin import backups
from scoretrail.ledger.backends import Backends
from scoretrail.ledger.decisions.anchoring import anchor
from scoretrail.ledger.errors import IntegrityFailure, Unavailable
from scoretrail.ledger.home import Home
from support import book, parts, service
from support.book import counts, loans, register
from support.checks import audit
from support.server import start
from support.tools import ROOT


@pytest.mark.parametrize("on_real_parts", [False, True])
def test_a_kill_after_any_step_of_any_operation_loses_and_doubles_nothing(
    live, open_home, request, on_real_parts
):
    home, model_id = live.home, live.model_id
    if on_real_parts:
        # Gas is free, so that a new key needs no funds.
        node = parts.Anvil("--base-fee", "0", "--gas-price", "0", "--disable-min-priority-fee")
        request.addfinalizer(node.__enter__().__exit__)
        home = open_home(postgres=True, node=node)
        book.register(home, live.loans)
        service.enrol(home)
        service.approve(home, model_id := book.train(home))
        service.decide(home, book.loans(40, seed=7, start=5000))
        anchor(home)
        home.database.close()
    command = [sys.executable, "-m", "support.crashing", str(home.path), model_id]
    done = subprocess.run(
        command,
        cwd=ROOT / "tests",
        capture_output=True,
        text=True,
        env=os.environ | parts.environment(home) | {"OMP_NUM_THREADS": "1"},
    )
    assert done.returncode == 0, done.stderr
    kills = json.loads(done.stdout)
    assert len(kills) == 7
    assert min(kills.values()) >= 4


@pytest.mark.parametrize("store", ["database", "chain"])
def test_an_import_that_runs_out_of_room_says_so_and_completes_later(home, cli, tmp_path, store):
    arguments = [
        "import",
        book.write(tmp_path / "t.csv", loans(1500)),
        "--portfolio",
        "p",
        *book.FLAGS,
    ]
    room = 300_000 if store == "database" else 3_000_000
    if store == "chain":  # Its log, which stays while this process has it open, is nearly full.
        home.chain.head()
        book.sql(home, "CREATE TABLE padding AS SELECT zeroblob(2900000)", file="chain.sqlite")
    with start(
        home,
        *arguments,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
        stderr=subprocess.DEVNULL,
    ) as process:
        error = json.loads(process.communicate()[0])["error"]
    assert (process.returncode, store in error) == (3, True), error
    assert cli(home, *arguments)["received"] == 1500
    result = audit(home, deep=True)
    assert (result.verdict, result.checked["record"]) == ("verified", 1500)


def test_a_database_that_stops_in_the_middle_of_an_import_loses_nothing(
    open_home, postgres, monkeypatch
):
    home = open_home(postgres=True)
    register(home, loans(2))
    send = home.chain.send
    with monkeypatch.context() as patch:
        patch.setattr(home.chain, "send", lambda signed: (send(signed), postgres.crash()))
        try:
            with pytest.raises(Unavailable, match="database"):
                register(home, loans(5))
            assert audit(home).verdict == "incomplete"
        finally:
            postgres.start()
    assert counts(register(home, loans(6))) == (1, 5, 0, 0)
    assert (audit(home).verdict, audit(home).checked["record"]) == ("verified", 6)


@pytest.mark.parametrize(
    ("name", "code"), [("store", "database-behind"), ("chain", "chain-behind")]
)
def test_a_store_older_than_the_other_stops_writes_and_decisions(live, tmp_path, name, code):
    book.sql(live.home, "VACUUM INTO ?", str(tmp_path / "old"), file=f"{name}.sqlite")
    register(live.home, loans(1, start=9000))
    copy = shutil.copytree(
        live.home.path, tmp_path / "copy", ignore=shutil.ignore_patterns(f"{name}*")
    )
    shutil.copy(tmp_path / "old", copy / f"{name}.sqlite")
    with Home(copy) as home:
        for write in (register, service.decide):
            with pytest.raises(IntegrityFailure, match=f"{code}.*older than"):
                write(home, loans(1, start=9001))


@pytest.mark.parametrize("on_postgres", [False, True], ids=["sqlite", "postgres"])
def test_a_backup_taken_beside_a_writer_restores_whole(live, cli, tmp_path, request, on_postgres):
    url = request.getfixturevalue("postgres").new_database() if on_postgres else None
    writer = threading.Thread(
        target=lambda: [register(live.home, [row]) for row in loans(30, start=9000)]
    )
    writer.start()
    cli(live.home, "backup", "--out", "saved.zip")
    writer.join()
    assert "not empty" in cli(live.home, "restore", "saved.zip", code=2)["error"]
    with (tmp_path / "saved.zip").open("rb") as file:
        backups.restore(file, tmp_path / "restored", Backends(database_url=url))
    with Home(tmp_path / "restored", Backends(database_url=url)) as home:
        assert register(home, loans(30, start=9000)).received == 30
        [before], [after] = (service.decide(each, live.loans[:1]) for each in (live.home, home))
        assert (after.number, after.pd) == (41, before.pd)
        cli(home, "erase", "loans", "--key", "L000000")
        result = cli(home, "audit", "--deep")
        assert (result["checked"]["record"], result["checked"]["decision"]) == (630, 41)


def test_a_damaged_or_foreign_backup_restores_nothing(home, cli, tmp_path):
    cli(home, "backup", "--out", "saved.zip")
    (tmp_path / "cut.zip").write_bytes((tmp_path / "saved.zip").read_bytes()[:-100])
    shutil.copy(tmp_path / "saved.zip", tmp_path / "tricky.zip")
    with zipfile.ZipFile(tmp_path / "tricky.zip", "a") as archive:
        archive.writestr("../escaped", "x")
    home.path = tmp_path / "new"
    for name in ("cut.zip", "tricky.zip"):
        assert "not a whole scoretrail backup" in cli(home, "restore", name, code=2)["error"]
    with zipfile.ZipFile(shutil.copy(tmp_path / "saved.zip", tmp_path / "later.zip"), "a") as later:
        later.comment = b"scoretrail/backup/2"
    assert "newer format" in cli(home, "restore", "later.zip", code=2)["error"]
    assert not list(tmp_path.glob("*new*")) + list(tmp_path.glob("escaped"))
    assert cli(home, "restore", "saved.zip")["verdict"] == "verified"


@pytest.mark.parametrize(
    "words", ["backup --out saved", "checkpoint --out saved", "chain rotate-key", "relay", "audit"]
)
def test_a_mistyped_home_is_not_taken_for_an_empty_ledger(home, cli, tmp_path, words):
    (tmp_path / "saved").write_text("yesterday's")
    home.path = tmp_path / "hmoe"
    assert "no ledger in" in cli(home, *words.split(), code=3, text=True)
    assert ((tmp_path / "saved").read_text(), home.path.exists()) == ("yesterday's", False)


def test_a_home_is_not_opened_with_other_parts_than_its_own(open_home, home):
    with pytest.raises(Unavailable, match="Set SCORETRAIL_DATABASE_URL"):
        Home(open_home(postgres=True).path)
    with pytest.raises(Unavailable, match="Unset SCORETRAIL_DATABASE_URL"):
        Home(home.path, Backends(database_url="postgresql://127.0.0.1:1/none"))
    with Home(home.path, Backends(node_url="http://127.0.0.1:1")) as other:
        assert "Unset SCORETRAIL_NODE_URL" in audit(other).findings[0].message
