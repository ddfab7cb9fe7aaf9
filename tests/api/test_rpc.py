"""Standard Ethereum tools against a running server."""

import json
import shutil
import subprocess

import pytest
from eth_account import Account
from web3 import Web3
from web3.exceptions import ContractCustomError, Web3RPCError

from scoretrail.contracts.builds import current_build
from scoretrail.ledger.admin import users
from scoretrail.ledger.chain.node import Node
from scoretrail.ledger.home import Home
from scoretrail.ledger.queries import lookup
from support.server import serving
from support.tools import foundry


@pytest.fixture(scope="module")
def served(trained_template, tmp_path_factory):
    path = shutil.copytree(trained_template.home.path, tmp_path_factory.mktemp("rpc") / "home")
    with Home(path) as home, serving(home, "--no-worker") as url:
        token = users.add(home, "auditor", "auditor").token
        record = lookup.show(home, lookup.locate(home, "loans", ["L000007"]))
        yield home, url.replace("://", f"://x:{token}@") + "/v1/rpc", record


def test_web3_reads_blocks_receipts_and_logs_and_calls_the_contracts(served):
    home, url, record = served
    web3, [version] = Web3(Web3.HTTPProvider(url)), record.versions
    address = Web3.to_checksum_address(home.registry.addresses["RecordRegistry"])
    registry = web3.eth.contract(address, abi=current_build("RecordRegistry").abi)
    assert (web3.eth.block_number, web3.eth.get_block("latest")["hash"]) == home.chain.head()
    receipt = web3.eth.get_transaction_receipt(f"0x{version.anchor.transaction}")
    assert (receipt["status"], receipt["blockNumber"]) == (1, version.anchor.block)
    events = registry.events.BatchRegistered().get_logs(from_block=0)
    assert [len(event["args"]["uids"]) for event in events] == [400, 200]
    uid, batch, committed, *path = map(
        bytes.fromhex, (record.uid, version.proof.batch_id, version.commitment, *version.proof.path)
    )
    assert registry.functions.includes(batch, version.proof.index, uid, 1, committed, path).call()
    assert registry.functions.recordOf(uid).call(block_identifier=version.anchor.block - 1)[0] == 0
    with pytest.raises(ContractCustomError):
        registry.functions.commitSchema(uid, uid, 1).call()


def test_the_json_turns_back_into_the_very_bytes_that_were_hashed(served):
    home, url, _ = served
    node, head = Node(url, 1), home.chain.head()[0]
    assert list(node.blocks(1, head, home.registry.addresses.values())) == list(
        home.chain.blocks(1, head)
    )
    node.close()


def test_cast_reads_and_calls(served):
    home, url, record = served
    program, anchor = foundry("cast"), record.versions[0].anchor
    address = f"0x{home.registry.addresses['RecordRegistry']}"

    def cast(*words):
        return subprocess.run([program, *words, "--rpc-url", url], capture_output=True, text=True)

    assert (
        json.loads(cast("block", "latest", "--json").stdout)["hash"]
        == f"0x{home.chain.head()[1].hex()}"
    )
    assert (
        json.loads(cast("receipt", f"0x{anchor.transaction}", "--json").stdout)["status"] == "0x1"
    )
    assert json.loads(cast("tx", f"0x{anchor.transaction}", "--json").stdout)["to"] == address
    event = "BatchRegistered(bytes32,bytes32,bytes32,bytes32,bytes32[])"
    assert (
        len(
            json.loads(
                cast("logs", "--from-block", "0", "--address", address, event, "--json").stdout
            )
        )
        == 2
    )
    assert cast(
        "call", address, "recordOf(bytes32)(uint8,uint32,address)", f"0x{record.uid}"
    ).stdout.split()[:2] == ["1", "1"]
    head, key = home.chain.head(), home.keys.signing_keys[0]
    sent = cast(
        "send",
        address,
        "--private-key",
        key,
        "--gas-limit",
        "99999",
        "--gas-price",
        "1",
        "--legacy",
    )
    assert ("only reads" in sent.stderr, home.chain.head()) == (True, head)


def test_nothing_can_be_written_even_with_the_operators_key(served):
    home, url, _ = served
    web3, head = Web3(Web3.HTTPProvider(url)), home.chain.head()
    admin = Account.from_key(home.keys.signing_keys[0])
    address = Web3.to_checksum_address(home.registry.addresses["RecordRegistry"])
    registry = web3.eth.contract(address, abi=current_build("RecordRegistry").abi)
    fields = {"chainId": web3.eth.chain_id, "nonce": web3.eth.get_transaction_count(admin.address)}
    signed = admin.sign_transaction(fields | {"to": address, "gas": 99_999, "gasPrice": 0})
    with pytest.raises(Web3RPCError, match="only reads"):
        web3.eth.send_raw_transaction(signed.raw_transaction)
    for method in (
        "eth_sendTransaction",
        "evm_mine",
        "evm_revert",
        "testing_timeTravel",
        "eth_sign",
    ):
        assert web3.provider.make_request(method, [])["error"]["code"] == -32601
    registry.functions.commitSchema(b"1" * 32, b"2" * 32, 1).call({"from": admin.address})
    assert (registry.functions.schemaOf(b"2" * 32).call()[1], home.chain.head()) == (0, head)
