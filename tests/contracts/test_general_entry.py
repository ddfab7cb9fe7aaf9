import eth_abi
from eth_hash.auto import keccak

from scoretrail.contracts.builds import GENERAL, current_build
from scoretrail.ledger.admin.rotation import rotate
from scoretrail.ledger.chain.signing import signed_transaction
from scoretrail.ledger.formats import ethereum
from scoretrail.ledger.formats.abi import decode_event, describe_error, encode_call

BUILD = current_build(GENERAL)
FIELDS = {"id": "11" * 32, "kind": "note", "portfolio_id": "22" * 32}


def creation_code(home):
    records = home.registry.addresses["RecordRegistry"]
    return encode_call(BUILD, "constructor", (FIELDS | {"records": records}).get)


def refusal(home, address):
    data = home.chain.revert_data(address.removeprefix("0x"), "", creation_code(home))
    return data and describe_error(BUILD, data).partition("(")[0]


def test_an_entry_names_its_installation_and_leaves_no_code(home, admin):
    chain, code = home.chain, creation_code(home)
    records, id, portfolio = home.registry.addresses["RecordRegistry"], b"\x11" * 32, b"\x22" * 32
    types = ["address", "bytes32", "string", "bytes32"]
    assert code == BUILD.bytecode + eth_abi.encode(types, [f"0x{records}", id, "note", portfolio])

    nonce = chain.nonce(home.registry.account)
    chain.send(signed_transaction(admin.key, chain.chain_id, nonce, chain.fees(), 10**6, b"", code))
    [log] = ethereum.logs_of(chain.raw_block(chain.head()[0]).receipts[0])
    installation = keccak(bytes.fromhex(records + home.registry.account)).hex()
    assert decode_event(BUILD, log.topics, log.data) == (
        "EntryCommitted",
        FIELDS | {"installation": installation},
    )
    with chain.machine.loaded() as loaded:
        assert loaded.get_vm().state.get_code(bytes.fromhex(log.address)) == b""


def test_only_a_providers_present_key_commits_an_entry(home, admin, stranger):
    assert refusal(home, admin.address) is None
    assert refusal(home, stranger.address) == "NotProvider"
    new = rotate(home, "admin").key
    assert (refusal(home, admin.address), refusal(home, new)) == ("NotProvider", None)
