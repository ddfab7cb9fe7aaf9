"""Replacing the signing key. Roles, records and old evidence stay with the same principal."""

import secrets

from eth_hash.auto import keccak

from scoretrail.ledger.chain.deployment import require_funds
from scoretrail.ledger.errors import Conflict
from scoretrail.ledger.formats.checkpoint import endorsement_digest
from scoretrail.ledger.formats.encoding import tag
from scoretrail.ledger.formats.membership import Rotation
from scoretrail.ledger.formats.signatures import address_of, sign
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.home import KEYS, Home
from scoretrail.ledger.store import outbox


class Rotated(Frozen):
    retired: str
    key: str


def rotate(home: Home, by: str) -> Rotated:
    """The new key is stored before the chain hears of it."""
    with home.database.lock("rotation") as held:
        if not held:
            raise Conflict("Another rotation is under way.")
        home.relay.flush()
        with home.database.reading() as db:
            current = home.relay.address(db)
        old, registry = home.key_of(current), home.registry
        # A key after the current one is from an earlier try, and may have been funded since.
        known = home.keys.signing_keys
        later = known[known.index(old.hex()) + 1 :]
        new = bytes.fromhex(later[0]) if later else secrets.token_bytes(32)
        _keep(home, *dict.fromkeys((*known, new.hex())))
        require_funds(home.chain, address_of(new))
        contract = bytes.fromhex(registry.addresses["RecordRegistry"] + registry.account)
        consent = keccak(tag("consent") + registry.chain_id.to_bytes(32) + contract)
        manifest = Rotation(
            by=by,
            principal=registry.account,
            key=address_of(new),
            consent=sign(consent, new).hex(),
            endorsement=sign(endorsement_digest(registry, address_of(new)), old).hex(),
        )
        with home.writing() as db:
            outbox.enqueue(db, manifest)
        if registry.embedded:  # On a node, a reorganisation may undo what the old key signed.
            _keep(home, new.hex())
    return Rotated(retired=f"0x{current}", key=f"0x{manifest.key}")


def _keep(home: Home, *signing_keys: str) -> None:
    home.keys.model_copy(update={"signing_keys": signing_keys}).save(home.path / KEYS)
