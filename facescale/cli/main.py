"""The entry point: run a command, and turn a failure into a line of text and an exit status."""

import gc
import json
import logging
import os
import signal
import sys
import traceback
from collections.abc import Sequence

from cyclopts import CycloptsError

from facescale.cli import commands, galleries, jobs, restoring  # noqa: F401 (each adds its commands)
from facescale.cli.app import app
from facescale.cli.messages import printable
from facescale.errors import FacescaleError, InputError, without_secrets


def run(arguments: Sequence[str]) -> int:
    try:
        command, bound, _ = app.parse_args(list(arguments), print_error=False, exit_on_error=False)
        command(*bound.args, **bound.kwargs)
        sys.stdout.flush()
    except BrokenPipeError:  # such as `| head`, which has read all that it wants
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (Exception, KeyboardInterrupt) as error:
        status, message = _explained(error)
        message = without_secrets(message)
        if "--debug" in arguments:
            print(without_secrets(traceback.format_exc()), end="", file=sys.stderr)
        print("facescale:", printable(" ".join(message.splitlines())), file=sys.stderr)
        if "--json" in arguments:
            print(json.dumps({"error": message, "status": status}))
        return status
    return 0


def _explained(error: BaseException) -> tuple[int, str]:
    if isinstance(error, KeyboardInterrupt):
        return 130, "Interrupted. Run the same command again to go on."
    if isinstance(error, CycloptsError):
        return 2, f"{error} See --help."
    if isinstance(error, FacescaleError):
        return 2 if isinstance(error, InputError) else 1, str(error)
    if isinstance(error, OSError):
        return 1, f"{error}. Mend that, and run the same command again to go on."
    return 1, f"{type(error).__name__}: {error}. Run again with --debug to see where."


def main() -> None:
    # Batch systems stop a job with SIGTERM, which then cleans up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if "--debug" not in sys.argv:  # Dask logs the tracebacks of failures that are explained here in a line
        logging.disable()
    # Libraries make many lasting objects. Collecting among them, then and on exit, slows a short job.
    gc.set_threshold(100_000)
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
