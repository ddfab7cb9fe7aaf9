"""Logs as JSON lines on standard error."""

import datetime
import json
import logging
import traceback
from pathlib import Path

from scoretrail.ledger.errors import Unavailable


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.datetime.fromtimestamp(record.created, datetime.UTC).isoformat(),
            "level": record.levelname.lower(),
            "event": record.getMessage().strip(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and (error := record.exc_info[1]):
            # An error's own message may quote a record, so only its type and place are kept.
            line["error"] = str(error) if isinstance(error, Unavailable) else type(error).__name__
            line["codes"] = [finding.code for finding in getattr(error, "findings", ())]
            frames = traceback.extract_tb(error.__traceback__)[-8:]
            line["at"] = [f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames]
        return json.dumps(line)


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("scoretrail").setLevel(logging.INFO)
    logging.getLogger("eth").setLevel(logging.CRITICAL)  # It would print a failed write's data.
