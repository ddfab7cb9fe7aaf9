"""The state of the chain."""

from scoretrail.api.operations.call import Call
from scoretrail.api.operations.operation import operation
from scoretrail.ledger.admin import consortium


@operation("GET", "/chain", "browse", narrows=True)
def chain(call: Call) -> consortium.ChainStatus:
    """The contracts' addresses, the head, and how many transactions are pending."""
    return consortium.status(call.home)
