"""General entries are audited and bundled like any other, and slow no other subject's check."""

import time

import pytest
from eth_account import Account

from scoretrail.contracts.builds import GENERAL, current_build
from scoretrail.ledger.admin import consortium
from scoretrail.ledger.admin.rotation import rotate
from scoretrail.ledger.audit.bundles import pack
from scoretrail.ledger.audit.checkpoints import checkpoint
from scoretrail.ledger.chain.signing import signed_transaction
from scoretrail.ledger.chain.storage import Storage
from scoretrail.ledger.errors import IntegrityFailure, Unavailable
from scoretrail.ledger.formats.abi import encode_call
from scoretrail.ledger.formats.encoding import manifest_id
from scoretrail.ledger.formats.manifests import NOTHING, Batch, Model, Run
from scoretrail.ledger.formats.model_exports import ModelExport
from scoretrail.ledger.home import Home
from scoretrail.ledger.queries import explorer, lookup
from scoretrail.ledger.store import entries, outbox
from scoretrail.pipeline.services.exports import export_model
from support import book
from support.checks import audit, codes, verify


def claim_exports(home, model_id, count=1):
    """Of files that were never written, so only an audit that derives them again would object."""
    fields = {"portfolio_id": home.pseudonyms.portfolio("loans"), "by": "a", "format": "sql"}
    with home.writing() as db:
        made = (ModelExport(**fields, model_id=model_id, sha256=NOTHING) for _ in range(count))
        return [outbox.enqueue(db, each).id for each in made]


def send(home, key, code):
    chain = home.chain
    nonce = chain.nonce(Account.from_key(key).address[2:])
    chain.send(signed_transaction(key, chain.chain_id, nonce, chain.fees(), 10**6, b"", code))


def entry_code(home, kind):
    records = home.registry.addresses["RecordRegistry"]
    given = {"records": records, "id": "11" * 32, "kind": kind, "portfolio_id": NOTHING}
    return encode_call(current_build(GENERAL), "constructor", given.get)


def imitation_code(home):
    """Creation code that logs the installation's topic, with no data and no check of a role."""
    return bytes.fromhex(f"7f{home.registry.installation}5f5f5f5fa3")


def test_a_check_of_one_subject_reads_no_more_for_many_general_entries(live, monkeypatch):
    home, uid = live.home, lookup.locate(live.home, "loans", ["L000007"])
    [(decision,)] = book.sql(home, "SELECT id FROM decisions WHERE number = 5")
    export = export_model(home, live.model_id, "sql", "modeller").id
    blocks, rows, raw_block, stored = set(), set(), Storage.raw_block, entries.stored

    def counted(*arguments, **options):
        found = stored(*arguments, **options)
        rows.update(row.id for row in found)
        return found

    def read_by(check, id):
        blocks.clear()
        rows.clear()
        with Home(home.path) as fresh:
            assert check(fresh, id).subject_id == id
        return len(blocks), len(rows)

    monkeypatch.setattr(Storage, "raw_block", lambda s, n: blocks.add(n) or raw_block(s, n))
    monkeypatch.setattr(entries, "stored", counted)
    counts = []
    for more in (1, 10):
        claim_exports(home, live.model_id, more)
        checkpoint(home)
        counts.append([read_by(c, id) for c in (audit, pack) for id in (uid, decision, export)])
    assert counts[0] == counts[1]


def test_a_bundle_proves_a_general_entry_and_what_it_follows_from(trained):
    home, made = trained.home, export_model(trained.home, trained.model_id, "sql", "modeller")
    bundle, kept = pack(home, made.id), checkpoint(home)
    proved = verify(bundle, kept, personal=False).proved
    assert (proved["kind"], proved["sha256"], "by" in proved) == (
        "model-export",
        made.sha256,
        False,
    )

    *earlier, last = bundle.manifests
    edited = last.model_copy(update={"body": last.body.replace(made.sha256, NOTHING)})
    for change, code in [
        ({"manifests": (*earlier, edited)}, "manifest-altered"),
        ({"subject_id": trained.model_id}, "manifest-missing"),
        ({"artefacts": {"report": "00"}}, "artefact-missing"),
    ]:
        assert codes(verify(bundle.model_copy(update=change).with_digest(), kept))[1:] == (code,)


def test_a_general_entry_that_is_deleted_or_names_the_wrong_kind(trained):
    home = trained.home
    with home.database.reading() as db:
        batch = entries.find(db, Batch)[0]
    [id] = claim_exports(home, batch.id)
    assert book.found(audit(home, id)) == {("link-broken", batch.id)}
    checkpoint(home)
    for table, column in (("manifests", "id"), ("leaves", "manifest_id")):
        book.sql(home, f"DELETE FROM {table} WHERE {column} = ?", id)
    for subject in (None, "loans", id):
        assert ("manifest-missing", id) in book.found(audit(home, subject))


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("review", ("failed", "contract-substituted")),
        (None, ("failed", "contract-substituted")),
        ("of-a-later-release", ("failed", "manifest-missing")),
    ],
)
def test_an_entry_that_the_operator_sends_past_the_outbox(home, kind, expected):
    code = entry_code(home, kind) if kind else imitation_code(home)
    send(home, home.key_of(home.registry.account), code)
    assert codes(audit(home)) == expected


def test_a_kind_of_a_later_release_is_neither_passed_nor_taken_for_tampering(home):
    class Later(ModelExport):
        kind = "of-a-later-release"

    fields = dict.fromkeys(("portfolio_id", "model_id", "sha256"), NOTHING)
    with home.writing() as db:
        outbox.enqueue(db, Later(**fields, by="a", format="sql"))
    assert codes(audit(home)) == ("incomplete", "kind-unknown")


def test_a_member_of_a_consortium_commits_general_entries_by_itself(open_home, anvil):
    first, member = open_home(node=anvil), open_home(node=anvil, deploy=False)
    invitation = consortium.invite(first, consortium.status(member).address, "admin")
    consortium.attach(member, invitation.model_dump_json().encode())
    book.register(member, book.loans(300))
    model_id = book.train(member)
    before = anvil("evm_snapshot")
    id = export_model(member, model_id, "sql", "modeller").id
    anvil("evm_revert", before)  # A reorganisation undoes it, and the relay sends it again.
    anvil("anvil_mine", 1)
    member.relay.flush()
    [resent] = explorer.listing(member, 1)
    send(first, first.key_of(first.registry.account), imitation_code(member))
    deadline = time.monotonic() + 10  # anvil answers before it has mined the block.
    while explorer.listing(member, 1)[0].number == resent.number and time.monotonic() < deadline:
        time.sleep(0.05)
    assert explorer.listing(member, 1)[0].events == ()
    anvil("anvil_mine", 60)  # So that only a query for its topic finds the entry.

    assert id in member.history().events
    result = audit(member, checkpoints=[kept := checkpoint(member)])
    assert (result.verdict, result.checked["model-export"]) == ("verified", 1)
    assert codes(verify(pack(member, id), kept)) == codes(audit(first)) == ("verified",)


def test_entries_from_before_and_after_a_rotation_are_the_installations_own(trained):
    ids = [export_model(trained.home, trained.model_id, "sql", "a").id]
    rotate(trained.home, "admin")
    ids.append(export_model(trained.home, trained.model_id, "sql", "a").id)
    assert [each.id for each in trained.home.history().of("model-export")] == ids


def test_a_key_that_was_replaced_cannot_fail_the_ledger_by_an_imitation(open_home, anvil):
    home = open_home(node=anvil)
    book.register(home, book.loans(3))
    stolen = home.key_of(home.registry.account)
    with pytest.raises(Unavailable, match="Fund it") as refusal:
        rotate(home, "admin")
    anvil.fund(str(refusal.value).split()[2])
    successor = rotate(home, "admin").key.removeprefix("0x")
    send(home, stolen, imitation_code(home))
    assert codes(audit(home, checkpoints=[checkpoint(home)])) == ("verified",)
    send(home, home.key_of(successor), imitation_code(home))
    assert codes(audit(home)) == ("failed", "contract-substituted")


def test_a_general_entry_cannot_come_before_what_it_follows_from(trained):
    home = trained.home
    with home.writing() as db:
        [model] = entries.find(db, Model)
        run = entries.linked(db, Run, model.manifest.run_id).manifest
        run_id = outbox.enqueue(db, run.model_copy(update={"nonce": NOTHING})).id
    later = model.manifest.model_copy(update={"run_id": run_id})
    [id] = claim_exports(home, manifest_id(later.kind, later.body()))
    with home.writing() as db:
        outbox.enqueue(db, later)
    assert book.found(audit(home, id)) == book.found(audit(home)) == {("link-broken", id)}
    with pytest.raises(IntegrityFailure, match=f"link-broken {id}"):
        pack(home, id)
