"""`ekgmorph`: parse the command line, then import only the command that it names."""

import importlib
import os
import signal
import sys
from collections.abc import Sequence

from ekgmorph.cli.parser import parse_arguments
from ekgmorph.errors import Error
from ekgmorph.logs import start_logging

_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> None:
    arguments = parse_arguments(sys.argv[1:] if argv is None else argv)
    module, function = arguments.run.split(":")
    start_logging(as_json=module == "processes")
    # So that a command told to stop also saves its place and stops what it started.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        getattr(importlib.import_module(f"ekgmorph.cli.{module}"), function)(arguments)
        sys.stdout.flush()
    except Error as error:
        sys.exit(f"ekgmorph: {error}")
    except KeyboardInterrupt:
        print(f"\nekgmorph: interrupted{arguments.on_interrupt}", file=sys.stderr)
        sys.exit(_INTERRUPTED)
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except OSError as error:
        sys.exit(f"ekgmorph: {error}")
