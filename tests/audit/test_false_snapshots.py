"""A snapshot, or a run on it, that is not what the rule gives, hidden behind erasures or names."""

import pytest

from scoretrail.ledger.errors import Conflict, IntegrityFailure
from scoretrail.ledger.formats.manifests import SchemaVersion
from scoretrail.ledger.records import erasure, portfolios, snapshots
from scoretrail.ledger.records.period import Period
from scoretrail.ledger.store import entries, outbox
from scoretrail.ledger.tapes.options import Roles
from scoretrail.ledger.verify import selection
from scoretrail.pipeline.core.progress import Progress
from scoretrail.pipeline.services.training.reproduction import reproduce
from support import book
from support.book import found
from support.checks import audit
from support.forgery import verified

pytestmark = pytest.mark.usefixtures("log_never_trails")


def erase(home, *keys):
    erasure.erase(home, "loans", erasure.ErasureRequest(keys=[[key] for key in keys]), "lender")


def test_defaults_left_out_and_erased_afterwards_are_counted(trained, monkeypatch):
    hidden = [loan["loan_id"] for loan in trained.loans if loan["status"] == "default"][:18]
    with monkeypatch.context() as patch:
        reason = lambda _, values: "no outcome yet" if values["loan_id"] in hidden else None  # noqa: E731
        patch.setattr(selection.Selection, "reason_to_leave_out", reason)
        model = book.train(trained.home)
    erase(trained.home, *hidden)
    for result in (audit(trained.home, model), reproduce(trained.home, model, Progress())):
        assert "left out 18 records that the lender erased afterwards" in " ".join(result.limits)


def test_erased_records_reported_as_open_loans(trained, monkeypatch):
    erase(trained.home, "L000001")
    with monkeypatch.context() as patch:
        patch.setattr(selection, "ERASED", "no outcome yet")
        snapshot = book.snapshot(trained.home)
    assert found(audit(trained.home)) == {("snapshot-mismatch", snapshot.id)}


def test_a_snapshot_that_an_erasure_overtakes(trained):
    home = trained.home
    book.register(home, book.loans(1, start=9000))
    taken = snapshots.verified(home, "loans", Period(), needs_outcome=True)
    erase(home, "L000001")
    with pytest.raises(Conflict, match="erased while"), home.writing() as db:
        snapshots.commit(home, db, taken)
    home.artefacts.put("members", taken.members.encode())
    with home.writing() as db:
        outbox.enqueue(db, taken.manifest)
    assert found(audit(home)) == {("snapshot-mismatch", taken.id)}


def test_open_loans_trained_on_as_good_ones(trained, monkeypatch):
    home, honest = trained.home, snapshots.verified
    book.register(home, [loan | {"status": None} for loan in book.loans(50, start=9000)])
    with monkeypatch.context() as patch:
        patch.setattr(
            snapshots, "verified", lambda *given, **_: honest(*given, needs_outcome=False)
        )
        model = book.train(home)
    assert found(audit(home)) == found(verified(home, model)) == {("manifest-contradicted", model)}
    with pytest.raises(IntegrityFailure, match="no outcome"):
        reproduce(home, model, Progress())


def test_a_snapshot_under_a_schema_that_was_replaced_is_named(trained, monkeypatch):
    home, earlier = trained.home, portfolios.named(trained.home, "loans")
    book.register(home, book.loans(1, start=9000))
    portfolios.revise(home, "loans", None, Roles(protected=("income",)), "lender")
    with monkeypatch.context() as patch:
        patch.setattr(portfolios, "get", lambda *_: earlier)
        book.snapshot(home)
    assert "schema that had already been replaced" in " ".join(audit(home).limits)


def test_a_portfolio_that_takes_anothers_name(trained):
    home = trained.home
    book.register(home, book.loans(3), "shadow")
    with home.writing() as db:
        schema = entries.find(db, SchemaVersion)[-1].manifest
        renamed = outbox.enqueue(db, schema.model_copy(update={"name": "Loans", "version": 2}))
    for subject in (None, "loans", trained.model_id, renamed.id):
        assert {code for code, _ in found(audit(home, subject))} == {"link-broken"}
    assert verified(home, trained.model_id).proved["portfolio_id"] != schema.portfolio_id
