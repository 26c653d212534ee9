"""One JSON object a line on standard error, ours and our libraries' alike."""

import logging
import sys
import traceback
from contextlib import suppress
from typing import Any

import msgspec
import structlog
from structlog.typing import EventDict

_encode = msgspec.json.Encoder(enc_hook=str).encode

# Chatter for each task and request, which Flower and the history tell better.
_QUIET = ("celery.app.trace", "celery.worker.strategy", "celery.beat", "alembic", "apprise")


class _Lines(structlog.BytesLogger):
    """A full disk loses log lines, and nothing else. Python's own logging does the same."""

    def msg(self, message: bytes) -> None:
        with suppress(OSError):
            super().msg(message)

    debug = info = warning = error = critical = msg


def configure_logs(level: str) -> None:
    output = sys.stderr.buffer
    structlog.configure(
        processors=[_describe_error, *_stamps(), lambda _, __, entry: _encode(entry)],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda *_: _Lines(output),
        cache_logger_on_first_use=True,
    )
    handler = logging.StreamHandler()
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=[_describe_error, structlog.stdlib.add_logger_name, *_stamps()],
            processors=[
                structlog.stdlib.ProcessorFormatter.remove_processors_meta,
                lambda _, __, entry: _encode(entry).decode(),
            ],
        )
    )
    # Libraries stay above debug, where they would print addresses and bodies.
    logging.basicConfig(
        handlers=[handler], level=max(logging.INFO, logging.getLevelName(level.upper())), force=True
    )
    logging.getLogger("celery.beat").addFilter(_first_line_only)
    for name in _QUIET:
        logging.getLogger(name).setLevel(logging.WARNING)


def _first_line_only(record: logging.LogRecord) -> bool:
    """While the broker is down, beat writes a whole stack for every tick."""
    record.msg, record.args, record.exc_info = record.getMessage().partition("\n")[0], (), None
    return True


def _stamps() -> list[Any]:
    return [structlog.processors.add_log_level, structlog.processors.TimeStamper(fmt="iso")]


def _describe_error(_logger: object, _method: str, entry: EventDict) -> EventDict:
    """Where it happened and its class. A message can quote the row that failed, so it is left out."""
    if exc_info := entry.pop("exc_info", None):
        error = exc_info if isinstance(exc_info, BaseException) else sys.exception()
        if isinstance(exc_info, tuple):
            error = exc_info[1]
        if error is not None:
            entry["error"] = type(getattr(error, "orig", error)).__name__
            entry["traceback"] = "".join(traceback.format_tb(error.__traceback__))
    return entry
