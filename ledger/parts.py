"""Which database and chain a home uses. By default it needs neither set up."""

from pydantic import BaseModel, PositiveFloat, PositiveInt, SecretStr


class Parts(BaseModel):
    database_url: SecretStr | None = None
    node_url: SecretStr | None = None
    confirmations: PositiveInt = 1
    """Blocks on a node's chain, counting a transaction's own, before it is final."""
    replace_seconds: PositiveFloat = 60
    """Before a transaction that is in no block is sent again with a higher fee."""
    wait_seconds: PositiveFloat = 600
    """Before a command gives up on a chain that confirms nothing."""
