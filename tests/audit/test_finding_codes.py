"""Findings that only a forged bundle, checkpoint or link can bring about."""

import re

from scoretrail.ledger.audit.bundles import pack
from scoretrail.ledger.audit.checkpoints import checkpoint
from scoretrail.ledger.chain.signing import signed_transaction
from scoretrail.ledger.formats.abi import encode_call
from scoretrail.ledger.formats.manifests import NOTHING, Batch, Export, Snapshot
from scoretrail.ledger.queries import lookup
from scoretrail.ledger.store import entries, outbox
from support import book
from support.checks import audit, verify
from support.tools import ROOT


def codes(result):
    return result.verdict, *(finding.code for finding in result.findings)


def test_an_id_that_is_committed_twice(trained):
    home, chain = trained.home, trained.home.chain
    with home.database.reading() as db:
        [snapshot] = entries.find(db, Snapshot)
    given = {"id": snapshot.id, "snapshot_id": snapshot.id, "actor": NOTHING}
    data = encode_call(home.build("ModelRegistry"), "recordExport", given.get)
    key, to = (
        home.key_of(home.registry.account),
        bytes.fromhex(home.registry.addresses["ModelRegistry"]),
    )
    nonce = chain.nonce(home.registry.account)
    chain.send(signed_transaction(key, chain.chain_id, nonce, chain.fees(), 10**6, to, data))
    assert book.found(audit(home)) == {("event-repeated", snapshot.id)}


def test_an_entry_that_follows_from_another_portfolios(trained):
    home = trained.home
    book.register(home, book.loans(3), portfolio="other")
    with home.writing() as db:
        [snapshot], other = entries.find(db, Snapshot), entries.find(db, Batch)[-1].manifest
        export = Export(
            portfolio_id=other.portfolio_id, snapshot_id=snapshot.id, by="", actor=NOTHING
        )
        id = outbox.enqueue(db, export).id
    assert book.found(audit(home)) == book.found(audit(home, id)) == {("link-broken", id)}


def test_a_bundle_with_a_part_too_many_a_wrong_digest_or_an_unsigned_checkpoint(trained):
    kept = checkpoint(trained.home)
    bundle = pack(trained.home, lookup.locate(trained.home, "loans", ["L000007"]))
    other = pack(trained.home, trained.model_id)
    unused, headers = other.manifests[-1], (*bundle.headers, other.headers[-1])
    unsigned = kept.model_copy(update={"signature": "11" * 64 + "1b"})
    for change, code in [
        ({"manifests": (*bundle.manifests, unused), "headers": headers}, "bundle-surplus"),
        ({"headers": headers}, "bundle-surplus"),
        ({"manifests": (*bundle.manifests, bundle.manifests[-1])}, "bundle-surplus"),
        ({"artefacts": {"report": "00"}}, "bundle-surplus"),
        ({"checkpoint": unsigned}, "checkpoint-invalid"),
    ]:
        assert codes(verify(bundle.model_copy(update=change).with_digest(), kept)) == (
            "failed",
            code,
        )
    damaged = bundle.model_copy(update={"digest": NOTHING})
    assert codes(verify(damaged, kept)) == ("failed", "bundle-altered")


def test_every_code_that_the_threat_model_lists_is_named_by_a_test():
    listed = set(re.findall(r"`([a-z]+(?:-[a-z]+)+)`", (ROOT / "docs/threats.md").read_text()))
    tests = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    assert len(listed) > 25
    assert {code for code in listed if code not in tests} == set()
