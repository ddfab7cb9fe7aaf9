"""A lender, a witness in a process of its own, and an auditor who has only their public keys."""

import shutil
import socket
import threading
import time
from contextlib import suppress

import httpx
import pytest

from scoretrail.ledger.admin import users
from scoretrail.ledger.audit import cosigning, witnesses
from scoretrail.ledger.audit.bundles import pack
from scoretrail.ledger.audit.checkpoints import checkpoint
from scoretrail.ledger.backends import Backends
from scoretrail.ledger.formats import merkle
from scoretrail.ledger.formats.notes import AddCheckpoint, Signer, TreeHead
from scoretrail.ledger.home import Home
from scoretrail.ledger.queries import lookup
from scoretrail.ledger.verify.witnesses import TrustedKeys
from support import book
from support.checks import audit, verify
from support.server import serving, witnessing
from support.tools import until


@pytest.fixture
def witness(tmp_path):
    with Home(tmp_path / "witness") as witness:
        yield witness


def codes(result):
    return result.verdict, *(finding.code for finding in result.findings)


def uid(home, number):
    return lookup.locate(home, "loans", [f"L{number:06}"])


@pytest.mark.real_parts
def test_keys_stand_in_for_a_checkpoint_and_give_the_first_witnessed_time(
    home, witness, cli, clock
):
    book.register(home, book.loans(2))
    log, key = (cli(each, "witness", "key")["key"] for each in (home, witness))
    keys = ["--log", log, "--witness", key]
    with witnessing(witness, home) as url:
        first = cli(home, "witness", "add", url, "--key", key)
        book.register(home, book.loans(1, start=2))
        assert cli(home, "checkpoint", "--out", "c")["witnesses"][0]["entries"] == 3
    book.register(home, book.loans(1, start=3))
    for number, code in ((0, 0), (3, 3)):
        cli(home, "bundle", uid(home, number), "--out", "b")
        for words in (["verify", "b"], ["audit", uid(home, number)]):
            result = cli(home, *words, *keys, code=code)
            seen = [(each["time"], each["entries"]) for each in result["witnessed"]]
            assert seen == [(first["cosigned"], 2)] * (not code)
            assert [each["code"] for each in result["findings"]] == ["not-witnessed"] * bool(code)
    whole = cli(home, "audit", *keys)
    assert (whole["witnessed"][0]["entries"], whole["newer"]["records"]) == (3, 1)
    assert "could have withheld later ones" in whole["limits"][-1]
    erased = cli(home, "erase", "loans", "--key", "L000001")["uids"]  # No witness has seen this.
    assert cli(home, "audit", *erased, *keys, code=3)["witnessed"] == []
    assert "Only the lender's own key" in cli(home, "verify", "b", "--log", log, text=True)
    assert cli(home, "verify", "b", "--log", key, code=1)["findings"][0]["code"] == "log-replaced"
    assert "is a witness's" in cli(home, "audit", "--log", key, code=2)["error"]
    assert "--log" in cli(home, "verify", "b", "--witness", key, code=2)["error"]
    clock(hours=1)  # The ledger could have been rolled back to that cosignature.
    for subject in ([], [uid(home, 0)]):
        assert cli(home, "audit", *subject, *keys, code=3)["findings"][0]["code"] == "not-witnessed"


def test_a_witness_that_was_killed_still_refuses_each_kind_of_rewrite(home, witness, cli, tmp_path):
    keys = TrustedKeys(home.signer.public, [witness.signer.public])
    book.register(home, book.loans(1))
    with witnessing(witness, home) as url:
        witnesses.add(home, url, witness.signer.public.as_witness)
        copy = shutil.copytree(home.path, tmp_path / "fork")
        book.register(home, book.loans(1, start=1))
        checkpoint(home)
    with Home(copy) as fork, witnessing(witness, home, url.rpartition(":")[2]):
        for number in range(5, 8):  # Shorter than what was cosigned, as long, and longer.
            assert "refusing" in cli(fork, "checkpoint", "--out", "c", text=True)
            book.register(fork, book.loans(1, start=number))
        [log] = cli(witness, "witness", "logs", "--out", "kept")["items"]
        assert [each["is_proved"] for each in log["conflicts"]] == [False, True, False]
        assert codes(verify(pack(fork, uid(fork, 5)), keys=keys)) == ("incomplete", "not-witnessed")
        assert codes(audit(fork, keys=keys)) == ("failed", "checkpoint-refused")
        assert audit(fork, keys=TrustedKeys(home.signer.public)).verdict == "verified"
        [last] = (path for path in (tmp_path / "kept").iterdir() if "conflict" not in path.name)
        kept = ["--checkpoint", last, "--log", str(keys.log)]
        assert cli(fork, "audit", *kept, code=1)["findings"][0]["code"] == "checkpoint-fork"
        assert cli(home, "audit", *kept)["newer"]["entries"] == 0
        cli(home, "bundle", uid(home, 0), "--out", "b")
        last.write_text(last.read_text().replace("\n3\n", "\n2\n"))
        for words in (["audit", "--checkpoint"], ["verify", "b", "--checkpoint"], ["link", "b"]):
            words += [last, "--out", "result"]
            assert "key too (--log)" in cli(home, *words, code=2)["error"]
            assert "it is damaged" in cli(home, *words, *kept[2:], code=2)["error"]

        cli(witness, "witness", "reset", log["origin"])
        checkpoint(fork)
        assert audit(fork, keys=keys).verdict == "verified"
        assert len(cosigning.logs(witness)[0].conflicts) == 4


def test_a_witness_answers_as_the_protocol_says(witness):
    log, leaves = Signer(bytes(32)), [merkle.leaf_hash(b"%d" % n) for n in range(9)]

    def add(old, size, signer=log, proof=None, root=None):
        note = signer.checkpoint(TreeHead(size, root or merkle.root(leaves[:size])))
        spans = merkle.consistency_spans(old, size) if proof is None and old <= size else ()
        proof = proof or [merkle.root(leaves[start:end]) for start, end in spans]
        body = str(AddCheckpoint(old, proof, note)).encode()
        return cosigning.add_checkpoint(witness, [log.public], body)[:2]

    assert add(0, 3, Signer(b"1" * 32))[0] == 404
    assert add(0, 3, proof=[leaves[0]])[0] == 422
    assert add(0, 3)[0] == add(3, 3)[0] == add(3, 7)[0] == 200
    assert add(0, 9) == add(3, 9) == add(0, 3) == (409, "7\n")
    assert cosigning.logs(witness)[0].conflicts == ()
    assert [add(8, 5)[0], add(7, 9, proof=leaves[:3])[0], add(7, 7, root=leaves[0])[0]] == [
        400,
        422,
        409,
    ]
    forged = str(AddCheckpoint(7, (), log.checkpoint(TreeHead(7, leaves[0])))).replace(
        "\n7\n", "\n8\n"
    )
    assert cosigning.add_checkpoint(witness, [log.public], forged.encode()).status == 403
    assert cosigning.add_checkpoint(witness, [log.public], b"\xff").status == 400
    assert cosigning.logs(witness)[0].entries == 7


def test_a_server_sends_checkpoints_and_an_absent_witness_stops_nothing(live, witness):
    home, token = live.home, users.add(live.home, "admin", "admin").token
    name = witness.signer.public.name
    with (
        Home(home.path, Backends(witness_seconds=0.1)) as quick,
        serving(quick, "--no-worker") as url,
    ):
        client = httpx.Client(base_url=f"{url}/v1", headers={"Authorization": f"Bearer {token}"})

        def decide():
            client.post(
                "/portfolios/loans/decisions", json={"records": live.loans[:1]}
            ).raise_for_status()

        with witnessing(witness, home) as address:
            before = witnesses.add(home, address, str(witness.signer.public)).entries
            decide()
            until(lambda: cosigning.logs(witness)[0].entries > before)
        until(lambda: f'witness_up{{witness="{name}"}} 0' in client.get("/metrics").text)
        decide()
        assert client.get("/witnesses").json()["items"][0]["state"] == "absent"
        assert client.get("/checkpoint").status_code == 200


def test_a_row_that_someone_put_in_the_database_is_not_contacted(home, witness):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        book.sql(
            home,
            "INSERT INTO witnesses (key, url, refused) VALUES (?, ?, 0)",
            str(witness.signer.public),
            url,
        )
        checkpoint(home)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize("answer", [b"200 OK\r\nSlow: ", b"422 No\r\nContent-Length: 0\r\n\r\n"])
def test_a_witness_that_answers_slowly_or_refuses_everything_is_absent(
    home, witness, monkeypatch, answer
):
    def serve():
        with suppress(OSError), listener.accept()[0] as connection:
            connection.recv(1 << 16)
            connection.sendall(b"HTTP/1.1 " + answer)
            while True:
                time.sleep(0.05)
                connection.sendall(b"a")

    monkeypatch.setattr(witnesses, "_SECONDS", 0.5)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        assert witnesses.add(home, url, str(witness.signer.public)).state == "absent"
