"""Deploying the registries, and recognising them afterwards."""

import time

from eth_hash.auto import keccak

from scoretrail.contracts.builds import NAMES, current_build
from scoretrail.ledger.chain.connection import Chain
from scoretrail.ledger.chain.signing import signed_transaction
from scoretrail.ledger.errors import IntegrityFailure, Unavailable
from scoretrail.ledger.formats.blocks import Deployment, Registry
from scoretrail.ledger.formats.ethereum import contract_address, logs_of
from scoretrail.ledger.formats.signatures import address_of

_SEARCH = 100_000
"""How many blocks back an interrupted deployment is looked for."""


def deploy(chain: Chain, key: bytes, *, embedded: bool, wait_seconds: float) -> Registry:
    """Deploy with an account's first transactions, or finish doing so after a crash."""
    admin = address_of(key)
    require_funds(chain, admin)
    done = chain.nonce(admin)
    resumed = 0 if embedded or not done else _before_deployment(chain, admin)
    registry = Registry(
        embedded=embedded,
        chain_id=chain.chain_id,
        genesis=chain.block_hash(0).hex(),
        first_block=resumed if done else chain.head()[0],
        admin=admin,
        account=admin,
        contracts={
            name: Deployment(address=contract_address(admin, nonce), code=current_build(name).code)
            for nonce, name in enumerate(NAMES)
        },
    )
    for nonce, name in list(enumerate(NAMES))[done:]:
        code = registry.creation_code(name)
        needed = chain.estimate_gas(admin, code)
        gas = max(needed, min(needed * 5 // 4, chain.gas_limit()))
        signed = signed_transaction(key, chain.chain_id, nonce, chain.fees(), gas, b"", code)
        chain.send(signed)
        sent, deadline = keccak(signed), time.monotonic() + wait_seconds
        while not ((receipt := chain.receipts([sent]).get(sent)) and receipt.final):
            if time.monotonic() > deadline:
                raise Unavailable(f"The node has not confirmed the {name}. Deploy again to go on.")
            time.sleep(0.1)
        if not receipt.succeeded:
            raise Unavailable(f"The {name} did not deploy. The chain must run Cancun or later.")
    return registry


def _before_deployment(chain: Chain, admin: str) -> int:
    """The block before an interrupted deployment. Older ones may have been pruned."""
    first, (head, _) = contract_address(admin, 0), chain.head()
    for number in range(head, max(0, head - _SEARCH), -1):
        [block] = chain.blocks(number, number, [first])
        if any(log.address == first for each in block.receipts or () for log in logs_of(each)):
            return number - 1
    raise Unavailable(
        f"The account 0x{admin} has sent a transaction, but no recent block has its first "
        "contract. Deploy again once that is confirmed, or else from a new home."
    )


def require_funds(chain: Chain, address: str) -> None:
    if chain.fees().most and not chain.balance(address):
        raise Unavailable(
            f"The account 0x{address} has nothing to pay for gas. Fund it, and try again."
        )


def require_same_chain(chain: Chain, registry: Registry) -> None:
    expected = registry.chain_id, registry.genesis
    observed = chain.chain_id, chain.block_hash(0).hex()
    if expected != observed:
        message = "The node has another chain ID or genesis than the registry's."
        raise IntegrityFailure.of("chain-replaced", "block 0", message, expected, observed)
