"""Run the compiler in a process of its own, as a server does.

There it cannot hold the server's GIL, its time and memory are bounded, and a crash in the parser or
in LLVM ends only that process. Only the compiler's own functions are run, never a model's text.
"""

import contextlib
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from typing import Any, TypeVar

from jointrank.errors import JointrankError, OverBudget

R = TypeVar("R")

_MOST_SECONDS = 120
_MOST_BYTES = 4 * 2**30
_START = "import sys; sys.path[:] = sys.argv[1:]; import jointrank.model.isolation as m; m.answer()"

_is_isolated = False


def isolate_compilers() -> None:
    """From now on, have `compiling` use another process."""
    global _is_isolated
    _is_isolated = True


def compiling(function: Callable[..., R], *args: Any) -> R:
    """Return `function(*args)`, for a function that can be imported by its name."""
    return in_another_process(function, *args) if _is_isolated else function(*args)


def in_another_process(function: Callable[..., R], *args: Any) -> R:
    try:
        done = subprocess.run(
            [sys.executable, "-c", _START, *sys.path],
            input=pickle.dumps((function, args)),
            capture_output=True,
            timeout=_MOST_SECONDS,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        )
    except subprocess.TimeoutExpired:
        raise OverBudget(f"model: compiling took over {_MOST_SECONDS} s; shorten it") from None
    if done.returncode:
        last = done.stderr.decode(errors="replace").strip().rpartition("\n")[2][:200]
        raise OverBudget(
            f"model: the compiler stopped ({last or f'status {done.returncode}'}); "
            "make the model smaller or simpler"
        )
    result: R | JointrankError = pickle.loads(done.stdout)
    if isinstance(result, JointrankError):
        raise result
    return result


def answer() -> None:
    """Serve one call from the standard input."""
    with contextlib.suppress(ImportError, OSError, ValueError):  # not every system has these
        import resource

        os.nice(5)  # so that events on other boards go first
        resource.setrlimit(resource.RLIMIT_DATA, (_MOST_BYTES, _MOST_BYTES))
    function, args = pickle.load(sys.stdin.buffer)
    try:
        result = function(*args)
    except JointrankError as error:
        result = error
    sys.setrecursionlimit(10 * sys.getrecursionlimit())
    pickle.dump(result, sys.stdout.buffer)
