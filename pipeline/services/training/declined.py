"""Which of a snapshot's applications were declined. The run commits their labels.

Someone who withdrew, or took another lender's offer, was not judged to be a worse risk. So reject
inference takes only the declined, and asks which they are unless there is no other reading.
"""

from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.formats.values import fold_label
from scoretrail.ledger.tapes.headers import listing
from scoretrail.ledger.tapes.vocabulary import says
from scoretrail.ledger.verify.snapshots import VerifiedSnapshot
from scoretrail.pipeline.automl.plan import Plan
from scoretrail.pipeline.core.settings import Settings


def with_declined_labels(plan: Plan, snapshot: VerifiedSnapshot) -> Plan:
    """Raises BadInput if the plan infers rejects, and no application is known to be one."""
    settings, schema = Settings.model_validate(plan.settings), snapshot.schema
    if not settings.infer_rejects:
        return plan
    held = {schema.label_of(each.values()) for each in snapshot.applications}
    if not schema.not_booked:
        raise BadInput.of(
            "Reject inference needs declined applications, and the portfolio has none. Import "
            "them with {option.not_booked:LABEL}."
        )
    if not held:
        raise BadInput(
            "Reject inference needs declined applications, and there is none of this run's period "
            "and population. A condition on a column that only booked loans have leaves them out."
        )
    holds = f"The run's applications that were never booked are labelled {listing(sorted(held))}."
    if not settings.declined and (len(held) > 1 or says(next(iter(held)), "withdrawn")):
        raise BadInput.of(
            "{holds} Reject inference is only for those that the lender declined, and not for "
            "those who withdrew. Name each such label with {option.declined:LABEL}.",
            holds=holds,
        )
    known, given = {fold_label(each) for each in held}, settings.declined or list(held)
    for label in (each for each in given if fold_label(each) not in known):
        raise BadInput(f"{holds} None is labelled {label!r}.", field="declined")
    declined = sorted(each for each in held if fold_label(each) in map(fold_label, given))
    return plan.model_copy(update={"settings": plan.settings | {"declined": declined}})
