"""The users of the HTTP API. They are added and revoked only on the home's own machine."""

from scoretrail.api.operations.call import Call
from scoretrail.api.operations.operation import Listing, operation
from scoretrail.ledger.admin import users


@operation("GET", "/users", "administer")
def list_users(call: Call) -> Listing[users.User]:
    """Everyone who has or had a token."""
    return Listing.of(users.listing(call.home))
