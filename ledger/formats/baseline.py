"""The fields of a model's baseline that its flags depend on. Monitoring reads the others."""

from typing import Annotated

from pydantic import ConfigDict, Field

from scoretrail.ledger.frozen import Frozen


class _Part(Frozen):
    model_config = ConfigDict(extra="ignore", allow_inf_nan=False)


class BinsSpec(_Part):
    shares: Annotated[tuple[float, ...], Field(min_length=2)]
    """Of the training rows, in each bin. The first is for missing values."""
    special: frozenset[float] = frozenset()
    low: float | None = None
    high: float | None = None
    """The range seen at training; None for a category."""
    filled_lately: bool = False


class BaselineSpec(_Part):
    origin: str | None
    columns: dict[str, BinsSpec]
