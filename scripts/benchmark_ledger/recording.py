"""Import, snapshot and audit."""

import os
import socket
import sqlite3
import statistics
import subprocess
import time
from contextlib import closing, contextmanager

import httpx
from bench import FLAGS, loans, run, say, tape
from eth_hash.auto import keccak

from scoretrail.ledger.audit.audits import audit
from scoretrail.ledger.backends import Backends
from scoretrail.ledger.chain.connection import Fees
from scoretrail.ledger.chain.signing import signed_transaction
from scoretrail.ledger.formats import merkle
from scoretrail.ledger.formats.abi import encode_call
from scoretrail.ledger.formats.encoding import commitment, leaf
from scoretrail.ledger.home import Home
from scoretrail.ledger.records import snapshots
from scoretrail.ledger.records.period import Period
from scoretrail.ledger.verify.audit import AuditOptions


def bare(home, size, batches, clock):
    """Records a second when random UIDs go straight to the contract, with no database."""
    key, registry, chain = bytes.fromhex(home.keys.signing_keys[0]), home.registry, home.chain
    to, first = bytes.fromhex(registry.addresses["RecordRegistry"]), chain.nonce(registry.account)
    gas, fee = chain.gas_limit(), 100 * chain.fees().most

    def send(nonce, function, **arguments):
        given = dict.fromkeys(("id", "portfolio_id", "schema_id", "root"), "11" * 32) | arguments
        data = encode_call(registry.build("RecordRegistry"), function, given.__getitem__)
        signed = signed_transaction(key, chain.chain_id, nonce, Fees(fee, 0), gas, to, data)
        chain.send(signed)
        while not (receipts := chain.receipts([keccak(signed)])):
            time.sleep(0.001)
        assert receipts[keccak(signed)].succeeded

    send(first, "commitSchema", version=1)
    started = clock()
    for nonce in range(first + 1, first + 1 + batches):
        send(
            nonce,
            "registerBatch",
            id=os.urandom(32).hex(),
            uids=[os.urandom(32).hex() for _ in range(size)],
        )
    return size * batches / (clock() - started)


def importing(scratch, options):
    file = options.taiwan or tape(scratch / "t.csv", loans(30_000))
    ratios = []
    for turn in range(5):  # In turns, since a shared machine's speed drifts.
        with Home(scratch / f"single{turn}") as home:
            single = bare(home, 1, 500, time.process_time)
        cost = run(scratch / f"home{turn}", "import", file, *FLAGS)
        rate = cost.answer["registered"] / cost.cpu
        ratios.append(rate / single)
        say(
            f"one transaction a record {single:,.0f}/s; import into a new home {rate:,.0f}/s "
            f"({cost}), {rate / single:.1f} times"
        )
    say(f"median: {statistics.median(ratios):.1f} times")
    say(f"again, all duplicates: {run(scratch / 'home0', 'import', file, *FLAGS)}")


@contextmanager
def _deployed(program, path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    with subprocess.Popen(
        [program, "--silent", "--host", "127.0.0.1", "--port", str(port)]
    ) as node:
        try:
            address = run(path, "chain", "status", SCORETRAIL_NODE_URL=url).answer["address"]
            funds = {
                "jsonrpc": "2.0",
                "id": 1,
                "method": "anvil_setBalance",
                "params": [address, hex(10**30)],
            }
            with httpx.Client(transport=httpx.HTTPTransport(retries=8)) as client:
                client.post(url, json=funds)
            run(path, "chain", "deploy", SCORETRAIL_NODE_URL=url)
            yield url
        finally:
            node.terminate()


def on_a_node(scratch, options):
    """On the clock, since the node's own time counts."""
    for count in (30_000, 60_000, 120_000):
        with (
            _deployed(options.anvil, scratch / f"bare{count}") as url,
            Home(scratch / f"bare{count}", Backends(node_url=url)) as home,
        ):
            size = home.relay.batch_size()
            alone = bare(home, size, count // size, time.perf_counter)
        with _deployed(options.anvil, scratch / f"home{count}") as url:
            file = tape(scratch / "t.csv", loans(count))
            cost = run(scratch / f"home{count}", "import", file, *FLAGS, SCORETRAIL_NODE_URL=url)
        rate = count / cost.wall
        say(
            f"{count:,} records: bare contract {alone:,.0f}/s; import {rate:,.0f}/s, "
            f"{rate / alone:.2f} times"
        )


def _read_and_hash(home):
    started = time.process_time()
    with closing(sqlite3.connect(home / "store.sqlite")) as database:
        tree = merkle.Tree()
        for uid, version, salt, content in database.execute(
            "SELECT uid, version, salt, CAST(content AS BLOB) FROM records"
        ):
            tree.append(
                merkle.leaf_hash(leaf(bytes.fromhex(uid), version, commitment(salt, content)))
            )
    return time.process_time() - started


def _audited(home):
    started = time.process_time()
    assert audit(home, AuditOptions()).verdict == "verified"
    return time.process_time() - started


def in_process(path):
    """The CPU seconds of a verified snapshot and of an audit, without starting Python."""
    with Home(path) as home:
        home.relay.check()
        started = time.process_time()
        taken = snapshots.verified(home, "p", Period(), needs_outcome=True)
        snapshot = time.process_time() - started
        with home.writing() as db:
            snapshots.commit(home, db, taken)
        del taken
        return snapshot, _audited(home)


def auditing(scratch, options):
    path = scratch / "home"
    run(path, "import", tape(scratch / "t.csv", loans(120_000)), *FLAGS)

    def in_turns(what):
        with Home(path) as home:
            _audited(home)  # The first loads modules.
            turns = [(_read_and_hash(path), _audited(home)) for _ in range(options.turns)]
        plain, audited = map(statistics.median, zip(*turns, strict=True))
        say(
            f"audit of {what}: {audited:.2f} s, against {plain:.2f} s for reading and hashing "
            f"them: {plain / audited:.2f} of the rate"
        )

    in_turns("120,000 records")
    say(f"verifying a snapshot: {in_process(path)[0]:.2f} s")
    in_turns("the records and that snapshot")
    say(f"as a whole process: {run(path, 'audit')}")


def training(scratch, _):
    run(scratch / "home", "import", tape(scratch / "t.csv", loans(200_000)), *FLAGS)
    cost = run(scratch / "home", "train", "p", "--recipe", "tpot-stack")
    say(
        f"tpot-stack on {cost.answer['rows']:,} records: {cost}; AUC "
        f"{cost.answer['metrics']['auc']:.4f}"
    )
