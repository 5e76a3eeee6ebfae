"""Logging that holds no signals, ids or file names."""

import logging
import traceback


def start_logging(*, timestamps: bool = True) -> None:
    """Our own messages from INFO up, and other libraries' warnings, on standard error."""
    layout = "%(asctime)s %(levelname)s %(name)s: %(message)s" if timestamps else "%(message)s"
    logging.basicConfig(format=layout, level=logging.WARNING, force=True)
    for package in ("ekgmorph", "ekgmorph_services", "ekgmorph_trainer", "ekgmorph_workers"):
        logging.getLogger(package).setLevel(logging.INFO)


def without_text(error: BaseException) -> str:
    """What was raised and where, but not its message, which may quote an id or a file's name."""
    return f"{type(error).__name__}\n{''.join(traceback.format_tb(error.__traceback__))}"
