"""Which database, chain and cluster a home uses. By default it needs none of them set up."""

from pydantic import Field, PositiveFloat, PositiveInt, SecretStr

from scoretrail.ledger.frozen import Frozen


class Backends(Frozen):
    database_url: SecretStr | None = None
    """A PostgreSQL database, as `postgresql://USER:PASSWORD@HOST/NAME` or any other URL of libpq.
    Of several hosts, the one that takes writes is used. By default it is SQLite, in the home."""
    node_url: SecretStr | None = None
    """A node's JSON-RPC address. By default the chain is embedded in the home."""
    dask_address: str | None = None
    """A Dask scheduler for the searches, such as `tcp://HOST:8786`. By default they run here."""
    confirmations: PositiveInt = 1
    """How many blocks of a node's chain, counting its own, make a transaction final."""
    replace_seconds: PositiveFloat = 60
    """How long a transaction may wait for a block, before it is sent again with a higher fee."""
    wait_seconds: PositiveFloat = 600
    """How long a command waits for a chain that confirms nothing. Its work then stays pending."""
    anchor_seconds: float = Field(15, gt=0, le=120)
    """The time between a busy server's batches of decisions. A quiet one takes about a second."""
    witness_seconds: float = Field(60, gt=0, le=600)
    """The time between the checkpoints that a server sends to its witnesses."""
