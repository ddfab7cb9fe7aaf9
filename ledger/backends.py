"""Which database, chain and cluster a home uses. By default it needs none of them set up."""

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt, SecretStr


class Backends(BaseModel):
    database_url: SecretStr | None = None
    node_url: SecretStr | None = None
    dask_address: str | None = None
    confirmations: PositiveInt = 1
    """Blocks on a node's chain, counting a transaction's own, before it is final."""
    replace_seconds: PositiveFloat = 60
    """Before a transaction that is in no block is sent again with a higher fee."""
    wait_seconds: PositiveFloat = 600
    """Before a command gives up on a chain that confirms nothing."""
    anchor_seconds: float = Field(15, gt=0, le=120)
    """Between a busy server's batches of decisions."""
    witness_seconds: float = Field(60, gt=0, le=600)
    """Between the checkpoints that a server sends to its witnesses."""
