"""Erasures of format 1, which left only a UID by which to know a loan that has no key."""

from collections.abc import Iterator, Mapping

from scoretrail.ledger.formats.schema import Schema


def contents_while_open(
    schema: Schema, first_schema: Schema, values: Mapping[str, str]
) -> Iterator[dict[str, str]]:
    """What this loan's record may have held before its outcome came. Each gives a UID to try."""
    target, settled = schema.name("target") or "", schema.names("target", "after-outcome")
    for dropped in ((target,), settled):
        names = [name for name in first_schema.names() if name in values and name not in dropped]
        kept = {name: values[name] for name in names}
        yield kept
        yield from (kept | {target: label} for label in schema.pending)
