"""Messages for the console. The use cases name the command line's options, and it has fields."""

import re

_OPTION = re.compile(
    r"""(?<!\w)(?:'[^']*'|"[^"]*"|`(?!--[a-z-]+`)[^`]*`)"""
    r"|(?<![\w-])`?--([a-z]+(?:-[a-z]+)*)(?:`| [A-Z=]{4,}\b)?"
)
"""A quoted value or a whole command, which stay as they are, or an option."""
_GIVE = re.compile(r"\b([Gg])ive (--(?:missing|encoding|feature)) ('[^']*'|[^\s,;]+(?<!\.))")
"""An option with the value to give it."""
_FIELD = re.compile(r"(^|; )(?:rules\.)?([a-z_]+): (?=Input|String|Decimal|Field)")
"""What comes before a fault that a request's type found."""
_LABELS = {
    "add-columns": "Add columns that the schema lacks",
    "all-vintages": "Also take young vintages",
    "amend": "Amend records whose content differs",
    "bad": "Bad outcomes",
    "columns": "Column names",
    "cutoff": "Decline from",
    "date": "Origination date",
    "decimal": "Decimal mark",
    "decision": "Decisions",
    "exclude": "Excluded columns",
    "fact": "Facts",
    "feature": "Feature columns",
    "good": "Good outcomes",
    "ignore": "Columns not to store",
    "lgd": "Loss on default",
    "missing": "Words for no value",
    "not-booked": "Labels of applications never booked",
    "open": "Labels of open loans",
    "protected": "Protected columns",
    "rate": "Long-run default rate",
    "reopen": "Reopen loans",
    "cured": "Keep cured loans bad",
    "since": "Originated from",
    "skip-invalid": "Skip invalid rows",
    "uid": "UIDs",
    "until": "Originated until",
    "where": "Conditions",
}
_COMMANDS = {"schema": "`scoretrail portfolios revise --schema FILE`"}


def worded(message: object) -> str:
    def label(found: re.Match[str]) -> str:
        if (name := found[1]) is None:
            return found[0]
        return _COMMANDS.get(name) or f"“{_LABELS.get(name, name.replace('-', ' ').capitalize())}”"

    def entered(found: re.Match[str]) -> str:
        return f"{'E' if found[1] == 'G' else 'e'}nter {found[3]} under {found[2]}"

    text = _FIELD.sub(lambda found: f"{found[1]}--{found[2].replace('_', '-')}: ", str(message))
    text = text.replace("rules: ", "").replace(
        "String should have at least 1 character", "It must not be empty."
    )
    return _OPTION.sub(label, _GIVE.sub(entered, text))
