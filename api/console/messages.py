"""The console's wording of a message: each option goes by the label of its form field."""

from scoretrail.ledger.messages import Location, Option, Wording

_LABELS = {
    "add_columns": "Add columns that the schema lacks",
    "all_vintages": "Also take young vintages",
    "amend": "Amend records whose content differs",
    "bad": "Bad outcomes",
    "columns": "Column names",
    "cured": "Keep cured loans bad",
    "cutoff": "Decline from",
    "date": "Origination date",
    "decimal": "Decimal mark",
    "exclude": "Excluded columns",
    "fact": "Facts",
    "feature": "Feature columns",
    "good": "Good outcomes",
    "ignore": "Columns not to store",
    "lgd": "Loss on default",
    "missing": "Words for no value",
    "not_booked": "Labels of applications never booked",
    "open": "Labels of open loans",
    "protected": "Protected columns",
    "rate": "Long-run default rate",
    "reopen": "Reopen loans",
    "rules": "Policy",
    "since": "Originated from",
    "skip_invalid": "Skip invalid rows",
    "uids": "UIDs",
    "until": "Originated until",
    "where": "Conditions",
}


def label_of(field: str) -> str:
    return _LABELS.get(field, field.replace("_", " ").capitalize())


class _Console(Wording):
    """An operation keeps the command line's wording, as a command that can be copied."""

    def option(self, option: Option) -> str:
        label = f"“{label_of(option.field)}”"
        return f"{option.value} under {label}" if isinstance(option.value, str) else label

    def location(self, location: Location) -> str:
        names = [step for step in location.path if isinstance(step, str)]
        return self.option(Option(names[-1])) if names else super().location(location)


def worded(message: object) -> str:
    return _Console().text(message)
