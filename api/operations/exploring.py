"""A portfolio's data profile."""

from scoretrail.api.operations.call import Call
from scoretrail.api.operations.operation import operation
from scoretrail.pipeline.exploration.figures import DataProfile
from scoretrail.pipeline.services import exploring


@operation("GET", "/portfolios/{portfolio}/profile", "examine")
def profile(call: Call, portfolio: str, request: exploring.ProfileRequest) -> DataProfile:
    """Each column's bins, information value and stability, with correlations and vintages."""
    return exploring.profile(call.home, portfolio, request)
