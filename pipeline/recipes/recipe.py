"""What a recipe is. Recipes reach the learners only through the workbench, and import none."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from scoretrail.pipeline.settings import Effort


@dataclass(frozen=True)
class Recipe:
    summary: str
    design: Callable[[Any], Any]
    settings: dict[str, object]
    budgets: dict[Effort, dict[str, object]]
