"""Logs on standard error, one line an event, each with the ids of what it belongs to."""

import json
import logging
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from types import MappingProxyType

_bound: ContextVar[Mapping[str, object]] = ContextVar("log_fields", default=MappingProxyType({}))
_STANDARD = {*vars(logging.makeLogRecord({})), "message", "color_message"}


@contextmanager
def bound(**fields: object) -> Iterator[None]:
    """Add fields to every event logged inside the block."""
    token = _bound.set({**_bound.get(), **fields})
    try:
        yield
    finally:
        _bound.reset(token)


def _fields(record: logging.LogRecord) -> dict[str, object]:
    extra = {name: value for name, value in vars(record).items() if name not in _STANDARD}
    return {**_bound.get(), **extra}


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        event = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            "pid": record.process,
            **_fields(record),
        }
        if record.exc_info:
            event["traceback"] = self.formatException(record.exc_info)
        return json.dumps(event, default=str)


class _TextLines(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        # Values are quoted as JSON, so that a caller's text cannot start a line of its own.
        fields = (f"{name}={json.dumps(v, default=str)}" for name, v in _fields(record).items())
        return " ".join([self.formatTime(record, "%H:%M:%S"), record.message, *fields])


def configure(level: str, style: str) -> None:
    as_text = style == "text" or (style == "auto" and sys.stderr.isatty())
    handler = logging.StreamHandler()
    handler.setFormatter(_TextLines() if as_text else _JsonLines())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("breakdown").setLevel(level.upper())
