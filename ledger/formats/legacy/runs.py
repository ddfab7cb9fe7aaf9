"""How releases up to 0.2 recorded the end of a run that made no model: as one sentence."""


def tells_of_cancellation(error: str) -> bool:
    """Their failures had no field for it, but they wrote these two sentences only then."""
    return error.startswith(("Cancelled by ", "Interrupted."))
