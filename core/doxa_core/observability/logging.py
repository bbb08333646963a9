"""Log formatters for services: one line per event, tagged with its run and shards."""

import json
import logging
from contextvars import ContextVar
from datetime import UTC, datetime

current_run: ContextVar[str | None] = ContextVar("current_run", default=None)
"""The default for `extra={"run": …}` in every record that the current task logs."""


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": _format_timestamp(record),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **_get_context(record),
        }
        if record.exc_info:
            fields["exception"] = self.formatException(record.exc_info)
        return json.dumps(fields)


class TextFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        pairs = (f"{name}={value}" for name, value in _get_context(record).items())
        return " ".join([_format_timestamp(record), record.levelname, record.message, *pairs])


def _format_timestamp(record: logging.LogRecord) -> str:
    return datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")


def _get_context(record: logging.LogRecord) -> dict[str, object]:
    context = {
        "run": getattr(record, "run", current_run.get()),
        "shards": getattr(record, "shards", None),
    }
    return {name: value for name, value in context.items() if value}
