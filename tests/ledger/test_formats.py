import base64
import hashlib
import hmac
import json

import eth_abi
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic.alias_generators import to_snake

from scoretrail.contracts.builds import NAMES, current_build
from scoretrail.ledger.formats import merkle
from scoretrail.ledger.formats.abi import encode_call
from scoretrail.ledger.formats.encoding import Pseudonyms, canonical, commitment, leaf, manifest_id
from scoretrail.ledger.formats.kinds import KINDS
from scoretrail.ledger.formats.members import Members
from support.tools import ROOT, real_data

SECRET, SALT = bytes(range(32)), bytes(range(32, 64))


def test_the_vectors_in_the_specification_hold():
    names = Pseudonyms(SECRET)
    portfolio = names.portfolio("Loans")
    values = {"id": "00123", "amount": "1200.5", "town": "Köln"}
    uid, committed = names.keyed_record(portfolio, ["00123"]), commitment(SALT, canonical(values))
    leaf_hash = merkle.leaf_hash(leaf(bytes.fromhex(uid), 1, committed))
    specification = (ROOT / "docs" / "formats.md").read_text("utf-8")
    for name, value in {
        "Content": canonical(values).decode(),
        "Portfolio ID": portfolio,
        "Actor": names.actor("Audit"),
        "Keyed UID": uid,
        "Keyless UID": names.keyless_record(portfolio, values, 2),
        "Commitment": committed.hex(),
        "Leaf hash": leaf_hash.hex(),
        "Root of three": merkle.Tree([leaf_hash] * 3).root().hex(),
        "Manifest ID": manifest_id("batch", b"{}"),
    }.items():
        assert f"| {name} | `{value}` |" in specification


def test_a_uid_is_the_hmac_that_the_specification_gives():
    message = b'scoretrail/keyed-record/1\n["ab","00123"]'
    expected = hmac.new(SECRET, message, hashlib.sha256).hexdigest()
    assert Pseudonyms(SECRET).keyed_record("ab", ["00123"]) == expected


@given(st.dictionaries(st.text(), st.text()))
def test_the_canonical_form_is_compact_json_with_sorted_keys(values):
    expected = json.dumps(values, ensure_ascii=False, sort_keys=True, separators=(",", ":"))
    assert canonical(dict(reversed(values.items()))) == expected.encode()


@given(st.lists(st.text('ab,"'), max_size=3), st.lists(st.text('ab,"'), max_size=3))
def test_different_keys_never_share_a_uid(one, other):
    names = Pseudonyms(SECRET)
    assert (names.keyed_record("p", one) == names.keyed_record("p", other)) == (one == other)


def _rfc_root(leaves):
    if len(leaves) == 1:
        return leaves[0]
    split = max(2**n for n in range(len(leaves)) if 2**n < len(leaves))
    return hashlib.sha256(b"\x01" + _rfc_root(leaves[:split]) + _rfc_root(leaves[split:])).digest()


@given(st.integers(1, 70), st.data())
def test_a_path_proves_its_own_leaf_and_no_other(size, data):
    leaves = [merkle.leaf_hash(bytes([n])) for n in range(size)]
    index, other = data.draw(st.integers(0, size - 1)), data.draw(st.integers(-1, size))
    root, path = merkle.Tree(leaves).root(), merkle.inclusion_path(leaves, index)
    assert root == _rfc_root(leaves)
    assert merkle.includes(root, size, other, leaves[index], path) == (other == index)
    assert not merkle.includes(root, size, index, leaves[index], [*path, root])


@given(st.lists(st.integers(0, 20), max_size=6))
def test_a_tree_grows_alike_by_many_leaves_and_by_one(steps):
    at_once, one_by_one = merkle.Tree(), merkle.Tree()
    for step in steps:
        leaves = [merkle.leaf_hash(bytes([at_once.size + n])) for n in range(step)]
        at_once.extend(leaves)
        for each in leaves:
            one_by_one.append(each)
        assert (at_once.size, at_once.peaks) == (one_by_one.size, one_by_one.peaks)


def test_the_public_inclusion_vectors_pass():
    lines = real_data("merkle_inclusion_vectors.jsonl").read_text().splitlines()
    assert len(lines) == 98
    for case in map(json.loads, lines):
        root, node, *path = (
            base64.b64decode(part or "")
            for part in (case["root"], case["leafHash"], *(case["proof"] or ()))
        )
        accepted = merkle.includes(root, case["treeSize"], case["leafIdx"], node, path)
        assert accepted != case["wantErr"], case["desc"]


@given(st.sets(st.tuples(st.sampled_from("abc"), st.integers(0, 999))))
def test_members_survive_encoding(places):
    members = Members()
    for place in places:
        members.add(*place)
    decoded = Members.decode(members.encode())
    assert all(decoded.holds(*place) for place in places)
    assert sum(decoded.counts().values()) == len(places)


@pytest.mark.parametrize("name", ["LOANS", " loans "])
def test_a_portfolio_has_one_id_however_its_name_is_typed(name):
    assert Pseudonyms(SECRET).portfolio(name) == Pseudonyms(SECRET).portfolio("loans")


def solidity(type):
    if type.endswith("[]"):
        return st.lists(solidity(type[:-2]), max_size=3)
    if type.startswith("uint"):
        return st.integers(0, 2 ** int(type[4:]) - 1)
    sizes = {"bytes": (0, 70), "bytes32": (32, 32), "address": (20, 20)}.get(type)
    return st.binary(min_size=sizes[0], max_size=sizes[1]) if sizes else st.booleans()


def as_text(value):
    if isinstance(value, list):
        return list(map(as_text, value))
    return value.hex() if isinstance(value, bytes) else value


@given(
    st.sampled_from(sorted(kind for kind, cls in KINDS.items() if cls.contract in NAMES)), st.data()
)
def test_every_call_is_encoded_as_eth_abi_encodes_it(kind, data):
    cls = KINDS[kind]
    [entry] = (each for each in current_build(cls.contract).abi if each.get("name") == cls.function)
    types = {to_snake(each["name"]): each["type"] for each in entry["inputs"]}
    values = {name: data.draw(solidity(type)) for name, type in types.items()}
    encoded = encode_call(
        current_build(cls.contract), cls.function, lambda name: as_text(values[name])
    )
    assert encoded[4:] == eth_abi.encode(list(types.values()), list(values.values()))
