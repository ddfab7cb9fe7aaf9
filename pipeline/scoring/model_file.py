"""The model file: a skops archive of plain data, never a pickle.

Its bytes differ on every save. Hash the file for integrity and the PDs for reproducibility.
The classes below are the format: renaming one, or changing its fields, needs a new version.
"""

import zipfile

import skops.io
from skops.io.exceptions import UntrustedTypesFoundException

from scoretrail.ledger.errors import BadInput
from scoretrail.pipeline.features.column import InputColumn
from scoretrail.pipeline.features.encoding import Encoding
from scoretrail.pipeline.features.feature import Feature
from scoretrail.pipeline.scoring.additive import Additive, Term
from scoretrail.pipeline.scoring.model import Member, ScoringModel
from scoretrail.pipeline.scoring.stack import Stack
from scoretrail.pipeline.scoring.trees import Trees

VERSION = 1
ALLOWED = (Additive, InputColumn, Encoding, Feature, Member, ScoringModel, Stack, Term, Trees)


def dumps(model: ScoringModel) -> bytes:
    content = {"version": VERSION, "model": model}
    return bytes(skops.io.dumps(content, compression=zipfile.ZIP_DEFLATED, compresslevel=3))


def loads(data: bytes) -> ScoringModel:
    """Open a model file. The caller checks its hash against the chain first."""
    try:
        content = skops.io.loads(data, trusted=list(ALLOWED))
        version, model = content["version"], content["model"]
    except UntrustedTypesFoundException as error:
        message = f"The model file has a newer format, or types that are not allowed. {error}"
        raise BadInput(message) from None
    except (zipfile.BadZipFile, LookupError, TypeError, ValueError) as error:
        raise BadInput(f"This is not a model file: {error}") from None
    if version != VERSION:
        raise BadInput(f"The model file has format {version}. Upgrade scoretrail.")
    if not isinstance(model, ScoringModel):
        raise BadInput("This is not a model file: it holds no model.")
    return model
