"""The forms that bring a tape."""

from fastapi import UploadFile
from pydantic import Field

from scoretrail.api.fields import fields_of
from scoretrail.ledger.formats.schema import Schema
from scoretrail.ledger.records.imports import (
    ImportFlags,
    ImportOptions,
)
from scoretrail.ledger.tapes.opening import open_tape
from scoretrail.ledger.tapes.options import Expected, Reading, Roles
from scoretrail.ledger.tapes.tape import Tape


class Upload(Reading):
    """A tape, and the answers to what it may leave open."""

    file: UploadFile
    rename: list[str] = Field(default_factory=list, description="HEADER=COLUMN pairs.")  # type: ignore[assignment]

    def tape(self, expected: Expected) -> Tape:
        given = self.model_dump(include=set(Reading.model_fields))
        for field in fields_of(Reading):
            if field.takes_several:
                given[field.name] = field.read(given[field.name])
        return open_tape(
            self.file.file, self.file.filename or "The upload", Reading(**given), expected
        )


class ImportForm(Upload, ImportFlags, Roles):
    definition: str | None = Field(None, description="A schema, as JSON.")

    def options(self) -> ImportOptions:
        return ImportOptions(
            roles=Roles(**self.model_dump(include=set(Roles.model_fields))),
            definition=Schema.parse(self.definition) if self.definition else None,
            **self.model_dump(include=set(ImportFlags.model_fields)),
        )
