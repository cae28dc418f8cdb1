"""Start the command line so that Ctrl-C is quiet at once. Import nothing slow here."""

import atexit
import gc
import os
import signal
from types import FrameType

_INTERRUPTED = 128 + signal.SIGINT


def _interrupt(number: int, frame: FrameType | None) -> None:
    """Handle Ctrl-C: raise `KeyboardInterrupt`, or exit at once inside an import or Numba.

    Those would turn an interrupt into other errors, and have nothing to clean up.
    """
    while frame:
        if frame.f_globals.get("__name__", "").startswith(("importlib._bootstrap", "numba.core")):
            os._exit(_INTERRUPTED)
        frame = frame.f_back
    raise KeyboardInterrupt


def run() -> None:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _interrupt)
    gc.set_threshold(50_000)  # importing and compiling make many objects, and little garbage
    atexit.register(gc.freeze)  # or Python would search them all for garbage as it exits
    try:
        from jointrank.service.cli import main

        main(prog_name="jointrank")
    except KeyboardInterrupt:
        raise SystemExit(_INTERRUPTED) from None
