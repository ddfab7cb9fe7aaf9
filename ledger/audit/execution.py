"""Executes the embedded chain again from genesis, to show that the contracts really allowed it."""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from eth_utils.exceptions import ValidationError
from rlp.exceptions import RLPException

from scoretrail.ledger.chain.embedded import EmbeddedChain
from scoretrail.ledger.formats.ethereum import read_header
from scoretrail.ledger.verify.inspection import Inspection

# Trie nodes and code are stored under their hashes, and only those keys have 32 bytes.
_DIFFERENCES = """
    SELECT count(*), min(hex(key)) FROM kv
    WHERE length(key) = 32
      AND value IS NOT (SELECT CAST(value AS BLOB) FROM stored.kv AS t WHERE t.key = kv.key)
"""


def execute_again(inspection: Inspection, stored: Path | None) -> None:
    """With `stored`, also compare the state in that file with the state that results."""
    history, registry = inspection.history, inspection.evidence.registry
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "replica.sqlite"
        with closing(EmbeddedChain(path, registry.chain_id)) as replica:
            blocks = inspection.evidence.source.blocks(0, history.head)
            for number in range(history.head + 1):
                try:  # A server need not give the same blocks as it did before, or any.
                    block = next(blocks)
                    time = read_header(block.header).time
                    if number:
                        replica.machine.mine(block.transactions or (), time)
                    else:
                        replica.machine.begin(registry.admin, time)
                    observed = replica.head()[1]
                except (ValidationError, StopIteration, ValueError, LookupError, RLPException):
                    observed = None
                if observed != history.hashes[number]:
                    message = "Executing the block's transactions does not give the block."
                    inspection.note(
                        "execution-differs",
                        f"block {number}",
                        message,
                        history.hashes[number],
                        observed,
                    )
                    return
                inspection.checked["executed-block"] += 1
        if stored:
            with closing(sqlite3.connect(path)) as database:
                database.execute("ATTACH ? AS stored", (str(stored),))
                count, first = database.execute(_DIFFERENCES).fetchone()
            if count:
                message = (
                    f"{count:,} stored nodes of the chain's state differ, so calls may be "
                    "answered falsely."
                )
                inspection.note("state-altered", first.lower(), message)
