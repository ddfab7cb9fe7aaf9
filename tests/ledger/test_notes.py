"""Signed notes and the log's proofs, also as an outside implementation reads them."""

import json
import os
import subprocess
from hashlib import sha256

import pytest
from Crypto.Signature import eddsa
from hypothesis import given, settings
from hypothesis import strategies as st

from scoretrail.ledger.audit import cosigning
from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats import merkle
from scoretrail.ledger.formats.notes import AddCheckpoint, Note, PublicKey, Signer, TreeHead, base64
from support.tools import ROOT, tool

LEAVES = [merkle.leaf_hash(b"%d" % n) for n in range(70)]
LOG, WITNESS = Signer(bytes(32)), Signer(bytes(range(32)))


def nodes(spans):
    return [merkle.root(LEAVES[start:end]) for start, end in spans]


def head(size):
    return TreeHead(size, merkle.root(LEAVES[:size]))


@given(st.integers(1, 70), st.data())
def test_a_consistency_proof_links_only_its_own_two_trees(new, data):
    old = data.draw(st.integers(1, new))
    proof = nodes(merkle.consistency_spans(old, new))
    assert merkle.extends(*head(old), *head(new), proof)
    assert not merkle.extends(old, LEAVES[69], *head(new), proof)
    assert not merkle.extends(*head(old), new, LEAVES[69], proof)
    assert not merkle.extends(*head(old), *head(new), [*proof, LEAVES[0]])
    for place in range(len(proof)):
        wrong = [*proof[:place], sha256().digest(), *proof[place + 1 :]]
        assert not merkle.extends(*head(old), *head(new), wrong)


def test_gos_sumdb_takes_our_notes_and_proofs_and_our_witness_takes_its_note(
    home, tmp_path_factory
):
    pairs = [(first, size) for size in range(1, 40) for first in range(size)]

    def proofs(spans_of, start_of, shift):
        return [
            {
                "From": first + shift,
                "Size": size,
                "Start": base64(start_of(first + shift)),
                "Root": base64(head(size).root),
                "Path": list(map(base64, nodes(spans_of(first + shift, size)))),
            }
            for first, size in pairs
        ]

    note = LOG.checkpoint(head(9))
    consistency = proofs(merkle.consistency_spans, lambda size: head(size).root, 1)
    given = {
        "Key": str(LOG.public),
        "Note": str(note.with_lines(WITNESS.cosign(note, 7).lines)),
        "Text": Note.of("example.com/log", head(5)).text,
        "Inclusion": proofs(merkle.inclusion_spans, LEAVES.__getitem__, 0),
        "Consistency": [*consistency, consistency[-2] | {"Start": base64(LEAVES[0])}],
    }
    places = {"GOPATH": "/usr/share/gocode", "GOCACHE": str(tmp_path_factory.mktemp("go"))}
    done = subprocess.run(
        [tool("go"), "run", ROOT / "tests" / "tools" / "sumdb.go"],
        input=json.dumps(given),
        env=os.environ | places | {"GO111MODULE": "off"},
        capture_output=True,
        text=True,
    )
    assert done.stderr == ""
    answer = json.loads(done.stdout)
    assert (answer["text"], answer["others"]) == (note.text, 1)
    assert answer["holds"] == [True] * 2 * len(pairs) + [False]
    request = f"old 0\n\n{answer['note']}".encode()
    assert cosigning.add_checkpoint(home, [PublicKey.parse(answer["key"])], request).status == 200


def test_a_cosignature_is_as_the_specification_words_it():
    note, public = LOG.checkpoint(head(9)), WITNESS.public
    [(name, signature)] = WITNESS.cosign(note, 1679315147).signatures
    assert signature[:4] == sha256(f"{name}\n\x04".encode() + public.key).digest()[:4]
    assert signature[4:12] == (1679315147).to_bytes(8, "big")
    message = f"cosignature/v1\ntime 1679315147\n{note.text}".encode()
    eddsa.new(eddsa.import_public_key(public.key), "rfc8032").verify(message, signature[12:])
    assert PublicKey.parse(public.as_witness) == PublicKey.parse(str(public)) == public


@settings(max_examples=150)
@given(st.data())
def test_a_damaged_request_is_refused_or_is_not_signed(data):
    note = LOG.checkpoint(head(9))
    text = str(request := AddCheckpoint(4, tuple(nodes(merkle.consistency_spans(4, 9))), note))
    start = data.draw(st.integers(0, len(text) - 1))
    damaged = text[:start] + data.draw(st.text("0A \n\r+=", max_size=2)) + text[start + 1 :]
    try:
        read = AddCheckpoint.parse(damaged)
    except ValueError:
        return
    holds = LOG.public.signed(read.note) and merkle.extends(
        *head(min(read.old, 70)), *read.note.head, read.proof
    )
    assert holds == (read == request) == (damaged == text)


@pytest.mark.parametrize("spelled", ["", "name", str(LOG.public)[:-2], "x" + str(LOG.public)])
def test_a_key_that_is_cut_or_renamed_is_refused(spelled):
    with pytest.raises(BadInput, match="not a whole Ed25519 verifier key"):
        PublicKey.parse(spelled)
