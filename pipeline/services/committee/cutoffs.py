"""What round cut-offs would have done to a model's test rows, and to the others who applied."""

from dataclasses import asdict
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from scoretrail.ledger.decisions.reviews import approval_state
from scoretrail.ledger.decisions.serving import approval_of
from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.evidence import evidence_of, verified_provenance
from scoretrail.ledger.formats.scale import Scale
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.home import Home
from scoretrail.ledger.tapes.headers import suggestion
from scoretrail.ledger.verify.inspection import Inspection
from scoretrail.pipeline.core.statistics import among, mean, rarer_count
from scoretrail.pipeline.evaluation.applicants import Applicants, Tally
from scoretrail.pipeline.evaluation.fairness import MIN_SHOWN, ratio_cautions
from scoretrail.pipeline.recalibration import Correction
from scoretrail.pipeline.services.committee.figures import CutoffRequest, CutoffRow, CutoffTable
from scoretrail.pipeline.services.committee.money import Book, correction_of
from scoretrail.pipeline.services.loans.held_out import ModelTest
from scoretrail.pipeline.services.loans.withholding import WITHHELD, disclosable
from scoretrail.pipeline.services.prediction import everyones_test

_THOUSANDTHS = (1, 2, 3, 5, 10, 15, 20, 25, *range(30, 100, 10), *range(100, 200, 20))
ROUND = [Decimal(n) / 1000 for n in (*_THOUSANDTHS, *range(200, 500, 50), *range(500, 1001, 100))]
_ALL_ROWS = (
    "The table takes all the model's test rows at one cut-off. It applies none of the policy's "
    "rules and segments."
)
_BOOKED_ALONE = (
    "These figures are of booked loans alone. The model's snapshot has no application that was "
    "never booked and that is of its test rows' period and population."
)
_AGREED = "The test's defaults agree with these PDs."
_CORRECTED = (
    "The test's defaults differ from these PDs by more than chance, so the expected loss and "
    "profit use PDs that are corrected to them."
)
_STATED = (
    "The PDs follow a stated long-run rate, so the choice rests on that and not on the test "
    "rows' losses."
)
_INFERRED = (
    "The PDs allow for declined applicants by reject inference, so the choice rests on its "
    "assumption, and the booked loans should lose less than expected."
)


class _Profits(NamedTuple):
    """What a request's exposure, LGD and margin add to the table."""

    book: Book
    correction: Correction | None
    basis: str
    """A sentence on the PDs that the expected sums rest on."""
    without_exposure: int


def cutoffs(home: Home, typed: str, request: CutoffRequest = CutoffRequest()) -> CutoffTable:
    provenance = verified_provenance(home, typed)
    if request.exposure is not None:
        require_amounts(provenance.schema, request.exposure)
    with home.database.reading() as db:
        state = approval_state(db)
    live = state.live.get(provenance.snapshot.portfolio_id)
    scale = live.manifest.policy.scale if live and live.manifest.policy else Scale()
    approval = approval_of(state, provenance.model.id)
    policy = approval.policy_of(provenance.model.id) if approval else None
    signed = policy.cutoff if policy else None
    with evidence_of(home, provenance.model.id) as evidence:
        test = disclosable(everyones_test(Inspection(evidence), provenance))
    rows, profits = test.rows, _profits(test, provenance.schema, request)

    everyone = Applicants.of(rows)
    limits = _limits(everyone, signed, profits)
    approvals = [rows.pds < float(limit) for limit in limits]
    ratios = everyone.ratios_at([float(limit) for limit in limits])
    best = profits.book.best(approvals) if profits else None
    best_limit, by_best = (None, None) if best is None else (limits[best], approvals[best])
    return CutoffTable(
        model_id=provenance.model.id,
        request=request,
        rows=len(rows.bad),
        erased=test.erased,
        withheld=test.withheld,
        weighted=rows.weights is not None,
        scale=asdict(scale),
        cutoffs=[
            CutoffRow(
                cutoff=limit,
                score=scale.score(logit(float(limit))) if limit < 1 else None,
                rows=int(approved.sum()),
                approval_rate=ratio.approval_rate,
                unknown_share=everyone.unknown_share(everyone.pds < float(limit)),
                bad_rate=mean(rows.bad[approved], among(rows.weights, approved)),
                money=profits.book.money(approved, by_best) if profits else None,
                best=limit == best_limit,
                approval_ratios=ratio.groups,
            )
            for limit, approved, ratio in zip(limits, approvals, ratios, strict=True)
        ],
        without_exposure=profits.without_exposure if profits else 0,
        break_even=profits.book.break_even if profits else None,
        best=best_limit,
        recalibrated=bool(profits and profits.correction),
        finding=_finding(best_limit, profits) if profits else None,
        policy_cutoff=signed,
        caution=_ALL_ROWS if policy and (policy.rules or policy.segments) else None,
        fairness=_fairness(signed, everyone) if signed else (),
        never_booked=everyone.never_booked,
        basis=_basis(test, everyone),
    )


def require_amounts(schema: Schema, name: str) -> None:
    if name not in schema.names():
        hint = suggestion(name, schema.names())
        raise BadInput(f"The model's records have no column {name!r}. {hint}".strip())
    column = schema.column(name)
    if column.type != "number" or column.role in ("key", "borrower", "protected"):
        raise BadInput(f"The exposure must be a column of amounts, and {name!r} is not one.")
    if column.role in ("after-outcome", "target"):
        raise BadInput(
            f"{name!r} is written after the decision, so it depends on the outcome. As the "
            "exposure, give the amount that was lent."
        )


def _profits(test: ModelTest, schema: Schema, request: CutoffRequest) -> _Profits | None:
    if request.exposure is None or request.lgd is None or request.margin is None:
        return None
    rows, amounts = test.rows, test.column(request.exposure).to_numpy(float)
    codes = [float(code) for code in schema.column(request.exposure).special]
    known = np.isfinite(amounts) & (amounts >= 0) & ~np.isin(amounts, codes)
    exposures = np.where(known, amounts, 0) * (1 if rows.weights is None else rows.weights)
    fewest = rarer_count(rows.bad[exposures > 0])
    # Erased rows may have been of either outcome, and the check of the PDs still counts them.
    if fewest + test.erased + test.withheld < MIN_SHOWN:
        raise BadInput(
            f"A profit needs {MIN_SHOWN} defaults and {MIN_SHOWN} good loans with a positive "
            f"{request.exposure!r} among the test rows, and one outcome has only {fewest}."
        )
    recalibration = test.evaluation.recalibration
    if recalibration and recalibration.rate:
        correction, basis = None, _STATED
    elif test.evaluation.inference:
        correction, basis = None, _INFERRED
    else:
        correction = correction_of(test.evaluation.calibration)
        basis = _CORRECTED if correction else _AGREED
    pds = correction.pds(rows.pds) if correction else rows.pds
    book = Book(rows.bad, pds, exposures, float(request.lgd), float(request.margin))
    return _Profits(book, correction, basis, without_exposure=int((~known).sum()))


def _limits(
    everyone: Applicants, signed: Decimal | None, profits: _Profits | None
) -> list[Decimal]:
    """The table's cut-offs in order. None is so close to another that it tells of single loans."""
    wanted = [signed, *ROUND] if signed else ROUND
    counted = np.ones(len(everyone.pds), bool)
    if profits:
        wanted = _with_break_even(wanted, signed, profits)
        counted[everyone.is_booked] = profits.book.exposures > 0
    kept, whole = dict[Decimal, Tally](), everyone.tally(counted)
    for limit in wanted:
        tally = everyone.tally(counted & (everyone.pds < float(limit)))
        is_apart = tally.loans >= MIN_SHOWN and all(map(tally.is_apart_from, kept.values()))
        if is_apart and (tally == whole or tally.is_apart_from(whole)):
            kept[limit] = tally
    if not kept:
        raise BadInput(f"Fewer than {MIN_SHOWN} of the model's test rows are left to count.")
    return sorted(kept)


def _with_break_even(
    wanted: list[Decimal], signed: Decimal | None, profits: _Profits
) -> list[Decimal]:
    """First the cut-off at which a loan breaks even, to two digits, and then the others.

    Rounding it the other way would earn so nearly the same that a few loans could decide between
    the two, so that one is left out unless a policy has it.
    """
    break_even = profits.book.break_even
    if correction := profits.correction:
        if correction.slope <= 0:
            return wanted
        break_even = float(expit((logit(break_even) - correction.intercept) / correction.slope))
    exact = Decimal(f"{break_even:.9f}")
    around = {Context(2, way).create_decimal(exact) for way in (ROUND_FLOOR, ROUND_CEILING)}
    others = [limit for limit in wanted if limit not in around or limit == signed]
    return [Context(2).normalize(exact), *others]


def _basis(test: ModelTest, everyone: Applicants) -> list[str]:
    said = []
    if never_booked := everyone.never_booked:
        said += [never_booked.basis, *everyone.cautions()]
    elif test.snapshot.schema.not_booked:
        said.append(_BOOKED_ALONE)
    if erased := test.erased_applications:
        said.append(
            f"{erased:,} applications that were never booked have been erased, and up to "
            f"{WITHHELD} more are left out to hide them."
        )
    return said


def _fairness(cutoff: Decimal, everyone: Applicants) -> list[str]:
    [ratios] = everyone.ratios_at([float(cutoff)])
    if not ratios.groups:
        return []
    lowest = min(ratios.groups, key=lambda group: group.ratio)
    return [
        f"At the policy's cut-off of {cutoff:%}, the lowest approval ratio of a protected group is "
        f"{lowest.ratio:.2f}, where {lowest.column} is {lowest.value}.",
        *ratio_cautions([ratios]),
    ]


def _finding(best: Decimal | None, profits: _Profits) -> str:
    choice = "No cut-off is expected to earn a profit."
    if best is not None:
        choice = f"The cut-off {best}, or {best:%}, is expected to earn the most."
    return f"A loan breaks even at a PD of {profits.book.break_even:.1%}. {profits.basis} {choice}"
