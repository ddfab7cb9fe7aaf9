"""Reading a model file of any format, from someone who is not trusted."""

from scoretrail.ledger.errors import BadInput, TooLarge
from scoretrail.ledger.formats.legacy import model_files
from scoretrail.ledger.formats.model_file import ModelSpec


def read_model(data: bytes) -> ModelSpec:
    """Raises BadInput. The caller checks the file's hash against the chain first."""
    read = model_files.read if data.startswith(model_files.SIGNATURE) else ModelSpec.read
    try:
        return read(data)
    except TooLarge:
        raise
    except model_files.FAULTS as error:
        raise BadInput(f"This is not a model file that can be opened. {str(error)[:400]}") from None
