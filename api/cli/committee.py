"""Commands for a credit committee: `cutoffs` and `compare`."""

from collections.abc import Iterator
from typing import Annotated

from scoretrail.api.cli import options as o
from scoretrail.api.cli.commands import command, group
from scoretrail.api.cli.output import Output, short
from scoretrail.api.cli.session import Session
from scoretrail.api.cli.shadows import p_value, show_shadow
from scoretrail.api.operations.committee import compare_models, show_cutoffs
from scoretrail.pipeline.services.committee.figures import (
    Comparison,
    ComparisonRequest,
    CutoffRequest,
    CutoffRow,
    CutoffTable,
)

app = group()
_WEIGHTED = "Rates and sums are weighted, and counts are of rows."


@command(app, "cutoffs", remote=True)
def cutoffs(session: Session, model: o.ModelId, request: CutoffRequest) -> None:
    session.answer(session.run(show_cutoffs, model, request), _show_cutoffs)


@command(app, "compare", remote=True)
def compare(
    session: Session,
    first: o.ModelId,
    second: Annotated[str, o.argument("OTHER", "The model to compare it with.")],
    request: ComparisonRequest,
) -> None:
    session.answer(session.run(compare_models, first, second, request), _show_comparison)


def _percent(share: float | None) -> str:
    return "" if share is None else f"{share:8.1%}"


def _show_cutoffs(output: Output, table: CutoffTable) -> None:
    def cells(row: CutoffRow) -> list[object]:
        score = None if row.score is None else round(row.score)
        shown = [str(row.cutoff), score, _percent(row.approval_rate), _percent(row.bad_rate)]
        if table.never_booked:
            shown.append(_percent(row.unknown_share))
        if has_groups:
            shown.append(f"{row.least_approved.ratio:.2f}" if row.least_approved else "")
        if not (money := row.money):
            return [*shown]
        sums = (money.expected_loss, money.realised_loss, money.expected_profit, money.profit)
        return [
            *shown,
            *map(round, sums),
            "best" if row.best else "near" if money.near_best else "",
        ]

    has_groups = any(row.approval_ratios for row in table.cutoffs)
    whose = f"{table.rows:,} test rows"
    if table.never_booked:
        whose += f" and {table.never_booked.rows:,} applications that were never booked,"
    output.say(f"Approving the {whose} whose PD is below each cut-off:\n")
    heads = ["Cut-off", "Score", "Approved", "Bad rate"]
    if table.never_booked:
        heads.append("No outcome")
    if has_groups:
        heads.append("Ratio")
    if table.finding:
        heads += ["Expected loss", "Realised loss", "Expected profit", "Profit", ""]
    output.table(heads, map(cells, table.cutoffs))
    output.say()
    for note in _notes_on(table, has_groups):
        output.say(note)


def _notes_on(table: CutoffTable, has_groups: bool) -> Iterator[str]:
    yield table.finding or "To see money, give --exposure COLUMN --lgd 60% --margin 10%."
    yield from table.basis
    if table.never_booked:
        yield '"No outcome" is the share of the approved that was never booked.'
    if table.best:
        yield 'A "near" cut-off is expected to earn at least 90% of the best one\'s profit.'
    if table.without_exposure:
        yield (
            f"The sums leave out {table.without_exposure:,} rows whose {table.request.exposure} is "
            "blank, negative or a code."
        )
    if has_groups:
        yield (
            "The ratio is the lowest of any protected group's approval rate to that of the most "
            "approved group of its column."
        )
    yield from table.fairness
    if table.caution:
        yield table.caution
    if table.erased:
        yield (
            f"{table.erased:,} test rows have been erased, and {table.withheld} more are left out "
            "to hide them. They are in no rate or sum, but the check of the PDs still counts them."
        )
    if table.weighted:
        yield _WEIGHTED


def _show_comparison(output: Output, result: Comparison) -> None:
    first, second = result.first, result.second
    if result.shadow:
        show_shadow(output, result.shadow)
        output.say("On registered loans", "bold")
    if not (first and second and result.auc and result.brier):
        output.say(result.basis)
        return
    output.facts(
        {
            "First": f"{short(first.model_id)} ({first.recipe})",
            "Second": f"{short(second.model_id)} ({second.recipe})",
            "Rows": f"{result.rows:,}, of which {result.bads:,} defaulted",
        }
    )
    basis = f"{result.basis} {_WEIGHTED}" if result.weighted else result.basis
    output.say(f"\n{basis}\n")
    output.table(
        ["Figure", "First", "Second", "Difference", "95% interval", "p"],
        [
            (name, one, other, gap.value, f"{gap.low:+.4f} to {gap.high:+.4f}", p_value(gap.p))
            for name, one, other, gap in (
                ("AUC", first.auc, second.auc, result.auc),
                ("Brier score", first.brier, second.brier, result.brier),
            )
        ],
    )
    output.say(f"\n{result.finding}", "bold")
    output.say(f"\n{result.swap_basis}\n")
    output.table(
        ["Model", "Cut-off", "Approved", "Bad rate"],
        [
            (name, each.cutoff, _percent(each.approval_rate), _percent(each.bad_rate))
            for name, each in (("First", first), ("Second", second))
        ],
    )
    output.say()
    names = {"first": "the first only (swapped out)", "second": "the second only (swapped in)"}
    output.table(
        ["Approved by", "Rows", "Share", "Bad rate", "95% interval"],
        [
            (
                *(names.get(each.approved_by, each.approved_by), each.rows),
                *map(_percent, (each.share, each.bad_rate)),
                "" if each.low is None else f"{each.low:.1%} to {each.high:.1%}",
            )
            for each in result.swap_set
        ],
    )
