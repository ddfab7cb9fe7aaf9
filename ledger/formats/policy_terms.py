"""A policy's terms in words, for whoever signs it or files it."""

from collections.abc import Iterable, Iterator, Sequence

from scoretrail.ledger.formats.criteria import Criterion
from scoretrail.ledger.formats.policies import Policy, Segment

IF_BLANK = {"refer": "refer, unless declined anyway", "decline": "decline", "pass": "pass"}
IF_RETIRED = {
    "refer": "its applicants are referred",
    "next": "its applicants go to the next segment that they match, or to the main model",
}
CONFIRMED = "it is confirmed that this may use a protected column"


def terms_of(policy: Policy) -> list[tuple[str, str]]:
    """All that decides an outcome or an offer, as pairs of a heading and its words."""
    terms = [*scoring_of(policy).items(), *_parts_of(policy), *offer_terms(policy).items()]
    return [(name, str(said)) for name, said in terms if said]


def _parts_of(policy: Policy) -> Iterator[tuple[str, object]]:
    for place, rule in enumerate(policy.rules, 1):
        said = [
            f"{rule.decision} when {conditions(rule.when)}",
            f'reason: "{rule.reason}"',
            f"if blank: {IF_BLANK[rule.if_blank]}",
        ]
        if rule.confirm_protected:
            said.append(CONFIRMED)
        yield f"Rule {place}: {rule.name}", "; ".join(said)
    for place, segment in enumerate(policy.segments, 1):
        id = segment.model_id
        said = [f"when {conditions(segment.when)}", f"model {id[:12]}" if id else "the main model"]
        said += [f"{name.lower()} {words}" for name, words in limits_of(segment).items() if words]
        if id:
            said.append(f"if it is retired, {IF_RETIRED[segment.if_retired]}")
        if segment.confirm_protected:
            said.append(CONFIRMED)
        yield f"Segment {place}: {segment.name}", "; ".join(said)
    for grade in policy.master_scale.names:
        if offer := policy.offers.get(grade):
            yield f"Offer for {grade}", ", ".join(f"{n} {value}" for n, value in offer if value)
    if policy.notice:
        yield "Notice", f"by the template {policy.notice.template.id[:12]}"


def listed(names: Iterable[str]) -> str:
    """A name that holds a separator is quoted, so that it reads as one."""
    return ", ".join(f'"{name}"' if {",", ";"} & {*name} else name for name in names)


def scoring_of(policy: Policy) -> dict[str, object]:
    grades = sorted(policy.grades.items(), key=lambda each: each[1])
    return {
        **limits_of(policy),
        "Scale": f"{policy.points} points at odds of {policy.odds}, {policy.doubling} to double",
        "Grades": ", ".join(f"{listed([name])} from {pd}" for name, pd in grades),
        "Despite": ", ".join(policy.despite),
    }


def limits_of(part: Policy | Segment) -> dict[str, object]:
    return {
        "Declines": f"from a PD of {part.cutoff}",
        "Refers": part.refer_from and f"from a PD of {part.refer_from}",
        "Also refers": "; ".join(
            f"unless {' or '.join(each.spelled())}" for each in part.population
        ),
    }


def offer_terms(policy: Policy) -> dict[str, object]:
    """What holds for the offers of all grades."""
    grid, facts = policy.counter_offer, dict[str, object]()
    if any(offer.limit for offer in policy.offers.values()):
        bound = f"{policy.requested}: a request above its grade's limit is declined"
        facts["Limits bound"] = bound if policy.requested else "no column: they are only offered"
    if grades := policy.grades_without_offer:
        facts["No offer for"] = f"{listed(grades)}: referred, although the cut-off approves them"
    if grid and grid.values:
        facts["Counter-offer"] = f"{grid.column}, one of {', '.join(f'{v:f}' for v in grid.values)}"
    elif grid:
        facts["Counter-offer"] = (
            f"{grid.column}, from {grid.minimum:f} to {grid.maximum:f} in steps of {grid.step:f}"
        )
    return facts


def conditions(criteria: Sequence[Criterion]) -> str:
    """Values of one column with = are alternatives. All else must hold together."""
    said = []
    for each in criteria:
        texts = zip(each.spelled(), each.values, strict=True)
        own = [_condition(each, text, value) for text, value in texts]
        if each.operator != "=" or len(own) == 1:
            said += own
        else:
            said.append(" or ".join(own) if len(criteria) == 1 else f"({' or '.join(own)})")
    return " and ".join(said)


def _condition(criterion: Criterion, spelled: str, value: str) -> str:
    subject, operator = criterion.subject, criterion.operator
    if not value:
        return f"{subject} is {'' if operator == '=' else 'not '}blank"
    # A value with spaces could itself hold an "and" or an "or".
    said = f'"{value}"' if " " in value else spelled.removeprefix(subject + operator)
    return f"{subject} {operator} {said}"
