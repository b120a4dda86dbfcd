"""Logging to standard error: JSON Lines, or plain text on a terminal. Pass structured fields in `extra=`."""

import json
import logging
import sys
from contextvars import ContextVar
from datetime import UTC, datetime

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)

STANDARD_ATTRIBUTES = {*vars(logging.makeLogRecord({})), "message", "color_message"}


class StructuredFormatter(logging.Formatter):
    """Formats a record with its `extra` fields and the current request id."""

    def __init__(self, *, plain_text: bool) -> None:
        super().__init__()
        self._plain_text = plain_text

    def format(self, record: logging.LogRecord) -> str:
        timestamp = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        base_fields = {"time": timestamp, "level": record.levelname.lower(), "message": record.getMessage()}
        extra_fields = {name: value for name, value in vars(record).items() if name not in STANDARD_ATTRIBUTES}
        if current_request_id := request_id.get():
            extra_fields["request_id"] = current_request_id
        if record.exc_info:
            extra_fields["traceback"] = self.formatException(record.exc_info)
        if self._plain_text:
            return " ".join([*base_fields.values(), *(f"{name}={value}" for name, value in extra_fields.items())])
        return json.dumps(base_fields | extra_fields, default=str)


def configure_logging(level: str) -> None:
    """Log eigenvox at `level`, and libraries at WARNING: their lower levels can log addresses and query strings."""
    handler = logging.StreamHandler()
    handler.setFormatter(StructuredFormatter(plain_text=sys.stderr.isatty()))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("eigenvox").setLevel(level.upper())
