"""Logging that holds no signals, ids, tokens or file names."""

import logging
import os
import traceback
from datetime import UTC, datetime

import msgspec

_AUDIT = logging.getLogger("ekgmorph.audit")


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname,
            "logger": record.name,
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and record.exc_info[1]:
            line["error"] = without_text(record.exc_info[1])
        return msgspec.json.encode(line).decode()


def start_logging(*, as_json: bool = False) -> None:
    """Our own messages from INFO up, and other libraries' warnings, on standard error."""
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines() if as_json else logging.Formatter("%(message)s"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(as_json)
    for package in ("ekgmorph", "ekgmorph_services", "ekgmorph_trainer", "ekgmorph_workers"):
        logging.getLogger(package).setLevel(logging.INFO)


def fields(**values: object) -> dict[str, object]:
    """For a log call's `extra`."""
    return {"fields": values}


def also_audit_to(path: str) -> None:
    """Append to a private file, which may be rotated by renaming it."""
    from logging.handlers import WatchedFileHandler

    os.umask(0o077)
    handler = WatchedFileHandler(path, encoding="utf-8")
    handler.setFormatter(_JsonLines())
    _AUDIT.addHandler(handler)


def audit(action: str, **values: object) -> None:
    # Made directly, since `info` would search the stack for its caller on every call served.
    record = _AUDIT.makeRecord(
        _AUDIT.name, logging.INFO, "", 0, action, (), None, extra=fields(**values)
    )
    _AUDIT.handle(record)


def without_text(error: BaseException) -> str:
    """What was raised and where, but not its message, which may quote an id or a file's name."""
    return f"{type(error).__name__}\n{''.join(traceback.format_tb(error.__traceback__))}"
