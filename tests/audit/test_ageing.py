"""What is routine reads no more of a long ledger than of a short one, and proves no less."""

import json
import shutil
from contextlib import contextmanager
from hashlib import sha256

import pytest

from scoretrail.ledger.admin import users
from scoretrail.ledger.audit import indexes
from scoretrail.ledger.audit.audits import audit_source
from scoretrail.ledger.audit.bundles import pack
from scoretrail.ledger.audit.checkpoints import HomeLender, checkpoint
from scoretrail.ledger.audit.links import link
from scoretrail.ledger.chain.storage import Storage
from scoretrail.ledger.decisions import anchoring, log, reviews
from scoretrail.ledger.errors import IntegrityFailure
from scoretrail.ledger.formats.notes import Note
from scoretrail.ledger.formats.transparency import Leaf
from scoretrail.ledger.home import Home
from scoretrail.ledger.queries import lookup
from scoretrail.ledger.queries.lineage import lineage
from scoretrail.ledger.queries.verified_lineage import verified_lineage
from scoretrail.ledger.records import erasure
from scoretrail.ledger.store import leaves, versions
from scoretrail.ledger.transparency import following
from scoretrail.ledger.verify.audit import AuditOptions
from scoretrail.ledger.verify.witnesses import TrustedKeys
from scoretrail.pipeline.services.deciding.decision_service import DecisionService
from scoretrail.pipeline.services.monitoring.monitor import monitor
from support import book, forgery, service
from support.checks import audit, codes, verify
from support.forgery import SAFE, forge, judged
from support.server import serving

pytestmark = pytest.mark.usefixtures("log_never_trails")


def age(home, blocks, start=20_000):
    deciding = DecisionService(home)
    for number in range(start, start + blocks // 2):
        service.decide(home, loan := book.loans(1, seed=number, start=number), None, deciding)
        anchoring.anchor(home)
        book.register(home, loan)


def decision(home, number):
    return book.sql(home, "SELECT id FROM decisions WHERE number = ?", number)[0][0]


def audited(home, id):
    assert audit(home, id).verdict == "verified"


@pytest.fixture
def short_tails(monkeypatch):
    monkeypatch.setattr(leaves, "RECENT", 2)


def test_routine_work_reads_as_many_blocks_at_any_age(live, monkeypatch):
    id, uid = decision(live.home, 5), lookup.locate(live.home, "loans", ["L000007"])
    routines = [
        lambda home: service.decide(home, live.loans[:1]),
        lambda home: pack(home, id),
        lambda home: audited(home, id),
        lambda home: audited(home, uid),
        lambda home: audited(home, live.model_id),
        lambda home: verified_lineage(home, lineage(home, live.model_id, with_batches=False)),
        lambda home: monitor(home, "loans", last=3),
    ]
    counts, read, raw_block = [], [], Storage.raw_block
    monkeypatch.setattr(Storage, "raw_block", lambda s, n: read.append(n) or raw_block(s, n))
    for start in (20_000, 30_000):
        age(live.home, 24, start)
        for routine in routines:
            checkpoint(live.home)
            read.clear()
            with Home(live.home.path) as fresh:
                routine(fresh)
            counts.append(len(set(read)))
    assert counts[: len(routines)] == counts[len(routines) :]


def test_a_bundle_verifies_against_checkpoints_from_long_before_and_after(
    live, cli, tmp_path, short_tails
):
    home, id = live.home, decision(live.home, 5)

    def check(*names, code=0):
        result = cli(home, "verify", "b", *(f"--{n.split('.')[-1]}={n}" for n in names), code=code)
        return [each["code"] for each in result["findings"]], " ".join(result["limits"])

    with Home(shutil.copytree(home.path, tmp_path / "fork")) as fork:
        cli(home, "checkpoint", "--out", "before.checkpoint")
        age(home, 4)
        cli(home, "bundle", id, "--out", "b")
        age(home, 4, 30_000)
        cli(home, "checkpoint", "--out", "after.checkpoint")
        age(fork, 12, 40_000)
        cli(fork, "checkpoint", "--out", "fork.checkpoint")
        assert cli(fork, "link", "b", "fork.checkpoint", "--out", "x", code=1)["findings"]
        cli(fork, "link", "before.checkpoint", "fork.checkpoint", "--out", "fork.link")
    assert "Nothing here shows that the lender's later history" in check("before.checkpoint")[1]
    assert check("after.checkpoint", code=3)[0] == ["checkpoint-too-new"]
    assert check("fork.checkpoint", "fork.link", code=3)[0] == ["checkpoint-too-new"]
    cli(home, "link", "b", "before.checkpoint", "after.checkpoint", "--out", "own.link")
    assert "later history" not in check("before.checkpoint", "after.checkpoint", "own.link")[1]
    text = (tmp_path / "own.link").read_text()
    (tmp_path / "own.link").write_text(text.replace(json.loads(text)["root"], "0" * 64))
    assert (
        "damaged"
        in cli(home, "verify", "b", "--link=own.link", "--checkpoint=after.checkpoint", code=2)[
            "error"
        ]
    )


def test_an_old_checkpoint_catches_a_rewritten_decision_with_no_link(live, tmp_path, short_tails):
    with Home(shutil.copytree(live.home.path, tmp_path / "fork")) as fork:
        age(live.home, 2)
        age(fork, 8, 30_000)
        result = verify(pack(fork, decision(fork, 41)), checkpoint(live.home))
    assert codes(result) == ("failed", "checkpoint-fork")


def test_the_lenders_key_does_not_make_up_for_a_checkpoint_of_another_history(
    home, tmp_path, short_tails
):
    book.register(home, book.loans(1))
    shared, keys = checkpoint(home), TrustedKeys(home.signer.public)
    with Home(shutil.copytree(home.path, tmp_path / "fork")) as fork:
        for number, each in enumerate([home, *[fork] * 5], 1):
            book.register(each, book.loans(1, start=number))
        bundle = pack(fork, lookup.locate(fork, "loans", ["L000006"]))
        linked = link(HomeLender(fork), [shared], [bundle])
    too_old = ("incomplete", "checkpoint-too-old")
    assert codes(verify(bundle, checkpoint(home), keys=keys)) == too_old
    assert codes(verify(bundle, shared, links=[linked])) == too_old
    result = verify(bundle, shared, keys=keys, links=[linked])
    assert result.verdict == "verified"
    assert "Only the lender's own key" in result.limits[0]


def test_a_resumed_audit_misses_no_erasure_that_the_index_hides(home, monkeypatch):
    book.register(home, book.loans(3))
    earlier = audit(home).resume
    monkeypatch.setattr(versions, "destroy", lambda *_: None)
    erasure.erase(home, "loans", erasure.ErasureRequest(keys=[["L000001"]]), "lender")
    checkpoint(home)
    assert codes(audit(home, resume=earlier)) == ("failed", "erasure-unfulfilled")
    book.sql(home, "DELETE FROM mentions")
    assert codes(audit(home, resume=earlier)) == ("failed", "log-altered")


@pytest.mark.parametrize("part", ["pd", "reasons"])
def test_verify_replays_a_decision_and_needs_the_model_for_that(live, part):
    honest = forgery.judged(live.home, forgery.RISKY)
    first, *rest = honest.sealed.reasons
    reasons = (first.model_copy(update={"points": 999.0}), *rest)
    changes = {
        "pd": {"pd": honest.pd + 1e-7},
        "reasons": {"sealed": honest.sealed.model_copy(update={"reasons": reasons})},
    }
    id, kept = forgery.forge(live.home, honest._replace(**changes[part])), checkpoint(live.home)
    assert codes(verify(pack(live.home, id), kept)) == ("failed", "decision-mismatch")
    bare = pack(live.home, id, with_model=False)
    assert len(bare.encode()) < 100_000
    assert codes(verify(bare, kept)) == ("incomplete", "not-replayed")
    assert "not replayed" in " ".join(verify(bare, kept, needs_model=False).limits)


def test_a_result_for_an_audit_file_has_no_personal_data_unless_asked(live, cli, tmp_path):
    cli(live.home, "checkpoint", "--out", "c")
    for id, personal in (
        (decision(live.home, 5), "L005004"),
        (lookup.locate(live.home, "loans", ["L000007"]), "L000007"),
    ):
        cli(live.home, "bundle", id, "--out", "b")
        shown = cli(live.home, "verify", "b", "--checkpoint", "c", "--out", "r.json", text=True)
        saved = (tmp_path / "r.json").read_text()
        assert [
            word for word in (personal, "decider", '"validator (') if word in shown + saved
        ] == []
        assert json.loads(saved)["sha256"] == sha256((tmp_path / "b").read_bytes()).hexdigest()
        assert json.loads(saved)["registry"]["genesis"] == live.home.registry.genesis
        assert personal in cli(
            live.home, "verify", "b", "--checkpoint", "c", "--personal", text=True
        )


def test_a_resumed_audit_checks_what_is_new_and_only_that(live, live_template, home, cli, tmp_path):
    own, token = live.home, users.add(live.home, "auditor", "auditor").token
    resume = ["audit", "--resume", "last.json", "--out", "last.json"]
    assert cli(own, "audit", "--out", "last.json")["checked"]["record"] == 600
    earlier = shutil.copytree(live_template, tmp_path / "earlier")
    age(own, 4)
    log.override(
        own, decision(own, 5), log.Override(decision="refer", reason="Doubt"), "local:clerk"
    )
    anchoring.anchor(own)
    checked = (result := cli(own, *resume, "--deep"))["checked"]
    assert "From an earlier audit: No decision was replayed" in str(result["limits"])
    assert [checked[kind] for kind in ("block", "record", "decision", "rescored")] == [5, 2, 3, 2]

    erasure.erase(own, "loans", erasure.ErasureRequest(keys=[["L000007"], ["L005004"]]), "lender")
    model_id = book.train(own)
    with serving(own, "--no-worker") as url:
        remote = ["--url", url, "--token", token]
        checked = cli(home, *resume, *remote)["checked"]
        assert (checked["erased"], checked["erased-decision"], checked["snapshot"]) == (2, 2, 1)
        assert cli(home, "reproduce", model_id[:8], *remote)["outcome"] == "reproduced"
    assert cli(own, *resume)["resume"]["state"] == cli(own, "audit")["resume"]["state"]

    age(own, 2, 30_000)
    book.sql(own, "UPDATE records SET content = '{}' WHERE content LIKE '%L030000%'")
    assert cli(own, *resume, code=1)["findings"][0]["code"] == "record-altered"
    with Home(earlier) as rolled_back:
        assert cli(rolled_back, *resume, code=1)["findings"][0]["code"] == "checkpoint-rollback"
    assert "verdict is failed" in cli(own, "audit", "--resume", "last.failed.json", code=2)["error"]


def test_deleting_the_decision_before_a_new_one_does_not_hide_a_false_date(live, cli):
    home = live.home
    earlier = forge(home, judged(home, SAFE))
    cli(home, "audit", "--out", "last.json")
    later = forge(home, judged(home, SAFE))
    book.sql(home, "DELETE FROM decisions WHERE id = ?", earlier)
    [finding] = cli(home, "audit", "--resume", "last.json", code=1)["findings"]
    assert finding["code"] == "decision-missing"
    assert "came after one that is missing" in str(cli(home, "audit", later)["limits"])


@pytest.mark.parametrize("kind", ["retirement", "batch"])
def test_an_excerpt_that_withholds_an_earlier_entry_gives_way_to_the_whole_chain(live, kind):
    home, asked = live.home, []
    reviews.retire(home, live.model_id, "", "validator")
    book.register(home, [row | {"status": "open"} for row in book.loans(2, start=900)])
    model_id, kept = book.train(home), checkpoint(home)
    [(hidden,)] = book.sql(
        home, "SELECT id FROM manifests WHERE kind = ? ORDER BY number DESC LIMIT 1", kind
    )

    @contextmanager
    def lying(wanted):
        asked.append(wanted.excerpt)
        with indexes.load_index(home, wanted.model_copy(update={"excerpt": True})) as (
            index,
            source,
        ):
            shown = [leaf for leaf in index.log.leaves if leaf.manifest_id != hidden]
            yield index._replace(log=index.log._replace(leaves=shown)), source

    result = audit_source(lying, AuditOptions(model_id, [kept]))
    assert (asked, result.checked["block"]) == ([True, False], kept.head.block + 1)


def test_whoever_has_only_the_database_cannot_hide_a_retirement_in_the_log(live, cli):
    home = live.home
    reviews.retire(home, live.model_id, "", "validator")
    root = checkpoint(home).log_head
    shutil.rmtree(home.path / "confirmed")
    for table in ("manifests", "leaves"):
        book.sql(home, f"DELETE FROM {table} WHERE kind = 'retirement'")
    with pytest.raises(IntegrityFailure, match="log-altered"):
        service.decide(home, live.loans[:1])
    assert cli(home, "chain", "reindex") == {"size": root.size, "root": root.root.hex()}
    with pytest.raises(IntegrityFailure, match="manifest-missing"):
        service.decide(home, live.loans[:1])


def test_a_log_outlives_a_reorganisation(open_home, anvil):
    home = open_home(node=anvil)
    book.register(home, book.loans(1))
    before = anvil("evm_snapshot")
    book.register(home, book.loans(1, start=1))
    kept = Note.parse(checkpoint(home).note)
    anvil("evm_revert", before)
    anvil("anvil_mine", 3)
    after = checkpoint(home)
    assert after.log_head.size == kept.head.size + 1
    keys = TrustedKeys(home.signer.public)
    result = audit(home, checkpoints=[kept], keys=keys)
    assert "blocks that the chain has dropped" in " ".join(result.limits)
    uid = lookup.locate(home, "loans", ["L000001"])
    assert codes(audit(home, uid, checkpoints=[kept, after], keys=keys)) == ("verified",)
    assert codes(verify(pack(home, uid), kept, after, keys=keys)) == ("verified",)
    assert following.rebuild(home).tree_head == after.log_head


def test_a_server_cannot_excuse_a_leaf_with_no_event_by_saying_that_it_waits(open_home, anvil):
    home, id = open_home(node=anvil), "11" * 32
    book.register(home, book.loans(1))
    size = checkpoint(home).log_head.size
    invented = Leaf(position=size, manifest_id=id, block=1, block_hash=id, general=0, records=0)

    @contextmanager
    def lying(wanted):
        with indexes.load_index(home, wanted) as (index, source):
            yield index._replace(pending={id}, log=index.log._replace(undone=[invented])), source

    assert book.found(audit_source(lying, AuditOptions())) == {("log-altered", id)}


def test_a_busy_server_anchors_once_an_interval_unless_an_audit_waits(live, monkeypatch):
    home, seconds, deciding = live.home, [0], DecisionService(live.home)
    monkeypatch.setattr(anchoring, "monotonic", lambda: seconds[0])
    schedule, start, blocks = anchoring.Schedule(home, 15), home.chain.head()[0], []
    for seconds[0] in range(40):
        service.decide(home, live.loans[:1], None, deciding)
        schedule.tick(lambda _: None)
        blocks.append(home.chain.head()[0] - start)
    assert [blocks[n] for n in (0, 3, 14, 15, 39)] == [1, 4, 4, 5, 6]
    monkeypatch.setattr("time.sleep", lambda _: schedule.tick(lambda _: None))
    assert audit(home).verdict == "verified"


def test_each_record_of_a_sample_counts_as_read(live, cli):
    cli(live.home, "bundle", live.model_id, "--sample", "3", "--out", "b")
    cli(live.home, "checkpoint", "--out", "c")
    [first, *_] = cli(live.home, "verify", "b", "--checkpoint", "c", "--personal")["proved"][
        "sample"
    ]
    items = cli(live.home, "activity", "--subject", first["uid"])["items"]
    assert "read-record" in [item["action"] for item in items]
