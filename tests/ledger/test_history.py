"""Snapshots in time, usage, erasure, and a book followed over three monthly tapes."""

import datetime
from concurrent.futures import ThreadPoolExecutor

import orjson
import pytest

from scoretrail.ledger.errors import BadInput, NotFound
from scoretrail.ledger.queries import impact, lookup
from scoretrail.ledger.queries.lineage import lineage
from scoretrail.ledger.records import erasure
from scoretrail.ledger.tapes.options import Roles
from scoretrail.ledger.verify.snapshots import VerifiedSnapshot
from scoretrail.pipeline.core.progress import Progress
from scoretrail.pipeline.services import catalogue
from scoretrail.pipeline.services.training.reproduction import reproduce
from support import book
from support.book import counts, loans, register, snapshot
from support.checks import audit
from support.tools import until


def erase(home, *keys):
    return erasure.erase(
        home, "loans", erasure.ErasureRequest(keys=[[key] for key in keys]), "lender"
    )


def column(taken, name):
    return [orjson.loads(record.content).get(name) for record in taken.records]


def test_only_the_verifier_builds_a_verified_snapshot(home):
    register(home, loans(3))
    taken = snapshot(home)
    with pytest.raises(TypeError, match="Only the verifier"):
        VerifiedSnapshot(
            taken.manifest, taken.members, taken.schema, [], [], taken.context, {}, None, object()
        )


def test_a_snapshot_as_of_a_past_moment_has_the_versions_of_then(home):
    rows = loans(4)
    register(home, rows[:3])
    then, block = datetime.datetime.now(datetime.UTC), home.chain.head()[0]
    first = snapshot(home)
    until(lambda: datetime.datetime.now(datetime.UTC).second != then.second)
    register(home, [rows[0] | {"income": "1"}, rows[3]], amend=True)
    assert snapshot(home, as_of=then.isoformat()).id == first.id
    assert snapshot(home, as_of=f"block:{block}").id == first.id
    assert sorted(column(snapshot(home), "income")) == sorted(
        ["1", *(r["income"] for r in rows[1:])]
    )
    with pytest.raises(BadInput, match="had no records"):
        snapshot(home, as_of="2001-01-01")
    assert audit(home).verdict == "verified"


@pytest.mark.real_parts
def test_a_date_range_includes_both_its_ends(home):
    days = ["2024-01-31", "2024-02-01", "2024-02-29T23:00:00", "2024-03-01", None]
    rows = [row | {"issued": day} for row, day in zip(loans(5), days, strict=True)]
    register(home, rows)
    with pytest.raises(BadInput, match="needs a date column"):
        snapshot(home, since="2024-02-01")
    register(home, rows, roles=Roles(date="issued"))
    taken = snapshot(home, since="2024-02-01", until="2024-02-29")
    assert column(taken, "issued") == days[1:3]
    assert taken.manifest.left_out == {"outside the date range": 3}


def test_erasure_leaves_no_copy_of_any_version_or_salt(home):
    rows = loans(1500)
    rows[700]["housing"] = "Zebulon Quill's houseboat"
    register(home, rows)
    register(home, [rows[700] | {"income": "987654321"}], amend=True)
    snapshot(home)
    uid = lookup.locate(home, "loans", ["L000700"])
    salts = [bytes.fromhex(version.salt) for version in lookup.show(home, uid).versions]
    traces = [b"Zebulon", b"987654321", b"L000700", *salts]
    assert all(book.files_holding(home, trace) for trace in traces)

    assert erase(home, "L000700").versions == 2
    assert not any(book.files_holding(home, trace) for trace in traces)
    assert lookup.show(home, uid).state == "erased"
    for result in (audit(home), audit(home, uid)):
        assert (result.verdict, result.checked["erased"]) == ("verified", 1)
    again = register(home, rows, amend=True)
    assert (*counts(again), again.erased) == (0, 1499, 0, 1, 1)
    assert not book.files_holding(home, b"Zebulon")
    assert erase(home, "L000700").already_erased == 1


def test_an_unknown_key_erases_nothing(home):
    register(home, loans(2))
    with pytest.raises(NotFound, match="L7"):
        erase(home, "L000000", "L7")
    assert book.sql(home, "SELECT count(content) FROM records") == [(2,)]


@pytest.mark.real_parts
def test_a_book_over_three_monthly_tapes(home):
    final = [row | {"issued": f"2024-{n // 50 + 1:02}-15"} for n, row in enumerate(loans(600))]
    final[10]["housing"] = "a lighthouse"

    def tape(sent, matured):
        return [
            row if n < matured else row | {"status": "current"}
            for n, row in enumerate(final[:sent])
        ]

    roles = book.ROLES.model_copy(update={"date": "issued"})
    assert counts(register(home, tape(450, 400), roles=roles)) == (450, 0, 0, 0)
    january = book.train(home)
    assert catalogue.model(home, january).rows == 400

    final[3]["income"] = "51000"
    assert counts(register(home, tape(550, 450), amend=True)) == (100, 399, 51, 0)
    assert counts(register(home, tape(550, 450), amend=True)) == (0, 550, 0, 0)
    assert reproduce(home, january, Progress()).outcome == "reproduced"
    february = book.train(home)
    corrected, erased = (lookup.locate(home, "loans", [key]) for key in ("L000003", "L000010"))
    assert impact.impact(home).models == (january,)

    erase(home, "L000010")
    assert counts(register(home, tape(600, 600), amend=True)) == (50, 449, 100, 1)
    march = book.train(home)
    assert catalogue.model(home, march).rows == 599
    assert impact.impact(home, corrected).models == (january,)
    assert impact.impact(home, erased).models == (january, february)
    assert lineage(home, corrected).models == (january, february, march)
    assert lineage(home, lookup.locate(home, "loans", ["L000420"])).models == (february, march)
    assert [audit(home, id).verdict for id in (None, january, february, march)] == ["verified"] * 4
    assert reproduce(home, january, Progress()).outcome == "records-erased"
    assert not book.files_holding(home, b"lighthouse")


def test_an_erasure_that_waits_for_a_reader_holds_up_no_writer(home):
    register(home, loans(2))
    with ThreadPoolExecutor() as pool:
        with home.database.reading():
            erasing = pool.submit(erase, home, "L000000")
            until(
                lambda: book.sql(home, "SELECT 1 FROM manifests WHERE kind = 'erasure' AND block")
            )
            for number in range(2, 12):
                register(home, loans(1, start=number))
            assert not erasing.done()
        assert erasing.result().erased == 1
    assert not book.files_holding(home, b"L000000")


def test_on_postgresql_an_erasure_outwaits_an_older_reader_and_holds_up_no_writer(open_home):
    home = open_home(postgres=True)
    register(home, loans(2))

    [(key,)] = book.sql(home, "SELECT secret FROM row_keys")
    assert key in book.database_files(home)
    with ThreadPoolExecutor() as pool:
        with home.database.reading():
            erasing = pool.submit(erase, home, "L000000")
            until(lambda: book.sql(home, "SELECT 1 FROM records WHERE erasure > 0"))
            for number in range(2, 12):
                register(home, loans(1, start=number))
            assert not erasing.done()
        assert erasing.result().erased == 1
    assert key not in book.database_files(home)
    assert book.sql(home, "SELECT count(content) FROM records") == [(11,)]
