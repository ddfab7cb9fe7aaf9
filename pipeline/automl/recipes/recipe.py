"""What a recipe is."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from scoretrail.pipeline.core.settings import Effort

if TYPE_CHECKING:
    from scoretrail.pipeline.automl.configuration import LockedConfiguration
    from scoretrail.pipeline.automl.search_context import SearchContext


@dataclass(frozen=True)
class Recipe:
    summary: str
    design: Callable[[SearchContext], LockedConfiguration]
    """Makes every choice, on the rows that it is given, and locks them."""
    settings: dict[str, object]
    """The recipe's own settings, and the common ones that it changes, at `standard` effort."""
    budgets: dict[Effort, dict[str, object]]
    """What the other efforts change."""
    published: bool = True
    """Whether it follows a paper, and so looks for no special codes or ordered bands."""
    turns: bool = False
    """Whether a column's risk may fall and then rise, or the reverse, where the data shows that."""
