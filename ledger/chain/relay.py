"""Carries the outbox to the chain, in order and exactly once.

A transaction is stored, signed, before it is sent. After a crash the relay looks for its hash on
the chain, and sends the same bytes again only if it is not there.
"""

from collections.abc import Callable, Collection

from eth_hash.auto import keccak

from scoretrail.ledger.chain.embedded import EmbeddedChain
from scoretrail.ledger.chain.signer import Signer
from scoretrail.ledger.errors import Finding, IntegrityFailure
from scoretrail.ledger.formats.abi import describe_error
from scoretrail.ledger.formats.blocks import Registry
from scoretrail.ledger.store import outbox
from scoretrail.ledger.store.database import Database


class Relay:
    def __init__(
        self,
        database: Database,
        chain: EmbeddedChain,
        registry: Registry,
        signer: Signer,
    ) -> None:
        self._database, self._chain, self._registry = database, chain, registry
        self._signer = signer

    def flush(
        self, expected: Collection[str] = (), waiting: Callable[[int], None] = lambda _: None
    ) -> None:
        """Return once all that is now in the outbox is on chain, whoever sends it.

        `waiting` hears how many transactions are left. A contract's refusal of one of the
        `expected` manifests is an integrity failure, since the database allowed it.
        """
        with self._database.reading() as db:
            last = outbox.newest(db)
        while True:
            with self._database.reading() as db:
                left = outbox.waiting(db, last)
            waiting(left)
            if not left:
                break
            # A short wait, since whoever holds the lock may be sending ours.
            with self._database.lock("relay", wait=0.1) as held:
                if held:
                    self._send_oldest()
        with self._database.reading() as db:
            refusals = outbox.refusals(db)
        if refused := [id for id in expected if id in refusals]:
            advice = "The database and the chain disagree; `scoretrail audit` shows where."
            raise IntegrityFailure(
                [
                    Finding(
                        code="transaction-refused",
                        subject=id,
                        message=f"The contract answered {refusals[id]}. {advice}",
                    )
                    for id in refused
                ]
            )

    def _send_oldest(self) -> None:
        with self._database.reading() as db:
            call = outbox.oldest(db)
        if call is None:
            return
        signed = call.signed
        if signed is None:
            signed = self._signer.sign(self._registry.addresses[call.contract], call.data)
            with self._database.writing() as db:
                outbox.keep_signed(db, call, signed)
        transaction = keccak(signed)
        while (receipt := self._chain.receipt(transaction)) is None:
            self._chain.web3.eth.send_raw_transaction(signed)
        with self._database.writing() as db:
            if receipt.succeeded:
                outbox.confirm(db, call, transaction.hex(), receipt.block, receipt.time)
            else:
                refusal = describe_error(call.contract, self._chain.revert_data(signed))
                outbox.withdraw(db, call, refusal)
