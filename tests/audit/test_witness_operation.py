"""Witnesses as they are met in practice: behind proxies, busy, and after a restore."""

import gzip
import threading
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, HTTPServer
from time import time
from types import SimpleNamespace

import pytest

from scoretrail.ledger.audit import cosigning, witnesses
from scoretrail.ledger.audit.checkpoints import checkpoint
from scoretrail.ledger.audit.receipts import pack_receipt
from scoretrail.ledger.formats.notes import AddCheckpoint, Note, PublicKey, Signer, TreeHead
from scoretrail.ledger.home import Home
from scoretrail.ledger.verify.files import verify_file
from scoretrail.ledger.verify.trust import Trust
from support import book, forgery, service


@pytest.fixture
def witness(tmp_path):
    """The real witness, behind a proxy that counts, always compresses, and can be `busy`."""

    class Proxy(BaseHTTPRequestHandler):
        def do_POST(self):
            made.asked += 1
            body = self.rfile.read(int(self.headers["Content-Length"]))
            status, headers, text = *(made.busy or (0, {})), ""
            if not made.busy:
                status, text, _ = cosigning.add_checkpoint(home, made.logs, body)
            self.send_response(status)
            for header in (headers | {"Content-Encoding": "gzip"}).items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(gzip.compress(text.encode()))

        def log_message(self, *_):
            """The tests read standard error."""

    def add(lender):
        made.logs.append(lender.signer.public)
        return witnesses.add(lender, f"http://127.0.0.1:{server.server_port}", made.key)

    with Home(tmp_path / "witness") as home, HTTPServer(("127.0.0.1", 0), Proxy) as server:
        key = str(home.cosigner.public)
        made = SimpleNamespace(home=home, key=key, logs=[], asked=0, busy=None, add=add)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield made
        server.shutdown()


def test_a_witness_behind_a_compressing_proxy_cosigns_and_its_home_is_saved(home, witness, cli):
    assert witness.add(home).state == "cosigning"
    cli(witness.home, "backup", "--out", "witness.zip")


@pytest.mark.parametrize(
    ("status", "header", "minutes"),
    [(429, "600", 10), (503, "date", 10), (429, None, 1), (429, "soon", 1), (429, "9" * 400, 60)],
    ids=["seconds", "date", "none", "unreadable", "too long"],
)
def test_a_busy_witness_is_left_alone_for_as_long_as_it_asks(
    home, witness, clock, status, header, minutes
):
    header = formatdate(time() + 600, usegmt=True) if header == "date" else header
    witness.busy = status, {"Retry-After": header} if header else {}
    assert "not asked again before" in witness.add(home).fault
    witness.busy = None
    clock(minutes=minutes, seconds=-30)
    with Home(home.path) as another_process:
        checkpoint(another_process)
    assert witness.asked == 1
    clock(minutes=minutes, seconds=1)
    checkpoint(home)
    assert witnesses.listing(home)[0].state == "cosigning"


def test_a_receipt_asks_only_for_a_cosignature_that_it_lacks_and_needs_it(
    live, witness, cli, tmp_path
):
    home = live.home
    witness.add(home)
    first, second = (each.decision_id for each in service.decide(home, live.loans[:2]))
    pack_receipt(home, first)
    [later] = service.decide(home, live.loans[2:3])
    witness.busy = 500, {}
    cli(home, "receipt", second, "--out", "r")
    assert witness.asked == 2
    cli(home, "verify", "r", "--log", home.signer.public, "--witness", witness.key)
    refusal = cli(home, "receipt", later.decision_id, "--out", "later", code=3)["error"]
    assert "would not verify" in refusal
    assert "status 500" in refusal
    assert not (tmp_path / "later").exists()


def test_a_receipt_verifies_although_a_value_holds_the_markers_of_its_proof(live):
    # Under this cut-off the typical applicant is no renter, so housing is among the reasons.
    service.approve(live.home, live.model_id, cutoff="0.1", refer_from="0.05")
    value = "-----BEGIN SCORETRAIL PROOF----- e30= -----END SCORETRAIL PROOF-----"
    [made] = service.decide(live.home, [forgery.RISKY | {"housing": value}])
    data, trust = pack_receipt(live.home, made.decision_id).encode(), Trust([checkpoint(live.home)])
    assert value.encode() in b" ".join(data.split())
    for text in (data, data.replace(b" e30= ", b"\ne30=\n")):
        assert verify_file(text, trust, "").verdict == "verified"
    assert verify_file(data.replace(b"e30=", b"e31="), trust, "").verdict == "failed"


def restored(cli, home, path, backup="saved.zip"):
    place = SimpleNamespace(path=path, backends=home.backends)
    assert len(cli(place, "restore", backup)["paused_witnesses"]) == 1
    return Home(path)


def test_a_restore_drill_leaves_the_witness_with_production(home, witness, cli, tmp_path):
    book.register(home, book.loans(1))
    witness.add(home)
    cli(home, "backup", "--out", "saved.zip")
    with restored(cli, home, tmp_path / "drill") as drill:
        book.register(drill, book.loans(1, start=5))
        assert cli(drill, "checkpoint", "--out", "c")["witnesses"][0]["state"] == "paused"
        assert "resume` first" in cli(drill, "witness", "restart", code=2)["error"]
    assert witness.asked == 1
    with restored(cli, home, tmp_path / "moved") as moved:
        assert cli(moved, "witness", "resume")["items"][0]["state"] == "cosigning"
        assert "No witness refuses" in cli(moved, "witness", "restart", code=2)["error"]
    book.register(home, book.loans(1, start=1))
    checkpoint(home)
    assert witnesses.listing(home)[0].state == "cosigning"


def test_after_a_real_restore_the_log_goes_on_under_a_key_that_names_the_loss(
    home, witness, cli, tmp_path
):
    book.register(home, book.loans(1))
    witness.add(home)
    cli(home, "backup", "--out", "saved.zip")
    book.register(home, book.loans(1, start=1))
    lost, old = checkpoint(home).log_head.size, home.signer.public
    [[uid]] = book.sql(home, "SELECT uid FROM records ORDER BY batch LIMIT 1")
    with restored(cli, home, tmp_path / "new") as new:
        assert cli(new, "witness", "resume")["items"][0]["state"] == "refusing"
        witness.busy = 500, {}
        assert "keeps its key" in cli(new, "witness", "restart", code=3)["error"]
        witness.busy = None
        key = cli(new, "witness", "restart")["key"]
        assert f"/after/{old.name[-20:]}/{lost}+" in key
        assert new.cosigner.public == old
        witness.logs.append(PublicKey.parse(key))
        checkpoint(new)
        witness.busy = 500, {}  # The bundle must find the new log's cosignature in the store.
        cli(new, "bundle", uid, "--out", "b")
        cli(new, "checkpoint", "--out", "kept.json")
        witness.busy = None
        for words in (["audit"], ["audit", uid], ["verify", "b"]):
            limits = cli(new, *words, "--log", key, "--witness", witness.key)["limits"]
            assert any(f"{old.name}, of which a witness had cosigned {lost}" in x for x in limits)
            kept = ["--checkpoint", "kept.json"] * (words[0] == "verify")
            assert "This log replaces" in str(cli(new, *words, *kept)["limits"])
            [finding] = cli(new, *words, "--log", old, code=1)["findings"]
            assert (finding["code"], "gave this log up" in finding["message"]) == (
                "log-replaced",
                True,
            )
        book.register(new, book.loans(1, start=7))
        checkpoint(new)
        cli(new, "backup", "--out", "later.zip")
    with restored(cli, home, tmp_path / "later", "later.zip") as later:
        assert str(later.signer.public) == key
    with restored(cli, home, tmp_path / "again") as again:  # The restart cannot be skipped.
        cli(again, "witness", "resume")
        assert cli(again, "witness", "restart")["key"] == key
        assert cli(again, "checkpoint", "--out", "c")["witnesses"][0]["state"] == "refusing"
        assert f"/after/{key.split('/')[1]}/" in cli(again, "witness", "restart")["key"]


def test_a_log_is_witnessed_under_the_one_origin_that_is_given_for_its_key(witness):
    signer, origin = Signer(bytes(32)), "go.sum database tree, a=b"
    note = Note.of(origin, TreeHead(1, bytes(32)))
    note = signer._with(note, signer.public.id(b"\x01") + signer._sign(note.text))

    def add(spelled):
        body = str(AddCheckpoint(0, (), note)).encode()
        return cosigning.add_checkpoint(witness.home, [PublicKey.parse_log(spelled)], body)

    for other in (f"{signer.public}", f"another={signer.public}"):
        assert add(other).status == 404
        assert f"--log '{origin}={signer.public}'" in add(other).warning
    assert add(f"{origin}={Signer(b'1' * 32).public}").status == 403
    answer = add(f"{origin}={signer.public}")
    assert witness.home.cosigner.public.cosigned(note.with_lines(answer.text))
