import json
import shutil
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scoretrail.ledger.admin.rotation import rotate
from scoretrail.ledger.audit.bundles import pack
from scoretrail.ledger.audit.checkpoints import checkpoint
from scoretrail.ledger.errors import BadInput, IntegrityFailure
from scoretrail.ledger.formats import ethereum
from scoretrail.ledger.formats.bundle import Bundle, Sample
from scoretrail.ledger.home import Home
from scoretrail.ledger.queries import lookup
from scoretrail.ledger.records import erasure
from support import book
from support.checks import verify
from support.tools import ROOT

SUBJECTS = ["record", "erased", "model", "decision"]


@pytest.fixture(scope="module")
def packed(live_template, trained_template, tmp_path_factory):
    """A checkpoint, and a bundle of each kind that was made one block after it."""
    with Home(shutil.copytree(live_template, tmp_path_factory.mktemp("packed") / "home")) as home:
        book.register(home, [{"loan_id": "L000007", "income": "777"}], amend=True)
        [erased] = erasure.erase(
            home, "loans", erasure.ErasureRequest(keys=[["L000008"]]), "lender"
        ).uids
        kept = checkpoint(home)
        book.register(home, book.loans(1, start=9000))
        [(decision,)] = book.sql(home, "SELECT id FROM decisions WHERE number = 5")
        return kept, {
            "record": pack(home, lookup.locate(home, "loans", ["L000007"])),
            "erased": pack(home, erased),
            "model": pack(home, trained_template.model_id, Sample(size=3, seed=1)),
            "decision": pack(home, decision),
        }


def outcome(data, kept):
    try:
        return verify(Bundle.read(data), kept).verdict
    except BadInput:
        return "refused"


def test_each_kind_of_bundle_verifies_and_says_what_it_proves(packed):
    kept, bundles = packed
    proved = {
        name: verify(Bundle.read(each.encode()), kept).proved for name, each in bundles.items()
    }
    assert [version["content"]["income"] for version in proved["record"]["versions"]][1:] == ["777"]
    assert proved["erased"]["versions"][0]["content"] is None
    assert (proved["model"]["rows"], len(proved["model"]["sample"])) == (600, 3)
    assert proved["decision"]["values"]["loan_id"] == "L005004"
    assert proved["decision"]["approved_by"].startswith("validator (0x")


def test_a_bundle_discloses_no_other_borrower(live):
    rows = book.sql(
        live.home, "SELECT uid, lower(hex(salt)), json_extract(content, '$.loan_id') FROM records"
    )
    rows += book.sql(
        live.home,
        "SELECT id, lower(hex(salt)), json_extract(sealed, '$.values.loan_id') FROM decisions",
    )
    for id in (rows[7][0], rows[-1][0], live.model_id):
        text = pack(live.home, id).encode().decode()
        assert [own for own, salt, key in rows if salt in text or key in text] == [id] * (
            id != live.model_id
        )


def test_a_sample_of_every_row_holds_an_erased_one_too(trained):
    erasure.erase(trained.home, "loans", erasure.ErasureRequest(keys=[["L000450"]]), "lender")
    bundle = pack(trained.home, trained.model_id, Sample(size=1000, seed=0))
    contents = [
        each["content"] for each in verify(bundle, checkpoint(trained.home)).proved["sample"]
    ]
    assert (len(contents), contents.count(None)) == (600, 1)


def test_trust_comes_from_the_auditors_checkpoint_and_not_from_the_bundle(home, tmp_path):
    before = checkpoint(home)
    with (
        Home(shutil.copytree(home.path, tmp_path / "fork")) as fork,
        Home(tmp_path / "other") as other,
    ):
        for each in (home, fork, other):
            book.register(each, book.loans(1))
        kept = checkpoint(home)
        honest, forked, foreign = (
            pack(h, lookup.locate(h, "loans", ["L000000"])) for h in (home, fork, other)
        )
    rotate(home, "admin")
    for bundle, trusted, expected in [
        (forked, kept, ("failed", "checkpoint-fork")),
        (foreign, kept, ("failed", "chain-replaced")),
        (honest, before, ("incomplete", "checkpoint-too-old")),
    ]:
        result = verify(bundle, trusted)
        assert (result.verdict, result.findings[0].code) == expected
    assert verify(pack(home, honest.subject_id), kept).verdict == "verified"
    assert verify(honest, checkpoint(home)).verdict == "verified"


def leaves(value, path=()):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from leaves(value[key], (*path, key))
    yield path, value


def changed(value):
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int):
        return [value + 1]
    if isinstance(value, str):
        return [None, value[:-3] + ("1" if value[-3:-2] == "0" else "0") + value[-2:]]
    return [value[1:], value[:-1], value + value[-1:]] if isinstance(value, list) and value else []


@pytest.mark.parametrize("subject", SUBJECTS)
def test_every_part_is_checked_even_if_the_forger_mends_the_digest(packed, subject):
    kept, bundles = packed
    original, tried = bundles[subject].model_dump(mode="json"), 0
    for path, value in leaves(original):
        for other in changed(value) if path not in ((), ("digest",)) else ():
            forged = parent = json.loads(json.dumps(original))
            for key in path[:-1]:
                parent = parent[key]
            parent[path[-1]] = other
            try:
                bundle = Bundle.model_validate(forged).with_digest()
            except ValueError:
                continue
            tried += 1
            assert verify(bundle, kept).verdict != "verified", path
    assert tried > 40


@settings(max_examples=300)
@given(st.sampled_from(SUBJECTS), st.data())
def test_a_damaged_bundle_never_verifies(packed, subject, data):
    kept, bundles = packed
    text = bundles[subject].encode()
    start = data.draw(st.integers(0, len(text) - 1))
    end = data.draw(st.sampled_from([start, start + 1, start + 2, len(text)]))
    filler = data.draw(st.binary(max_size=2) | st.sampled_from([b"0", b"f", b" ", b"[" * 9999]))
    damaged = text[:start] + filler + text[end:]
    assert (outcome(damaged, kept) == "verified") == (damaged == text)


def test_hostile_files_get_a_clean_refusal(packed, home, cli, tmp_path):
    kept, bundles = packed
    (tmp_path / "kept.json").write_text(kept.model_dump_json())
    model = bundles["model"]
    escaping = model.model_copy(update={"artefacts": model.artefacts | {"../../escaped": "00"}})
    for content, code, cause in [
        (b"", 2, "not a whole scoretrail bundle"),
        (model.encode()[:-1], 2, "not a whole scoretrail bundle"),
        (model.encode() + b"\n", 2, "saved again"),
        (model.encode().replace(b"bundle/2", b"bundle/7"), 2, "format 7"),
        (escaping.with_digest().encode(), 1, "exactly the model's files"),
        (None, 2, "past the limit"),
    ]:
        with (tmp_path / "b").open("wb") as file:
            file.truncate(2**31) if content is None else file.write(content)
        assert cause in cli(home, "verify", "b", "--checkpoint", "kept.json", code=code, text=True)


def test_tampered_evidence_is_not_packed(trained):
    book.sql(trained.home, "UPDATE records SET content = '{}' WHERE content LIKE '%L000007%'")
    with pytest.raises(IntegrityFailure, match="record-altered"):
        pack(trained.home, lookup.locate(trained.home, "loans", ["L000007"]))


@given(st.integers(1, 300), st.data())
@settings(max_examples=20)
def test_a_receipt_proof_proves_only_its_own_index(count, data):
    receipts = [bytes([n % 256]) * 40 + b"%d" % n for n in range(count)]
    index, root = data.draw(st.integers(0, count - 1)), ethereum._trie(receipts).root_hash
    proof = ethereum.receipt_proof(receipts, index)
    assert ethereum.proved_receipt(root, index, proof) == receipts[index]
    for wrong in [(index + 1, proof), (index, proof[:-1]), (index, proof + proof[-1:])]:
        with pytest.raises(ValueError, match="does not hash up"):
            ethereum.proved_receipt(root, *wrong)


def test_verifying_needs_no_home_database_chain_or_machine_learning(packed, tmp_path):
    kept, bundles = packed
    (tmp_path / "c").write_text(kept.model_dump_json())
    (tmp_path / "b").write_bytes(bundles["decision"].encode())
    script = (
        "import atexit, sys; from scoretrail.api.cli.verifier import main;"
        "heavy = {'numpy', 'sqlalchemy', 'web3', 'eth', 'httpx', 'typer', 'rich'};"
        "atexit.register(lambda: print(heavy & set(sys.modules))); main()"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, "b", "--checkpoint", "c"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "set()")
    assert "rescored 1" in done.stdout


@pytest.mark.parametrize(
    ("subject", "edit", "code"), [("record", "777", 0), ("erased", "777", 0), ("record", "778", 1)]
)
def test_a_second_verifier_that_imports_nothing_of_ours_agrees(
    packed, tmp_path, subject, edit, code
):
    kept, bundles = packed
    (tmp_path / "c").write_text(kept.model_dump_json())
    (tmp_path / "b").write_text(
        bundles[subject].encode().decode().replace('"777\\"', f'"{edit}\\"')
    )
    script = ROOT / "scripts" / "verify_record.py"
    done = subprocess.run(
        [sys.executable, "-I", "-S", script, "b", "c"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, (done.stdout + done.stderr).split()[0]) == (
        code,
        ["verified", "failed:"][code],
    )
