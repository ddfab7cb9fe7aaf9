"""A whole policy, as a validator reads it before signing and afterwards."""

from collections.abc import Collection, Iterable, Sequence
from textwrap import indent

from scoretrail.api.cli.output import Output, short
from scoretrail.ledger.decisions.drafts import Draft, Input, free_inputs
from scoretrail.ledger.decisions.notices import describe_notice, example_of
from scoretrail.ledger.decisions.policy_files import given_by
from scoretrail.ledger.formats import moments
from scoretrail.ledger.formats.notices.told import Source
from scoretrail.ledger.formats.policies import Policy, Segment
from scoretrail.ledger.formats.policy_terms import (
    CONFIRMED,
    IF_BLANK,
    IF_RETIRED,
    conditions,
    limits_of,
    listed,
    offer_terms,
    scoring_of,
)

_EMPTY = {"offers": "{}", "counter_offer": '"none"', "notice": '"none"'}


def show_inputs(output: Output, inputs: Sequence[Input]) -> None:
    rows = [
        (
            each.column,
            each.kind,
            each.direction,
            ", ".join(f"{code:.15g}" for code in each.codes),
            "; ".join(each.facts),
        )
        for each in inputs
    ]
    output.table(["Input", "Read as", "Risk", "Codes", "Facts"], rows)
    if caution := free_inputs(inputs):
        output.say(caution)
    output.say()


def show_draft(output: Output, draft: Draft, policy: Policy) -> None:
    """All that is about to be signed, apart from the main model's inputs."""
    expires = moments.spelled(draft.statement.expiry)
    output.facts({**scoring_of(policy), "Expires": expires, **_alike(policy)})
    output.say()
    _show_typical(output, policy, policy, policy.wording)
    show_parts(output, policy, draft=draft)
    if draft.kept:
        drops = (f"{part} = {_EMPTY.get(part, '[]')}" for part in draft.kept)
        output.say(
            f"Kept from the policy that was last in service: {', '.join(draft.kept)}. To drop "
            f"a part, write its line at the top of the --policy file: {'; '.join(drops)}\n",
            "bold",
        )
    show_changes(output, "Beside the policy that was last in service:", draft.changes)


def show_changes(output: Output, heading: str, changes: Sequence[str]) -> None:
    if changes:
        output.say(heading, "bold")
        output.say("".join(f"  {each}\n" for each in changes))


def _alike(part: Policy | Segment) -> dict[str, object]:
    return {"One reason for": "; ".join(map(listed, part.alike))}


def _show_typical(
    output: Output, policy: Policy, part: Policy | Segment, also: Iterable[str] = ()
) -> None:
    spelled = {None: "(blank)", "": "(a rare value)"}
    profiles = {"Typical applicant": part.profile}
    if part.top_profile:
        profiles["With the highest limit"] = part.top_profile
    typical = [{n: spelled.get(v, v) for n, v in each.items()} for each in profiles.values()]
    rows = [
        (name, *(each.get(name) for each in typical), policy.reason_text(name))
        for name in dict.fromkeys((*part.profile, *also))
    ]
    output.table(["Input", *profiles, "Reason"], rows)
    unworded = [name for name in part.profile if name not in policy.wording]
    if policy.notice and unworded:
        output.say(
            f"With no wording, letters give these by their names: {listed(unworded)}.", "bold"
        )
    output.say()


def show_parts(
    output: Output, policy: Policy, retired: Collection[str] = (), draft: Draft | None = None
) -> None:
    """Whatever is more than a cut-off. With the draft, also the other models' inputs."""
    for place, rule in enumerate(policy.rules, 1):
        output.say(f"Rule {place}: {rule.name}", "bold")
        output.facts(
            {
                "  When": conditions(rule.when),
                "  Decision": rule.decision,
                "  Reason": rule.reason,
                "  If blank": IF_BLANK[rule.if_blank],
                "  Protected": CONFIRMED if rule.confirm_protected else None,
            }
        )
    if policy.rules:
        output.say("The first rule that holds decides, whatever the PD.\n")
    for place, segment in enumerate(policy.segments, 1):
        id = segment.model_id
        output.say(f"Segment {place}: {segment.name}", "bold")
        output.facts(
            {
                "  When": conditions(segment.when),
                "  Model": _model(id, retired) if id else "the main one",
                **{f"  {name}": said for name, said in limits_of(segment).items()},
                "  If retired": id and IF_RETIRED[segment.if_retired],
                "  Protected": CONFIRMED if segment.confirm_protected else None,
                **{f"  {name}": said for name, said in _alike(segment).items() if draft},
            }
        )
        if draft:
            output.say()
            if id:
                show_inputs(output, draft.other_inputs.get(id, ()))
            _show_typical(output, policy, segment)
    if policy.segments:
        output.say("The first segment that holds applies. Everybody else gets the main model.\n")
    for id in policy.shadow:
        output.say(f"Shadow model: {_model(id, retired)}", "bold")
        output.say("It is scored and recorded, and never decides.\n")
        if draft:
            show_inputs(output, draft.other_inputs.get(id, ()))
    _show_offers(output, policy)
    _show_notice(output, policy, is_whole=draft is not None)


def _show_notice(output: Output, policy: Policy, *, is_whole: bool) -> None:
    output.say(f"Notice: {describe_notice(policy)}")
    if notice := policy.notice:
        sources = {"the applicant": Source(kind="applicant"), "the lender": Source(kind="lender")}
        sources |= {b.name: Source(kind="bureau", name=b.name) for b in notice.template.bureaus}
        facts = {f"  From {name}": listed(given_by(notice, own)) for name, own in sources.items()}
        facts |= {f"  Score of {each.bureau}": listed(each.columns) for each in notice.scores}
        facts["  Units"] = "; ".join(f"{name} as {unit}" for name, unit in notice.units.items())
        output.facts(facts)
        if is_whole and example_of(notice.template) is None:
            for name, text in notice.template.texts.items():
                output.say(f"\n  The text {name}:\n{indent(text, '  | ', lambda _: True)}")
    output.say()


def _model(id: str, retired: Collection[str]) -> str:
    return f"{short(id)} (retired)" if id in retired else id


def _show_offers(output: Output, policy: Policy) -> None:
    scale = policy.master_scale
    starts = zip(scale.names, (0.0, *scale.edges), strict=True)
    offers = [(name, start, policy.offers[name]) for name, start in starts if name in policy.offers]
    if offers:
        rows = [(name, f"{start:g}", offer.limit, offer.rate) for name, start, offer in offers]
        output.table(["Grade", "From a PD of", "Limit", "Rate"], rows)
        output.say()
    if facts := offer_terms(policy):
        output.facts(facts)
        output.say()
