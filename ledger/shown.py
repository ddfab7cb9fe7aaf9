"""How a field of a request is shown to the person who enters it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Shown:
    """Goes in a field's `Annotated`, and is optional. The field's docstring is its help."""

    label: str | None = None
    """In a form. By default, the field's name in words."""
    form: str | None = None
    """What to enter, such as COLUMN or YYYY-MM-DD."""
    option: str | None = None
    """Its name on the command line, where that is not the field's own."""
    choices: tuple[str, ...] = ()
    """The words for each of its values in a form, in their order."""
    in_file: bool = False
    """The list is long, so the command line takes a file with one item on each line."""
