"""An operator who holds the keys writes lies through the real log and the real contracts."""

import datetime
import json
import shutil

import pytest

from scoretrail.ledger.admin import users
from scoretrail.ledger.audit.bundles import pack
from scoretrail.ledger.audit.checkpoints import checkpoint
from scoretrail.ledger.decisions import reviews
from scoretrail.ledger.decisions.listing import listing
from scoretrail.ledger.errors import Conflict, IntegrityFailure
from scoretrail.ledger.formats.artefacts import ENDINGS
from scoretrail.ledger.formats.decisions import Reason, Sealed
from scoretrail.ledger.formats.manifests import Model
from scoretrail.ledger.formats.moments import now
from scoretrail.ledger.home import Home
from scoretrail.ledger.queries import lookup
from scoretrail.ledger.records import erasure, portfolios
from scoretrail.ledger.records.batching import Batcher
from scoretrail.pipeline.services.deciding.rescoring import Rescorer
from scoretrail.pipeline.services.training import artefacts, runs
from support import book, service
from support.book import found
from support.checks import audit, verify
from support.forgery import RISKY, SAFE, every_check, forge, judged, verified
from support.server import serving

pytestmark = pytest.mark.usefixtures("log_never_trails")

DAY = datetime.timedelta(days=1)


def limits(result):
    assert result.verdict == "verified"
    return " ".join(result.limits)


def test_a_sealed_part_that_carries_another_decisions_facts(live):
    old = listing(live.home, "loans", 1)[0]
    facts = json.dumps({"decision_id": old.decision_id, "pd": old.pd, "model_id": old.model_id})
    forged = forge(
        live.home, judged(live.home, SAFE), sealed=lambda text: f"{facts[:-1]},".encode() + text[1:]
    )
    kept = checkpoint(live.home)
    assert verified(live.home, forged).findings[0].code == "decision-altered"
    assert found(audit(live.home)) == {("decision-altered", forged)}
    assert verify(pack(live.home, old.decision_id), kept).proved["number"] == old.number


@pytest.mark.parametrize(
    ("part", "old", "new"),
    [
        ("body", b'{"by"', b'{"decision":"decline","by"'),
        ("body", b'"number":41', b'"number":"41"'),
        ("body", b'Z"', b'"'),
        ("sealed", b'"values":{', b'"values":{"income":"1",'),
        ("sealed", b'"note":null', b'"note":"Approved by the board"'),
    ],
    ids=["field-twice", "text-for-number", "no-time-zone", "input-twice", "false-note"],
)
def test_a_decision_that_can_be_read_in_two_ways(live, part, old, new):
    forged = forge(live.home, judged(live.home, SAFE), **{part: lambda t: t.replace(old, new)})
    assert found(audit(live.home)) == {("decision-altered", forged)}
    if b"Z" not in old:  # The test's packer cannot read that one either.
        assert verified(live.home, forged).verdict == "failed"


@pytest.mark.parametrize("content", [b'{"status":"default","status":"repaid"}', b"[]", b'{"a":1}'])
def test_a_record_that_can_be_read_in_two_ways(home, content):
    book.register(home, book.loans(1))
    with home.writing() as db, Batcher(home, portfolios.get(db, "loans"), 1) as batcher:
        batcher.add("ab" * 32, 1, content, "lender")
        batcher.store(db)
    for use in (book.snapshot, lambda home: pack(home, "ab" * 32)):
        with pytest.raises(IntegrityFailure, match="record-malformed"):
            use(home)


@pytest.mark.parametrize(
    ("values", "lie"),
    [
        (SAFE, {"decision": "decline"}),
        (RISKY, {"decision": "approve"}),
        (RISKY, {"decision": "refer"}),
        (SAFE, {"score": 300.0}),
        (SAFE, {"grade": "J"}),
    ],
)
def test_an_outcome_score_or_grade_that_the_policy_does_not_give(live, values, lie):
    forged = forge(live.home, judged(live.home, values)._replace(**lie))
    assert every_check(live.home, forged) == ("failed", "decision-mismatch")
    erasure.erase(live.home, "loans", erasure.ErasureRequest(decisions=[forged]), "lender")
    if "score" not in lie:  # That is erased too, but the grade still bounds the outcome.
        assert every_check(live.home, forged) == ("failed", "decision-mismatch")


def test_a_referral_below_the_band_needs_unusual_inputs(live):
    forged = forge(live.home, judged(live.home, SAFE)._replace(decision="refer"))
    assert every_check(live.home, forged) == ("failed", "decision-mismatch")
    erasure.erase(live.home, "loans", erasure.ErasureRequest(decisions=[forged]), "lender")
    assert "only the grade was held against the policy" in limits(audit(live.home))


def test_a_reason_that_the_policy_does_not_word(live):
    honest = judged(live.home, RISKY)
    reasons = (Reason(column="income", text="You did not apply in person", points=9.0),)
    sealed = honest.sealed.model_copy(update={"reasons": reasons})
    forged = forge(live.home, honest._replace(sealed=sealed))
    assert every_check(live.home, forged) == ("failed", "decision-mismatch")


@pytest.mark.parametrize("lie", ["points", "inputs"])
def test_reasons_points_or_inputs_that_the_model_does_not_give(live, lie):
    honest = judged(live.home, RISKY)
    changes = {
        "points": {
            "reasons": [r.model_copy(update={"points": 999}) for r in honest.sealed.reasons]
        },
        "inputs": {"values": RISKY | {"income": "plenty"}},
    }
    forged = forge(live.home, honest._replace(sealed=Sealed(**dict(honest.sealed) | changes[lie])))
    assert found(audit(live.home, None, Rescorer(), deep=True)) == {("decision-mismatch", forged)}


@pytest.mark.parametrize("days", [-2700, -1, 1])
def test_a_decision_dated_before_its_approval_or_after_its_block(live, days):
    forged = forge(live.home, judged(live.home, SAFE), now() + days * DAY)
    assert every_check(live.home, forged) == ("failed", "decision-misdated")


def test_a_decision_dated_before_the_one_that_it_follows(live, clock):
    clock(days=30)
    service.decide(live.home, [SAFE])
    forged = forge(live.home, judged(live.home, SAFE), now() - 20 * DAY)
    for subject in (None, forged):
        assert found(audit(live.home, subject)) == {("decision-misdated", forged)}


def test_a_decision_dated_into_a_time_when_its_model_was_not_live(live, clock):
    other = book.train(live.home, seed=1)
    service.approve(live.home, other)
    clock(days=30)
    reviews.roll_back(live.home, "loans", live.model_id, "", "validator")
    clock(days=31)
    forged = forge(live.home, judged(live.home, SAFE), now() - 20 * DAY)
    assert found(audit(live.home)) == {("decision-misdated", forged)}


@pytest.mark.parametrize("clock_put_back", [False, True])
def test_a_decision_anchored_after_its_approval_expired_and_dated_earlier(
    live, clock, clock_put_back
):
    pending = judged(live.home, SAFE)
    clock(days=400)
    book.register(live.home, book.loans(1, start=9000))
    date = now() - 100 * DAY
    if clock_put_back:
        clock(days=301)
    forged = forge(live.home, pending, date)
    assert every_check(live.home, forged) == ("incomplete", "time-unproved")


def test_anchoring_that_an_outage_delayed_is_reported_and_is_no_failure(live, clock):
    [made] = service.decide(live.home, [SAFE])
    clock(days=3)
    book.register(live.home, book.loans(1, start=9000))
    for result in (verified(live.home, made.decision_id), audit(live.home)):
        assert "1 decision reached the chain late, up to 3 days" in limits(result)


def test_every_verdict_names_what_it_did_not_check(live):
    home, decision = live.home, listing(live.home, "loans", 1)[0].decision_id
    assert "No decision was replayed" in limits(audit(home, None, Rescorer()))
    assert "replay" not in limits(verified(home, decision))
    assert "replay" not in limits(audit(home, decision, Rescorer()))
    erasure.erase(home, "loans", erasure.ErasureRequest(decisions=[decision]), "lender")
    assert "not replayed" in limits(verified(home, decision))
    assert "1 decision could not be replayed" in limits(audit(home, None, Rescorer(), deep=True))
    reviews.retire(home, live.model_id, "", "validator")
    for result in (verified(home, live.model_id), audit(home, live.model_id)):
        assert "retired" in limits(result)
        assert "trained again" in limits(result)
    assert "not what used it" in limits(audit(home, lookup.locate(home, "loans", ["L000001"])))


def test_a_validator_approves_what_a_login_of_the_same_name_trained(trained, monkeypatch):
    model = book.train(trained.home, by="local:Ada")
    service.enrol(trained.home, "ada")
    with pytest.raises(Conflict, match="started this model's run, as local:Ada"):
        service.approve(trained.home, model, name="ada")
    monkeypatch.setattr(reviews, "by_namesake", lambda *_: False)
    monkeypatch.setattr(reviews, "fault_in", lambda *_: None)
    with pytest.raises(IntegrityFailure, match="SelfReview"):
        service.approve(trained.home, model, name="ada")


@pytest.mark.parametrize("release", ["format 1", "0.1.0", "0.2.0"])
def test_a_run_whose_actor_hides_that_its_validator_started_it(trained, monkeypatch, release):
    home, installed = trained.home, runs.library_versions()
    with monkeypatch.context() as patch:
        version = {"scoretrail": "0.2.0" if release == "0.2.0" else "0.1.0"}
        patch.setattr(runs, "library_versions", lambda: installed | version)
        if release == "format 1":
            patch.setattr(artefacts, "Model", lambda file_format, **rest: Model(**rest))
            patch.setitem(ENDINGS, "file", ".skops")
        patch.setattr(home.pseudonyms, "actor", lambda _: "ab" * 32)
        model = book.train(home, by="local:ada")
    service.enrol(home, "ada")
    with pytest.raises(Conflict, match="started this model's run"):
        service.approve(home, model, name="ada")
    with monkeypatch.context() as patch:
        patch.setattr(reviews, "by_namesake", lambda *_: False)
        patch.setattr(reviews, "fault_in", lambda *_: None)
        review = service.approve(home, model, name="ada")
    if release == "format 1":  # That release allowed it, so its homes still verify.
        assert "who may be one person" in limits(audit(home))
    else:
        assert found(audit(home)) == {("approval-invalid", review.review_id)}


def test_a_large_setback_of_the_clock_is_not_buried_under_small_ones(home, clock):
    for number, minutes in enumerate([200 * 1440, 0, *[10, 0] * 6]):
        clock(minutes=minutes)
        book.register(home, book.loans(1, start=number))
    assert "went back at block 6," in limits(audit(home))
    assert "by less at 2 more blocks" in limits(audit(home))


@pytest.fixture
def fork(home, tmp_path):
    """A copy of the home, which has gone another way since its first record."""
    book.register(home, book.loans(1))
    with Home(shutil.copytree(home.path, tmp_path / "fork")) as fork:
        book.register(home, book.loans(1, start=1))
        book.register(fork, book.loans(1, start=2))
        yield fork


def test_verify_holds_a_bundle_to_every_checkpoint(home, fork, cli):
    cli(fork, "checkpoint", "--out", "fork.json")
    cli(home, "checkpoint", "--out", "first.json")
    book.register(home, book.loans(1, start=3))
    cli(home, "checkpoint", "--out", "own.json")
    cli(home, "bundle", lookup.locate(home, "loans", ["L000003"]), "--out", "b")

    def check(*names, code):
        options = [word for name in names for word in ("--checkpoint", f"{name}.json")]
        return [
            finding["code"] for finding in cli(home, "verify", "b", *options, code=code)["findings"]
        ]

    assert check("fork", "own", code=1) == check("own", "fork", code=1) == ["checkpoint-fork"]
    assert check("first", "own", code=0) == check("own", "first", code=0) == []
    book.register(home, book.loans(1, start=4))
    cli(home, "checkpoint", "--out", "later.json")
    assert check("later", "own", code=0) == []
    assert check("later", "fork", code=1) == ["checkpoint-fork"]


@pytest.mark.parametrize(
    ("lead", "code"), [(-1, "checkpoint-rollback"), (0, "checkpoint-fork"), (3, "checkpoint-fork")]
)
def test_a_new_checkpoint_that_contradicts_the_earlier_file(home, fork, cli, tmp_path, lead, code):
    for number in range(abs(lead)):
        book.register(fork if lead > 0 else home, book.loans(1, start=10 + number))
    cli(home, "checkpoint", "--out", "kept.json")
    kept = (tmp_path / "kept.json").read_bytes()
    assert cli(fork, "checkpoint", "--out", "kept.json", code=1)["findings"][0]["code"] == code
    [other] = tmp_path.glob("kept.block-*.json")
    assert (tmp_path / "kept.json").read_bytes() == kept
    assert json.loads(other.read_text())["head"] == checkpoint(fork).head.model_dump()


def test_a_servers_checkpoint_must_extend_the_earlier_file_too(home, fork, cli):
    cli(home, "checkpoint", "--out", "other.json")
    cli(fork, "checkpoint", "--out", "own.json")
    book.register(fork, book.loans(2, start=10), "cards")
    token = users.add(fork, "provider", "provider").token
    with serving(fork, "--no-worker") as url:
        for name, code in (("own.json", 0), ("other.json", 1)):
            cli(home, "checkpoint", "--out", name, "--url", url, "--token", token, code=code)


def test_a_damaged_checkpoint_file_is_not_the_ledgers_fault(home, cli, tmp_path):
    book.register(home, book.loans(1))
    cli(home, "checkpoint", "--out", "kept.json")
    cli(home, "bundle", lookup.locate(home, "loans", ["L000000"]), "--out", "b")
    damaged = (tmp_path / "kept.json").read_text().replace('"block": 5', '"block": 4')
    (tmp_path / "kept.json").write_text(damaged)
    for words in ("audit --checkpoint", "verify b --checkpoint", "checkpoint --out"):
        error = cli(home, *words.split(), "kept.json", code=2)["error"]
        assert error.startswith("kept.json: The checkpoint is damaged")
    assert (tmp_path / "kept.json").read_text() == damaged
