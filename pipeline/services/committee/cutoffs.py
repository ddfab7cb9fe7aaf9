"""What round cut-offs would have done to a model's test rows."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal

import numpy as np
from scipy.special import expit, logit

from scoretrail.ledger.decisions.reviews import approval_state
from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.evidence import verified_provenance
from scoretrail.ledger.formats.scale import Scale
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.home import Home
from scoretrail.ledger.tapes.headers import suggestion
from scoretrail.pipeline.core.arrays import Floats
from scoretrail.pipeline.core.statistics import among, mean
from scoretrail.pipeline.evaluation.fairness import MIN_SHOWN, ratio_cautions, ratios_at
from scoretrail.pipeline.evaluation.figures import ApprovalRatios
from scoretrail.pipeline.recalibration import Correction
from scoretrail.pipeline.services.committee.calibration import correction_of
from scoretrail.pipeline.services.committee.figures import CutoffRequest, CutoffRow, CutoffTable
from scoretrail.pipeline.services.committee.money import Book
from scoretrail.pipeline.services.loans.held_out import ModelTest
from scoretrail.pipeline.services.loans.withholding import disclosable

_THOUSANDTHS = (1, 2, 3, 5, 10, 15, 20, 25, *range(30, 100, 10), *range(100, 200, 20))
ROUND = [Decimal(n) / 1000 for n in (*_THOUSANDTHS, *range(200, 500, 50), *range(500, 1001, 100))]
_AGREED = "The test's defaults agree with these PDs."
_CORRECTED = (
    "The test's defaults differ from these PDs by more than chance, so the expected loss and "
    "profit use PDs that are corrected to them."
)
_STATED = (
    "The PDs follow a stated long-run rate, so the choice rests on that and not on the test "
    "rows' losses."
)


def cutoffs(home: Home, typed: str, request: CutoffRequest = CutoffRequest()) -> CutoffTable:
    provenance = verified_provenance(home, typed)
    if request.exposure is not None:
        _require_amounts(provenance.schema, request.exposure)
    with home.database.reading() as db:
        state = approval_state(db)
    live = state.live.get(provenance.snapshot.portfolio_id)
    scale = live.manifest.policy.scale if live and live.manifest.policy else Scale()
    approval = state.standing.get(provenance.model.id)
    signed = approval.manifest.policy.cutoff if approval and approval.manifest.policy else None
    test = disclosable(ModelTest.of(home, provenance))
    rows, book, basis = test.rows, None, _STATED
    wanted: Sequence[Decimal] = [signed, *ROUND] if signed else ROUND
    counted, about = np.ones(len(rows.bad), bool), dict[str, object]()
    if request.exposure is not None and request.lgd and request.margin:
        amounts = test.column(request.exposure).to_numpy(float)
        codes = [float(code) for code in provenance.schema.column(request.exposure).special]
        known = np.isfinite(amounts) & (amounts >= 0) & ~np.isin(amounts, codes)
        counted = known & (amounts > 0)
        fewest = np.bincount(rows.bad[counted], minlength=2).min()
        # Erased rows may have been of either outcome, and the check of the PDs still counts them.
        if fewest + test.erased + test.withheld < MIN_SHOWN:
            raise BadInput(
                f"A profit needs {MIN_SHOWN} defaults and {MIN_SHOWN} good loans with a positive "
                f"{request.exposure!r} among the test rows, and one outcome has only {fewest}."
            )
        exposures = np.where(known, amounts, 0) * (1 if rows.weights is None else rows.weights)
        correction, made = None, test.evaluation.recalibration
        if not (made and made.rate):
            correction = correction_of(test.evaluation.calibration)
            basis = _CORRECTED if correction else _AGREED
        lgd, margin = float(request.lgd), float(request.margin)
        pds = correction.pds(rows.pds) if correction else rows.pds
        book, break_even = Book(rows.bad, pds, exposures, lgd, margin), margin / (margin + lgd)
        wanted = _with_break_even(wanted, break_even, correction, signed)
        about = {
            "without_exposure": int((~known).sum()),
            "break_even": break_even,
            "recalibrated": correction is not None,
        }
    if not (limits := _spaced(wanted, rows.pds[counted])):
        raise BadInput(f"Fewer than {MIN_SHOWN} of the model's test rows are left to count.")
    approvals, best = [rows.pds < float(limit) for limit in limits], None
    if book:
        best = book.best(approvals)
        chosen = None if best is None else limits[best]
        about |= {"best": chosen, "finding": _finding(chosen, break_even, basis)}
    protected = rows.protected
    ratios = ratios_at([float(limit) for limit in limits], protected, rows.pds, rows.weights)
    if signed:
        [at_policy] = ratios_at([float(signed)], protected, rows.pds, rows.weights)
        about |= {"policy_cutoff": signed, "fairness": _fairness(signed, at_policy)}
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
                approval_rate=mean(approved, rows.weights),
                bad_rate=mean(rows.bad[approved], among(rows.weights, approved)),
                money=book and book.money(approved, None if best is None else approvals[best]),
                best=place == best,
                approval_ratios=ratios[place].groups,
            )
            for place, (limit, approved) in enumerate(zip(limits, approvals, strict=True))
        ],
        **about,
    )


def _require_amounts(schema: Schema, name: str) -> None:
    if name not in schema.names():
        hint = suggestion(name, schema.names())
        raise BadInput(f"The model's records have no column {name!r}. {hint}".strip())
    if (column := schema.column(name)).type != "number" or column.role in (
        "key",
        "borrower",
        "protected",
    ):
        raise BadInput(f"The exposure must be a column of amounts, and {name!r} is not one.")
    if column.role in ("after-outcome", "target"):
        raise BadInput(
            f"{name!r} is written after the decision, so it depends on the outcome. As the "
            "exposure, give the amount that was lent."
        )


def _with_break_even(
    wanted: Sequence[Decimal],
    break_even: float,
    correction: Correction | None,
    signed: Decimal | None,
) -> Sequence[Decimal]:
    """First the cut-off at which a loan breaks even, to two digits, and then the others.

    Rounding it the other way would earn so nearly the same that a few loans could decide between
    the two, so that one is left out unless a policy has it.
    """
    if correction:
        if correction.slope <= 0:
            return wanted
        break_even = float(expit((logit(break_even) - correction.intercept) / correction.slope))
    exact = Decimal(f"{break_even:.9f}")
    around = {Context(2, way).create_decimal(exact) for way in (ROUND_FLOOR, ROUND_CEILING)}
    others = [limit for limit in wanted if limit not in around or limit == signed]
    return [Context(2).normalize(exact), *others]


def _spaced(wanted: Iterable[Decimal], pds: Floats) -> Sequence[Decimal]:
    """Sorted, without any so close to one listed before that it would tell of single loans."""
    kept: dict[Decimal, int] = {}
    for limit in wanted:
        approved = int((pds < float(limit)).sum())
        is_apart = all(abs(approved - other) >= MIN_SHOWN for other in (0, *kept.values()))
        if is_apart and not 0 < len(pds) - approved < MIN_SHOWN:
            kept[limit] = approved
    return sorted(kept)


def _fairness(cutoff: Decimal, ratios: ApprovalRatios) -> list[str]:
    if not ratios.groups:
        return []
    lowest = min(ratios.groups, key=lambda group: group.ratio)
    return [
        f"At the policy's cut-off of {cutoff:%}, the lowest approval ratio of a protected group is "
        f"{lowest.ratio:.2f}, where {lowest.column} is {lowest.value}.",
        *ratio_cautions([ratios]),
    ]


def _finding(best: Decimal | None, break_even: float, basis: str) -> str:
    return " ".join(
        [
            f"A loan breaks even at a PD of {break_even:.1%}.",
            basis,
            "No cut-off is expected to earn a profit."
            if best is None
            else f"The cut-off {best}, or {best:%}, is expected to earn the most.",
        ]
    )
