"""Attacks by an operator who holds the database, the chain and the keys."""

import json
import shutil
from contextlib import contextmanager

import pytest
from eth.vm.forks.cancun.state import CancunState
from hypothesis import given, settings
from hypothesis import strategies as st

from scoretrail.ledger.admin import users
from scoretrail.ledger.admin.rotation import rotate
from scoretrail.ledger.audit.audits import audit_source
from scoretrail.ledger.audit.checkpoints import checkpoint
from scoretrail.ledger.audit.indexes import load_index
from scoretrail.ledger.chain.vm import EmbeddedVM
from scoretrail.ledger.decisions import reviews
from scoretrail.ledger.errors import BadInput, IntegrityFailure
from scoretrail.ledger.formats.checkpoint import Checkpoint
from scoretrail.ledger.home import Home
from scoretrail.ledger.queries import lookup
from scoretrail.ledger.verify.audit import AuditOptions
from scoretrail.ledger.verify.evidence import Strays
from support import book, service
from support.book import found, loans, register, sql
from support.checks import audit
from support.server import serving


def copy_of(home, path):
    return Home(shutil.copytree(home.path, path))


def codes(result):
    assert result.verdict == "failed"
    return {finding.code for finding in result.findings}


def test_an_audit_says_what_it_could_not_rule_out_and_how_much_is_newer(home):
    register(home, loans(3))
    kept = checkpoint(home)
    assert "cannot rule out" in audit(home).limits[0]
    [left] = audit(home, checkpoints=[kept], deep=True).limits
    assert left.startswith("UIDs were not computed again")
    register(home, loans(5, start=3))
    result = audit(home, checkpoints=[kept])
    assert (result.verdict, result.newer.blocks, result.newer.records) == ("verified", 1, 5)


def test_database_and_chain_rolled_back_together(home, tmp_path):
    register(home, loans(3))
    with copy_of(home, tmp_path / "earlier") as earlier:
        register(home, loans(3, start=3))
        assert audit(earlier).verdict == "verified"
        assert codes(audit(earlier, checkpoints=[checkpoint(home)])) == {"checkpoint-rollback"}


def test_history_rewritten_and_signed_again_with_the_operators_own_keys(home, tmp_path):
    with copy_of(home, tmp_path / "rewritten") as rewritten:
        register(home, loans(3))
        register(rewritten, [row | {"status": "repaid"} for row in loans(3)])
        register(rewritten, loans(1, start=3))
        assert audit(rewritten, checkpoints=[checkpoint(rewritten)]).verdict == "verified"
        assert codes(audit(rewritten, checkpoints=[checkpoint(home)])) == {"checkpoint-fork"}


def test_a_fork_shown_to_one_auditor(home, tmp_path):
    register(home, loans(3))
    shared = checkpoint(home)
    with copy_of(home, tmp_path / "fork") as fork:
        register(home, loans(1, start=3))
        register(fork, loans(1, start=4))
        both = [shared, checkpoint(home), checkpoint(fork)]
        for side in (home, fork):
            assert audit(side, checkpoints=[shared]).verdict == "verified"
            assert codes(audit(side, checkpoints=both)) == {"checkpoint-fork"}


def test_a_whole_other_installation_substituted(home, tmp_path):
    with Home(tmp_path / "other") as other:
        checkpoint(other)
        assert codes(audit(other, checkpoints=[checkpoint(home)])) == {"chain-replaced"}


def test_another_contract_substituted_since_the_checkpoint(home):
    kept, contracts = checkpoint(home), dict(home.registry.contracts)
    contracts["RecordRegistry"] = contracts["ModelRegistry"]
    home.registry = home.registry.model_copy(update={"contracts": contracts})
    assert codes(audit(home, checkpoints=[kept])) == {"contract-substituted"}


def test_the_chains_state_edited_in_storage(home):
    register(home, loans(1))
    slot = bytes.fromhex(home.registry.admin) + b"\0\0\0\x01" * 2 + b"\x01"
    [(key, node)] = sql(
        home, "SELECT * FROM kv WHERE instr(value, ?)", slot[1:], file="chain.sqlite"
    )
    sql(
        home, "UPDATE kv SET value = ? WHERE key = ?", node[:-1] + b"\x03", key, file="chain.sqlite"
    )
    uid = lookup.locate(home, "loans", ["L000000"])
    assert "erased" not in audit(home, uid).checked
    assert found(audit(home, deep=True)) == {("state-altered", key.hex())}


@contextmanager
def crooked_machine(monkeypatch):
    """A chain on which every signature recovers to the validator, and a relay that checks none."""
    address = bytes.fromhex(service.address_of(service.key_of("validator")))

    def ecrecover(computation):
        computation.output = address.rjust(32, b"\0")
        return computation

    machine = CancunState.computation_class
    with monkeypatch.context() as patch:
        patch.setattr(machine, "_precompiles", machine._precompiles | {(1).to_bytes(20): ecrecover})
        patch.setattr(reviews, "signer_of", lambda *_: address.hex())
        patch.setattr(reviews, "fault_in", lambda *_: None)
        yield


def test_an_approval_forged_on_the_operators_own_chain(trained, monkeypatch):
    service.enrol(trained.home)
    with crooked_machine(monkeypatch):
        forged = service.approve(trained.home, trained.model_id, name="operator")
    assert found(audit(trained.home)) == {("approval-invalid", forged.review_id)}
    assert ("execution-differs", f"block {forged.anchor.block}") in found(
        audit(trained.home, deep=True)
    )
    with pytest.raises(IntegrityFailure, match="approval-invalid"):
        service.decide(trained.home, trained.loans[:1])


def test_an_honest_chain_executes_again_on_py_evms_own_storage(live, monkeypatch):
    monkeypatch.setattr(EmbeddedVM, "_state_class", CancunState)
    result = audit(live.home, deep=True)
    assert (result.verdict, result.checked["executed-block"]) == (
        "verified",
        result.checked["block"],
    )


def test_rotating_the_key_spoils_no_record_role_or_checkpoint(live):
    home, before = live.home, checkpoint(live.home)
    [old] = home.keys.signing_keys
    rotate(home, "admin")
    rotated = rotate(home, "admin")
    assert not book.files_holding(home, old.encode())
    assert register(home, [live.loans[0] | {"income": "1"}], amend=True).amended == 1
    service.approve(home, book.train(home))
    after = Checkpoint.read(checkpoint(home).model_dump_json().encode())
    assert f"0x{after.signer}" == rotated.key != f"0x{before.signer}"
    assert audit(home, checkpoints=[before, after], deep=True).verdict == "verified"


@pytest.fixture(scope="module")
def saved(empty_template):
    with Home(empty_template) as home:
        return checkpoint(home)


def test_a_checkpoint_survives_other_white_space_but_a_newer_format_is_refused(saved):
    text = json.dumps(saved.model_dump(mode="json"), indent=8).replace("\n", "\r\n")
    assert Checkpoint.read(text.encode("utf-8-sig")) == saved
    with pytest.raises(BadInput, match="format 3"):
        Checkpoint.read(text.replace("checkpoint/2", "checkpoint/3").encode())


@settings(max_examples=400)
@given(st.data())
def test_a_damaged_checkpoint_is_refused_or_is_the_same(saved, data):
    text = saved.model_dump_json().encode()
    start = data.draw(st.integers(0, len(text) - 1))
    filler = data.draw(
        st.binary(max_size=3) | st.sampled_from([b"0", b"a", b"[" * 5000, b"-1e999"])
    )
    try:
        read = Checkpoint.read(text[:start] + filler + text[start + data.draw(st.integers(0, 2)) :])
    except (BadInput, IntegrityFailure):
        return
    assert read == saved


def test_a_remote_audit_believes_only_what_it_checks(live, home, cli):
    token = users.add(live.home, "auditor", "auditor").token
    [(decision,)] = sql(live.home, "SELECT id FROM decisions WHERE number = 3")
    uid = lookup.locate(live.home, "loans", ["L000007"])
    with serving(live.home, "--no-worker") as url:
        remote = ["--url", url, "--token", token]
        cli(home, "checkpoint", "--out", "kept.json", *remote)
        honest = cli(home, "audit", "--checkpoint", "kept.json", "--deep", *remote)
        assert [honest["checked"][kind] for kind in ("record", "rescored", "model")] == [600, 40, 1]
        assert cli(home, "audit", decision[:9], *remote)["checked"]["rescored"] == 1
        cli(home, "bundle", uid, "--out", "r.bundle", *remote)
        assert cli(home, "verify", "r.bundle", "--checkpoint", "kept.json")["subject_id"] == uid
        assert "401" in cli(home, "audit", "--url", url, "--token", "wrong", code=2)["error"]

        sql(
            live.home,
            "UPDATE records SET content = json_set(content, '$.income', '1') WHERE uid = ?",
            uid,
        )
        next(live.home.artefacts.folder.glob("*.html")).unlink()
        findings = cli(home, "audit", *remote, code=1)["findings"]
        assert {(f["code"], f["subject"]) for f in findings} == {
            ("record-altered", uid),
            ("artefact-missing", live.model_id),
        }
        sql(live.home, "UPDATE records SET version = 'x' WHERE uid = ?", uid)
        assert cli(home, "audit", *remote, code=1)["findings"][0]["code"] == "evidence-malformed"
    assert cli(home, "audit", *remote, code=3)["verdict"] == "incomplete"


def test_a_server_that_withholds_all_and_calls_it_newer(live):
    kept = checkpoint(live.home)

    @contextmanager
    def lying(wanted):
        with load_index(live.home, wanted) as (index, source):
            source.strays = lambda: Strays(set(), [])
            yield index._replace(settled=0, manifests=[], issued={}, due={}), source

    assert "manifest-missing" in codes(audit_source(lying, AuditOptions(checkpoints=[kept])))
    assert audit_source(lying, AuditOptions()).head.block == 3  # The deployments, and no more.


def test_a_new_checkpoint_never_replaces_an_old_one_nor_any_file_a_homes_own(home, cli, tmp_path):
    first = cli(home, "checkpoint", "--out", "kept.json")
    register(home, loans(1))
    cli(home, "checkpoint", "--out", "kept.json")
    [earlier] = tmp_path.glob("kept.block-*.json")
    assert Checkpoint.read(earlier.read_bytes()).head.hash == first["hash"]
    refusal = cli(home, "checkpoint", "--out", home.path / "keys.json", code=2)
    assert "home's own" in refusal["error"]
