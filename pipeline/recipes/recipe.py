"""What a recipe is. Recipes reach the learners through the workbench, and import none."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from scoretrail.pipeline.settings import Effort

if TYPE_CHECKING:
    from scoretrail.pipeline.blueprint import Blueprint
    from scoretrail.pipeline.workbench import Workbench


@dataclass(frozen=True)
class Recipe:
    summary: str
    design: Callable[[Workbench], Blueprint]
    """Makes every choice, on the rows that it is given, and locks them."""
    settings: dict[str, object]
    """The recipe's own settings, and the common ones that it changes, at `standard` effort."""
    budgets: dict[Effort, dict[str, object]]
    """What the other efforts change."""
