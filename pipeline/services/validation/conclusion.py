"""A pack's conclusion, from one check of each topic.

A difference counts only if it is both significant and large enough to matter.

- Discrimination is `act` if the AUC has fallen significantly and the Gini by a tenth, if the newest
  vintage has fallen so from the others, or if the model is not shown to beat chance. It is `watch`
  for any other significant fall, for a fall of a fifth that could be chance, and if the AUC was
  never 0.6.
- Calibration is `act` if the bad rate's whole interval is off the mean PD by a tenth of it, either
  way. It is `watch` if only the bad rate itself is, if that of a grade, vintage or segment is, or
  if the slope is off 1 by a tenth. With reject inference, PDs that are too high are only `watch`.
- Stability is `act` if the score has shifted. It is `watch` if the score has moved moderately, or
  an input has shifted at any time.
- Data quality is `watch` if an input's blank, unseen or out-of-range share has moved by 5
  points, or has doubled and gained 2.
- Fair lending is `watch` if an approval ratio is under four fifths, and `act` if its whole interval
  is, also among the applicants whom people approved against the policy. It is `watch` if a group's
  PDs are off by a tenth more than the book's. It passes only at a cut-off that somebody set.
- Overrides are `act` if the loans that people approved against a decline defaulted significantly
  more often than the cut-off allows, and `watch` if they did so more often than their PDs said.
- The challenger is `watch` if it ranks significantly better.

With under 30 defaults a test that finds nothing is `untested`, and the pack is inconclusive.
"""

from collections.abc import Iterable, Iterator

from scoretrail.ledger.messages import listed
from scoretrail.pipeline.services.validation import applicant_checks, outcome_checks
from scoretrail.pipeline.services.validation.pack_figures import (
    Check,
    Conclusion,
    Finding,
    PackFigures,
    Part,
    Status,
    Topic,
)

_ORDER: tuple[Status, ...] = ("passed", "untested", "watch", "act")


def conclude(pack: PackFigures) -> Conclusion:
    checks = [check for part in pack.parts for check in _checks(pack, part)]
    checks += (
        _check("Fair lending", title, [each])
        for title, each in applicant_checks.final_outcomes(pack.decided)
    )
    checks.append(_check("Overrides", None, applicant_checks.overrides(pack.decided)))
    if pack.failure:
        summary = f"An audit failed here, so do not rely on these results. {pack.failure}"
        return Conclusion(status="act", summary=summary, checks=checks)

    def topics(status: Status) -> str:
        return listed(dict.fromkeys(c.topic.lower() for c in checks if c.status == status), 7)

    act, watch, untested = topics("act"), topics("watch"), topics("untested")
    rest = f" Not tested: {untested}." if untested else ""
    if act:
        summary = f"The model needs action on {act}." + (f" Also watch {watch}." if watch else "")
        return Conclusion(status="act", summary=summary + rest, checks=checks)
    if "discrimination" in untested or "calibration" in untested:
        summary = "The outcomes are not enough to say whether the model is sound."
        summary += f" Watch {watch}." if watch else ""
        return Conclusion(status="inconclusive", summary=summary + rest, checks=checks)
    if watch:
        summary = f"The model is fit for use, but watch {watch}.{rest}"
        return Conclusion(status="watch", summary=summary, checks=checks)
    return Conclusion(status="sound", summary=f"The model is fit for use.{rest}", checks=checks)


def _checks(pack: PackFigures, part: Part) -> Iterator[Check]:
    if part.test is None:
        yield _check("Discrimination", part.title, [("untested", part.why_not or "")])
    else:
        yield _check("Discrimination", part.title, outcome_checks.discrimination(part.test.model))
        yield _check("Calibration", part.title, outcome_checks.calibration(part.test.model))
    if applicants := part.applicants:
        shifts = part.decided.shifts if part.decided else ()
        yield _check("Stability", part.title, applicant_checks.stability(applicants, shifts))
        if part.test and part.test.model.details is None:
            older: Finding = "untested", "The release that made this validation did not test it."
            yield _check("Data quality", part.title, [older])
            yield _check("Fair lending", part.title, [older])
        else:
            yield _check("Data quality", part.title, applicant_checks.quality(applicants))
            yield _check("Fair lending", part.title, applicant_checks.fair_lending(part))
    if part.test:
        yield _check(
            "Challenger", part.title, outcome_checks.challengers(pack.challengers_of(part))
        )


def _check(topic: Topic, part: str | None, findings: Iterable[Finding]) -> Check:
    found = list(findings)
    status = max((status for status, _ in found), key=_ORDER.index)
    return Check(topic=topic, part=part, status=status, finding=" ".join(s for _, s in found))
