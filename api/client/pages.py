"""Reports that display in a notebook."""

import os
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import ClassVar

import pandas as pd

from scoretrail.api.client.frames import table_of
from scoretrail.ledger.errors import NotFound
from scoretrail.ledger.files import replacing, require_replaceable
from scoretrail.ledger.tapes.headers import suggestion
from scoretrail.pipeline.exploration.figures import DataProfile
from scoretrail.pipeline.services.alternatives.figures import Alternatives
from scoretrail.pipeline.services.monitoring.figures import Monitoring
from scoretrail.pipeline.services.roll_rates.figures import RollRates
from scoretrail.pipeline.services.validation import page as validation_page
from scoretrail.pipeline.services.validation.pack_figures import Pack


@dataclass(frozen=True)
class Page:
    """A report, which a notebook displays. Its text is in `html`."""

    html: str = field(repr=False)
    _command: ClassVar[str] = "report"
    """The one that writes the same kind of page."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it as an HTML file."""
        require_replaceable(Path(path), self._command)
        with replacing(Path(path).resolve()) as file:
            file.write(self.html.encode())

    def _repr_html_(self) -> str:
        """In a frame, so that the page's styles and the notebook's do not mix."""
        style = "width:100%;height:720px;border:0;background:#fff"
        return (
            f'<iframe sandbox title="Report" style="{style}" srcdoc="{escape(self.html)}"></iframe>'
        )


@dataclass(frozen=True)
class Profile(Page):
    """A data profile. Its numbers are in `figures`."""

    figures: DataProfile = field(repr=False)
    _command: ClassVar[str] = "profile"

    def columns(self) -> pd.DataFrame:
        """A row for each column, by information value."""
        return table_of(self.figures.columns).drop(columns=["bins", "periods"]).set_index("name")

    def bins(self, column: str) -> pd.DataFrame:
        """One column's bins, each with its bad rate and weight of evidence."""
        known = {each.name: each for each in self.figures.columns}
        if column not in known:
            raise NotFound(f"There is no column {column!r}. {suggestion(column, list(known))}")
        return table_of(known[column].bins)

    def correlations(self) -> pd.DataFrame:
        """The pairs of columns that are most alike."""
        return table_of(self.figures.correlations)


@dataclass(frozen=True)
class MonitoringReport(Page):
    """A policy's decisions, by segment. Its numbers are in `figures`."""

    figures: Monitoring = field(repr=False)
    _command: ClassVar[str] = "monitor"


class ValidationPack(Pack):
    """A validation's numbers, with its `conclusion`. A notebook displays it as its page."""

    @property
    def html(self) -> str:
        """The page's text."""
        return validation_page.render(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the pack as an HTML file."""
        _PackPage(self.html).save(path)

    def _repr_html_(self) -> str:
        return _PackPage(self.html)._repr_html_()


class _PackPage(Page):
    _command = "validate"


@dataclass(frozen=True)
class AlternativesReport(Page):
    """A search for a less discriminatory model. Its numbers are in `figures`."""

    figures: Alternatives = field(repr=False)
    _command: ClassVar[str] = "alternatives"

    def table(self) -> pd.DataFrame:
        """A row for each alternative. Row 0 has the model's own settings."""
        shown = {"exclude", "auc", "ratio", "ratio_low", "ratio_high", "bad_rate", "settings"}
        found = self.figures.alternatives
        return pd.DataFrame({"changes": a.title} | a.model_dump(include=shown) for a in found)


@dataclass(frozen=True)
class RollRateReport(Page):
    """Roll rates and vintage curves. Their numbers are in `figures`."""

    figures: RollRates = field(repr=False)
    _command: ClassVar[str] = "roll-rates"

    def matrix(self) -> pd.DataFrame:
        """For each band, the share of its loans that were in each band at the next report."""
        shares = [roll.shares for roll in self.figures.rolls]
        return pd.DataFrame(shares, [r.band for r in self.figures.rolls], self.figures.destinations)

    def reach(self) -> pd.DataFrame:
        """For each band, the loans that ever got there, and the shares that cured or got worse."""
        return table_of(self.figures.reach)

    def windows(self) -> pd.DataFrame:
        """For each window, what training takes and the share of defaults that it catches."""
        return table_of(self.figures.windows)

    def vintages(self) -> pd.DataFrame:
        """A column for each vintage, with its bad rate by months on the book."""
        return pd.DataFrame({v.label: dict(enumerate(v.curve, 1)) for v in self.figures.vintages})
