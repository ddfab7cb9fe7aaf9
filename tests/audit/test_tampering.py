"""One test for each attack on the store or the chain, asserting its finding."""

import shutil
from contextlib import suppress

import pytest

from scoretrail.ledger.errors import IntegrityFailure
from scoretrail.ledger.formats.encoding import commitment
from scoretrail.ledger.formats.manifests import Batch, Model
from scoretrail.ledger.home import Home
from scoretrail.ledger.queries import lookup
from scoretrail.ledger.records import erasure, exports, portfolios
from scoretrail.ledger.records.period import Period
from scoretrail.ledger.store import entries, outbox
from scoretrail.ledger.tapes.options import Roles
from scoretrail.ledger.transparency.following import follow
from scoretrail.ledger.verify import selection
from scoretrail.pipeline.services.prediction import Predictor
from support import book
from support.book import found, sql
from support.checks import audit


@pytest.fixture
def uid(trained):
    return lookup.locate(trained.home, "loans", ["L000007"])


def id_of(home, kind):
    return sql(home, "SELECT id FROM manifests WHERE kind = ? ORDER BY number", kind)[0][0]


def caught(trained, code, subject):
    """Both the ledger's audit and the model's fail with this finding."""
    results = [audit(trained.home), audit(trained.home, trained.model_id)]
    with suppress(IntegrityFailure):
        follow(trained.home)
    if code != "record-unregistered":  # An excerpt has no cause to read a row of no batch.
        results.append(audit(trained.home, trained.model_id))
    for result in results:
        assert result.verdict == "failed"
        assert (code, subject) in found(result)


def caught_and_refused(trained, code, subject):
    caught(trained, code, subject)
    for use in (book.train, lambda home: exports.export(home, "loans", Period(), "x")):
        with pytest.raises(IntegrityFailure) as refusal:
            use(trained.home)
        assert (code, subject) in found(refusal.value)
    assert sql(trained.home, "SELECT count(*) FROM manifests WHERE kind = 'run'") == [(1,)]


def test_an_untouched_home_verifies_at_every_scope(trained, uid):
    ids = [id for (id,) in sql(trained.home, "SELECT id FROM manifests")]
    results = [audit(trained.home, subject) for subject in (None, "LOANS", uid[:10], *ids)]
    assert {result.verdict for result in results} == {"verified"}
    assert [result.checked["record"] for result in results[:3]] == [600, 600, 1]


@pytest.mark.parametrize(
    "edit",
    [
        "content = json_set(content, '$.income', '1')",
        "content = json_set(content, '$.status', 'current')",
        "content = x'ff00'",
        "salt = zeroblob(32)",
        "salt = 7",
        "salt = CAST(salt || '{' AS BLOB), content = substr(content, 2)",
    ],
    ids=["value", "label", "not-text", "salt", "salt-of-another-type", "salt-takes-in-content"],
)
def test_a_record_edited(trained, uid, edit):
    sql(trained.home, f"UPDATE records SET {edit} WHERE uid = ?", uid)
    caught_and_refused(trained, "record-altered", uid)
    assert found(audit(trained.home, uid)) == {("record-altered", uid)}


def test_a_record_edited_with_its_commitment(trained, uid):
    statement = "UPDATE records SET content = '{}', salt = ?, commitment = ? WHERE uid = ?"
    sql(trained.home, statement, bytes(32), commitment(bytes(32), b"{}"), uid)
    caught_and_refused(trained, "batch-altered", id_of(trained.home, "batch"))


def test_a_row_deleted(trained, uid):
    sql(trained.home, "DELETE FROM records WHERE uid = ?", uid)
    caught_and_refused(trained, "record-missing", uid)
    assert found(audit(trained.home, uid[:9])) == {("record-missing", uid)}


@pytest.mark.parametrize(
    "place", ["batch, 5000", "999, 0", "1, 0"], ids=["batch", "none", "schema"]
)
def test_a_row_inserted(trained, uid, place):
    forged = "ab" * 32
    copy = f"SELECT {place}, ?, 1, commitment, salt, content, NULL FROM records WHERE uid = ?"
    sql(trained.home, f"INSERT INTO records {copy}", forged, uid)
    caught_and_refused(trained, "record-unregistered", forged)
    assert found(audit(trained.home, forged)) == {("record-unregistered", forged)}


def test_two_rows_swapped(trained):
    [(uid,), _] = sql(trained.home, "SELECT uid FROM records WHERE position = 1")
    sql(trained.home, "UPDATE records SET position = -position WHERE position IN (1, 2)")
    sql(trained.home, "UPDATE records SET position = 3 + position WHERE position < 0")
    caught_and_refused(trained, "record-missing", uid)


def test_an_old_version_served_as_current(trained, uid):
    book.register(trained.home, [{"loan_id": "L000007", "income": "5"}], amend=True)
    sql(trained.home, "DELETE FROM records WHERE version = 2")
    assert found(audit(trained.home, uid)) == {("record-missing", uid)}
    with pytest.raises(IntegrityFailure, match="record-missing"):
        book.train(trained.home)


@pytest.mark.parametrize("mark", ["NULL", "2"])
def test_a_deletion_passed_off_as_erasure(trained, uid, mark):
    emptied = f"UPDATE records SET content = NULL, salt = NULL, erasure = {mark} WHERE uid = ?"
    sql(trained.home, emptied, uid)
    caught_and_refused(trained, "record-destroyed", uid)


def test_an_erased_record_kept(trained, uid):
    [kept] = sql(trained.home, "SELECT salt, content FROM records WHERE uid = ?", uid)
    erasure.erase(trained.home, "loans", erasure.ErasureRequest(uids=[uid]), "lender")
    sql(trained.home, "UPDATE records SET salt = ?, content = ? WHERE uid = ?", *kept, uid)
    caught(trained, "erasure-unfulfilled", uid)


@pytest.mark.parametrize(
    ("kind", "path", "value"),
    [
        ("schema", "$.definition.bad[0]", "repaid"),
        ("batch", "$.by", "another"),
        ("snapshot", "$.rows", 5),
        ("run", "$.seed", 9),
        ("model", "$.metrics.auc", 0.99),
    ],
    ids=["schema", "batch", "snapshot", "run", "metric"],
)
def test_a_manifest_changed(trained, kind, path, value):
    id = id_of(trained.home, kind)
    sql(
        trained.home,
        "UPDATE manifests SET body = json_set(body, ?, ?) WHERE id = ?",
        path,
        value,
        id,
    )
    caught(trained, "manifest-altered", id)


@pytest.mark.parametrize("edit", ["block = 1", "time = 'x'", "parent_id = NULL", "kind = 'run'"])
def test_a_manifests_filing_changed(trained, edit):
    sql(trained.home, f"UPDATE manifests SET {edit} WHERE kind = 'model'")
    caught(trained, "manifest-altered", trained.model_id)


@pytest.mark.parametrize("kind", ["schema", "batch", "snapshot", "run", "model"])
def test_a_manifest_deleted(trained, kind):
    id = id_of(trained.home, kind)
    sql(trained.home, "DELETE FROM manifests WHERE id = ?", id)
    caught(trained, "manifest-missing", id)


def test_a_model_that_the_chain_never_saw(trained):
    home = trained.home
    with home.database.writing() as db:
        model = entries.get(db, Model, trained.model_id).manifest
        forged = outbox.enqueue(db, model.model_copy(update={"metrics": {"auc": 0.99}})).id
    sql(home, "DELETE FROM outbox")
    assert found(audit(home)) == {("manifest-unanchored", forged)}
    with pytest.raises(IntegrityFailure, match="manifest-unanchored"):
        Predictor.open(home, forged)


@pytest.mark.parametrize("field", ["file", "report"], ids=["model-file", "report"])
@pytest.mark.parametrize("code", ["artefact-altered", "artefact-missing"])
def test_an_artefact_swapped_or_removed(trained, field, code):
    path = book.artefact(trained.home, trained.model_id, field)
    path.unlink()
    if code == "artefact-altered":
        path.write_bytes(b"another")
    caught(trained, code, trained.model_id)
    if field == "file":
        with pytest.raises(IntegrityFailure, match=code):
            Predictor.open(trained.home, trained.model_id)


def test_records_left_out_of_a_snapshot(trained, uid, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(
            selection.Selection,
            "reason_to_leave_out",
            lambda _, values: "no outcome yet" if values["loan_id"] == "L000007" else None,
        )
        partial = book.snapshot(trained.home)
    result = audit(trained.home, partial.id)
    assert found(result) == {("snapshot-mismatch", partial.id)}
    assert f"leaves out record {uid}" in result.findings[0].message


def test_a_root_whose_leaves_are_not_the_registered_uids(trained, monkeypatch):
    honest, decoy = outbox.enqueue, "cd" * 32
    monkeypatch.setattr(outbox, "enqueue", lambda db, manifest, *_: honest(db, manifest, [decoy]))
    book.register(trained.home, book.loans(1, start=9000))
    assert ("record-missing", decoy) in found(audit(trained.home))


def test_a_transaction_that_says_other_than_its_manifest(trained):
    home = trained.home
    with home.writing() as db:
        batch = entries.find(db, Batch)[0].manifest.model_copy(update={"size": 2, "by": "x"})
        id = outbox.enqueue(db, batch, ["cd" * 32]).id
    assert ("manifest-contradicted", id) in found(audit(home))


def test_the_database_rolled_back(trained, tmp_path):
    sql(trained.home, "VACUUM INTO ?", str(tmp_path / "old.sqlite"))
    book.register(trained.home, book.loans(3, start=9000))
    newest = sql(trained.home, "SELECT id FROM manifests ORDER BY number DESC")[0][0]
    copy = shutil.copytree(
        trained.home.path, tmp_path / "copy", ignore=shutil.ignore_patterns("store*")
    )
    shutil.copy(tmp_path / "old.sqlite", copy / "store.sqlite")
    with Home(copy) as home:
        assert found(audit(home)) == {("manifest-missing", newest)}


@pytest.mark.parametrize("part", ["header", "receipts", "transactions"])
def test_a_block_edited_in_storage(trained, part):
    block = trained.home.chain.raw_block(5)
    original = block.header if part == "header" else getattr(block, part)[0]
    edited = original[:-1] + bytes([original[-1] ^ 1])
    for key, value in sql(
        trained.home, "SELECT * FROM kv WHERE instr(value, ?)", original, file="chain.sqlite"
    ):
        change = "UPDATE kv SET value = ? WHERE key = ?"
        sql(trained.home, change, value.replace(original, edited), key, file="chain.sqlite")
    caught(trained, "chain-broken", "block 6" if part == "header" else "block 5")


def test_another_contract_substituted(trained):
    home = trained.home
    other = home.registry.contracts["DecisionRegistry"].model_copy(update={"address": "ab" * 20})
    contracts = home.registry.contracts | {"DecisionRegistry": other}
    home.registry = home.registry.model_copy(update={"contracts": contracts})
    caught(trained, "contract-substituted", "0x" + other.address)


def test_another_chain_substituted(trained, home):
    trained.home.registry = trained.home.registry.model_copy(
        update={"genesis": home.registry.genesis}
    )
    caught(trained, "chain-replaced", "block 0")


def test_an_unreachable_chain_is_neither_a_pass_nor_tampering(trained):
    (trained.home.path / "chain.sqlite").unlink()
    result = audit(trained.home)
    assert (result.verdict, found(result)) == ("incomplete", {("unavailable", "ledger")})


@pytest.mark.usefixtures("nobody_anchors")
def test_work_that_is_not_yet_on_chain_is_incomplete_until_it_is_sent(trained, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(trained.home.relay, "flush", lambda *_: None)
        book.register(trained.home, book.loans(3, start=9000))
    result = audit(trained.home)
    assert (result.verdict, result.findings[0].code) == ("incomplete", "pending")
    assert audit(trained.home, trained.model_id).verdict == "verified"
    trained.home.relay.flush()
    assert audit(trained.home).verdict == "verified"


def test_an_old_schema_made_current_by_renumbering(trained):
    revised = portfolios.revise(trained.home, "loans", None, Roles(protected=("income",)), "x")
    sql(trained.home, "UPDATE manifests SET number = 0 WHERE id = ?", revised.schema_id)
    caught_and_refused(trained, "manifest-altered", revised.schema_id)


def test_records_queued_by_someone_who_has_only_the_database(trained, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(trained.home.relay, "flush", lambda *_: None)
        patch.setattr(outbox, "row_mac", lambda *_: "a guess")
        book.register(trained.home, book.loans(1, start=9000))
    head = trained.home.chain.head()
    trained.home.relay.flush()
    assert trained.home.chain.head() == head
    caught_and_refused(
        trained, "record-unregistered", lookup.locate(trained.home, "loans", ["L009000"])
    )


def test_a_folder_with_no_ledger_is_not_verified(tmp_path):
    with Home(tmp_path / "mistyped") as home:
        assert audit(home).verdict == "incomplete"
