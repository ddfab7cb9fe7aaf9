"""A home's witnesses, and the logs that it is a witness of."""

from scoretrail.api.operations.call import Call
from scoretrail.api.operations.operation import Listing, operation
from scoretrail.ledger.audit import cosigning, witnesses
from scoretrail.ledger.frozen import Frozen


class PublicKeys(Frozen):
    key: str
    """As a lender's log."""
    name: str
    cosigning_key: str
    """As a witness."""


@operation("GET", "/witnesses", "browse", narrows=True)
def list_witnesses(call: Call) -> witnesses.Witnesses:
    """The log's public key, and how each of its witnesses last answered."""
    return witnesses.overview(call.home)


@operation("GET", "/witnesses/key", "browse", narrows=True)
def public_keys(call: Call) -> PublicKeys:
    """This home's public key, as a lender's log and as a witness."""
    own, as_witness = call.home.signer.public, call.home.cosigner.public.as_witness
    return PublicKeys(key=str(own), name=own.name, cosigning_key=as_witness)


@operation("GET", "/witnesses/logs", "administer")
def list_witnessed_logs(call: Call) -> Listing[cosigning.WitnessedLog]:
    """The logs of others that this home has cosigned, with the checkpoints that it refused."""
    return Listing.of(cosigning.logs(call.home))
