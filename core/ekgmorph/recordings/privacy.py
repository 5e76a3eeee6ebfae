"""Keeps what a parsing library says about a file, which may quote it, from reaching anyone."""

import logging
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from ekgmorph.errors import Error, RecordingError

# Warning filters are global, so threads that swap them must take turns.
_TURN = threading.RLock()


@contextmanager
def silenced(library: str, format_name: str) -> Iterator[None]:
    """Drop the library's warnings and log lines, and turn its exceptions into one refusal."""
    logger = logging.getLogger(library)
    with _TURN, warnings.catch_warnings(action="ignore"):
        was_disabled, logger.disabled = logger.disabled, True
        try:
            yield
        except (Error, MemoryError, ImportError):
            raise
        except Exception:
            raise RecordingError(
                f"the file is truncated, damaged or not valid {format_name}; export it again"
            ) from None
        finally:
            logger.disabled = was_disabled
