"""A trained model, as the Python client hands it over."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pandas as pd

from scoretrail.api.client.connections import Connection, checked
from scoretrail.api.client.frames import Loans, aligned, read_csv, table_of, upload
from scoretrail.api.client.pages import Page
from scoretrail.api.wordings import PYTHON, errors_in
from scoretrail.ledger.decisions.live_models import ReviewView
from scoretrail.ledger.decisions.proposal import Proposal
from scoretrail.ledger.decisions.validators import checked_address
from scoretrail.ledger.errors import BadInput
from scoretrail.ledger.files import replacing, require_replaceable
from scoretrail.ledger.formats import ids
from scoretrail.ledger.formats.model_exports import ExportFormat
from scoretrail.ledger.formats.signatures import private_key_in
from scoretrail.pipeline.evaluation.figures import Evaluation
from scoretrail.pipeline.services.catalogue import ModelDetail
from scoretrail.pipeline.services.committee.figures import Comparison, CutoffTable
from scoretrail.pipeline.services.training.job import TrainingRequest
from scoretrail.pipeline.services.training.recalibrating import RecalibrationRequest
from scoretrail.pipeline.services.training.requests import chosen_settings

Share = float | str
"""As 0.04 or as "4%"."""
_TABLES = (
    "leaderboard",
    "importance",
    "information",
    "grades",
    "calibration",
    "vintages",
    "segments",
    "groups",
    "members",
)


class Model:
    def __init__(self, connection: Connection, typed: str) -> None:
        self._connection = connection
        self.details = ModelDetail.model_validate_json(
            connection.call(f"/models/{ids.prefix(typed)}")
        )
        self.id, self.metrics = self.details.model_id, self.details.metrics
        self._path = f"/models/{self.id}"

    def __repr__(self) -> str:
        about = self.details
        cautions = "".join(f"\nCaution: {caution}" for caution in about.cautions)
        return (
            f"Model {self.id[:12]} of {about.portfolio}: {about.recipe}, "
            f"AUC {self.metrics['auc']:.4f}, {len(about.features)} columns{cautions}"
        )

    def report(self) -> Page:
        """The page whose hash is on chain."""
        return Page(self._connection.call(f"{self._path}/report").decode())

    @cached_property
    def evaluation(self) -> Evaluation:
        """Every number of the report."""
        return Evaluation.model_validate_json(self._connection.call(f"{self._path}/evaluation"))

    def table(self, name: str) -> pd.DataFrame:
        """One of the report's tables, such as importance, information, grades or segments."""
        if name not in _TABLES:
            raise BadInput(f"There is no table {name!r}. There are: {', '.join(_TABLES)}.")
        return table_of(getattr(self.evaluation, name))

    def leaderboard(self) -> pd.DataFrame:
        return self.table("leaderboard")

    def points(self) -> pd.DataFrame:
        """A scorecard's bins. The first row has the points that every applicant starts with."""
        card = self.evaluation.scorecard
        if not card.shipped:
            raise BadInput(
                f"This model is no scorecard but {self.details.recipe}, so it has no points. "
                "Train one with recipe='scorecard'."
            )
        bins = [
            {"characteristic": name, **row.model_dump()}
            for name, rows in card.characteristics.items()
            for row in rows
        ]
        base = dict.fromkeys(bins[0]) | {"label": "Base points", "points": card.base_points}
        return table_of([base, *bins])

    def cutoffs(
        self, exposure: str | None = None, lgd: Share | None = None, margin: Share | None = None
    ) -> pd.DataFrame:
        """What each cut-off would have done. With money, `best` marks the one to choose."""
        answer = self._get("cutoffs", exposure=exposure, lgd=lgd, margin=margin)
        found = CutoffTable.model_validate_json(answer)
        table = table_of(
            row.model_dump(exclude={"money"}) | dict(row.money or {}) for row in found.cutoffs
        ).astype({"cutoff": float})
        table.attrs = found.model_dump(mode="json", exclude={"cutoffs"})
        return table

    def test_rows(self) -> pd.DataFrame:
        """Each test row's outcome and PD. The chain notes who took them."""
        answer = self._connection.send("POST", f"{self._path}/test-rows")
        table = read_csv(answer, ("bad", "pd", "weight", "fold", "threshold"))
        return table.astype({"bad": int, "fold": int})

    def compare(self, other: "Model | str", approval_rate: Share | None = None) -> Comparison:
        """Paired tests and the swap set, on rows that neither trained on."""
        id = other.id if isinstance(other, Model) else ids.prefix(other)
        answer = self._get(f"comparison/{id}", approval_rate=approval_rate)
        return Comparison.model_validate_json(answer)

    def predict(self, applicants: Loans, **reading: Any) -> pd.Series:
        """What-if PDs. Nothing is recorded."""
        with upload(applicants, reading) as request:
            answer = self._connection.send("POST", f"{self._path}/predictions/file", **request)
        table = read_csv(answer)  # A key column may have either of these names too.
        table = table.iloc[:, [0, -1]].set_axis(["row", "pd"], axis="columns")
        return aligned(table, applicants)["pd"].astype(object).map(float).astype(float)

    def settings(self, *, bins: bool = False) -> dict[str, Any]:
        """What `Client.train` takes to train it again. With `bins`, those are set by hand."""
        request = TrainingRequest.model_validate_json(self._get("settings", bins=bins))
        return request.model_dump(
            mode="json", exclude={"settings"}, exclude_defaults=True
        ) | chosen_settings(request)

    def recalibrate(self, rate: Share | None = None, **period: Any) -> Self:
        """A new model with the same ranking, whose PDs fit later outcomes or a stated rate."""
        request = checked(RecalibrationRequest, {"rate": rate, **period})
        answer = self._connection.call(f"{self._path}/recalibrations", request)
        return type(self)(self._connection, ModelDetail.model_validate_json(answer).model_id)

    def export(self, format: ExportFormat, path: str | os.PathLike[str]) -> None:
        """As "pmml", "python" or, for a scorecard, "sql". The chain notes who took it."""
        require_replaceable(Path(path), "models export")
        with replacing(Path(path).resolve()) as file:
            file.write(
                self._connection.send("POST", f"{self._path}/exports", json={"format": format})
            )

    @errors_in(PYTHON)
    def approve(
        self,
        key_file: str | os.PathLike[str],
        *,
        expires: str | None = None,
        note: str = "",
        keep_from: str | None = None,
        despite_failures: bool = False,
        **policy: Any,
    ) -> ReviewView:
        """Sign it with a validator's key, and make it live. `policy` needs a first `cutoff`."""
        with Path(key_file).open("rb") as file:
            key = private_key_in(file.read(200), str(key_file))
        proposal = checked(
            Proposal,
            {
                "rules": policy,
                "expires": expires,
                "note": note,
                "despite_failures": despite_failures,
            },
        )
        draft = self._connection.draft(self.id, proposal)
        trusted = checked_address(keep_from) if keep_from else self._connection.colleague(draft)
        return self._connection.sign(self.id, proposal, draft, key, trusted=trusted)

    def _get(self, path: str, **query: object) -> bytes:
        given = {name: value for name, value in query.items() if value is not None}
        return self._connection.send("GET", f"{self._path}/{path}", params=given)
