"""A registry on an external chain: deploying it, and sharing it with other installations."""

from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Literal

from pydantic import Field
from sqlalchemy import insert, update

from scoretrail.ledger.chain import deployment
from scoretrail.ledger.decisions.validators import checked_address
from scoretrail.ledger.errors import BadInput, Conflict
from scoretrail.ledger.formats.blocks import Address, Registry
from scoretrail.ledger.formats.documents import read_document
from scoretrail.ledger.formats.encoding import manifest_id
from scoretrail.ledger.formats.manifests import Hash, SchemaVersion
from scoretrail.ledger.formats.membership import ModellerAdmission, ProviderAdmission
from scoretrail.ledger.formats.signatures import address_of
from scoretrail.ledger.frozen import Frozen
from scoretrail.ledger.home import KEYS, REGISTRY, Home
from scoretrail.ledger.store import entries, outbox
from scoretrail.ledger.store.tables import manifests
from scoretrail.ledger.verify.history import History

if TYPE_CHECKING:
    from scoretrail.ledger.chain.node import Node

MAX_BYTES = 64 << 20


class Invitation(Frozen):
    """It holds the secret under which one loan has one UID in every installation."""

    format: Literal["scoretrail/invitation/1"]
    registry: Registry
    account: Address
    uid_secret: Hash = Field(repr=False)
    schemas: tuple[str, ...]


class ChainStatus(Frozen):
    address: str
    """Of the key that signs now."""
    registry: Registry | None
    head: int | None = None
    pending: int = 0


def status(home: Home) -> ChainStatus:
    if home.backends.node_url and not (home.path / REGISTRY).exists():
        return ChainStatus(address=f"0x{_first_address(home)}", registry=None)
    with home.database.reading() as db:
        address, pending = home.relay.address(db), len(outbox.pending_ids(db))
    return ChainStatus(
        address=f"0x{address}", registry=home.registry, head=home.chain.head()[0], pending=pending
    )


def deploy(home: Home) -> ChainStatus:
    with _node(home) as node, home.setting_up():
        if (home.path / REGISTRY).exists():
            raise Conflict("The home already has a registry.")
        key, wait = bytes.fromhex(home.keys.signing_keys[0]), home.backends.wait_seconds
        home.keep_registry(deployment.deploy(node, key, embedded=False, wait_seconds=wait))
    return status(home)


def invite(home: Home, typed: str, by: str) -> Invitation:
    """Let another installation register and train. Inviting it again passes on newer schemas."""
    account, registry = checked_address(typed), home.registry
    if registry.embedded or registry.account != registry.admin:
        raise BadInput(
            "Only the installation that deployed a registry on a node can invite others."
        )
    with home.writing() as db:
        if all(entry.manifest.account != account for entry in entries.find(db, ProviderAdmission)):
            outbox.enqueue(db, ProviderAdmission(by=by, account=account))
            outbox.enqueue(db, ModellerAdmission(by=by, account=account))
        schemas = entries.stored(db, manifests.c.kind == SchemaVersion.kind)
    return Invitation(
        format="scoretrail/invitation/1",
        registry=registry,
        account=account,
        uid_secret=home.keys.uid_secret,
        schemas=tuple(row.body.decode() for row in schemas),
    )


def attach(home: Home, data: bytes) -> ChainStatus:
    """Join a registry, after checking its chain and the code of its contracts."""
    invitation = read_document(Invitation, "invitation", data, MAX_BYTES)
    registry = invitation.registry.model_copy(update={"account": invitation.account})
    with _node(home) as node, home.setting_up():
        deployment.require_same_chain(node, registry)
        blocks = partial(node.eventful, markers=registry.markers)
        History(registry).extended(blocks, node.head(), gaps=True)
        is_new = not (home.path / REGISTRY).exists()
        if is_new and invitation.account != (own := _first_address(home)):
            raise BadInput(f"The invitation is for 0x{invitation.account}, but this is 0x{own}.")
        if is_new:
            keys = home.keys.model_copy(update={"uid_secret": invitation.uid_secret})
            keys.save(home.path / KEYS)
            home.keep_registry(registry)
    if home.registry != registry:
        raise Conflict("The home already has another registry.")
    foreign = home.history().foreign
    with home.database.holding_records(), home.database.writing() as db:
        for body in invitation.schemas:
            id = manifest_id(SchemaVersion.kind, body.encode())
            if (event := foreign.get(id)) is None:
                raise BadInput("The invitation holds a schema that the chain does not.")
            if not entries.exists(db, id):
                row = {"id": id, "kind": event.kind, "number": outbox.next_number(db), "body": body}
                db.execute(
                    insert(manifests).values(**row, portfolio_id=event.arguments["portfolio_id"])
                )
            anchor = event.anchor  # Also of a known one, which a reorganisation may have moved.
            place = {"transaction_hash": anchor.transaction, "block": anchor.block}
            placed = update(manifests).values(**place, time=int(anchor.time.timestamp()))
            db.execute(placed.where(manifests.c.id == id))
    return status(home)


def _first_address(home: Home) -> str:
    return address_of(bytes.fromhex(home.keys.signing_keys[0]))


def _node(home: Home) -> "closing[Node]":
    from scoretrail.ledger.chain.node import Node  # web3 takes most of a second to import.

    if (url := home.backends.node_url) is None:
        raise BadInput("Set SCORETRAIL_NODE_URL first. The embedded chain deploys by itself.")
    return closing(Node(url.get_secret_value(), home.backends.confirmations))
