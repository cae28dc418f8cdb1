"""Run the compiler in a process of its own, as a server does.

There it cannot hold the server's GIL, its time and memory are bounded, and a crash in the parser or
in LLVM ends only that process. Only the compiler's own functions are run, never a model's text.

Starting Python takes longer than compiling most models, so one process waits for the next call.
"""

import atexit
import contextlib
import io
import os
import pickle
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar, cast

from jointrank.errors import JointrankError, OverBudget

R = TypeVar("R")

_MOST_SECONDS = 120
_LONG_SECONDS = 5  # after a longer call a process may hold much memory, so it is not kept
_MOST_BYTES = 4 * 2**30
_START = "import sys; sys.path[:] = sys.argv[1:]; import jointrank.model.isolation as m; m.answer()"

_is_isolated = False
_idle: "queue.Queue[_Compiler]" = queue.Queue(1)


def isolate_compilers() -> None:
    """From now on, have `compiling` use another process."""
    global _is_isolated
    _is_isolated = True


def compiling(function: Callable[..., R], *args: Any) -> R:
    """Return `function(*args)`, for a function that can be imported by its name."""
    return in_another_process(function, *args) if _is_isolated else function(*args)


def in_another_process(function: Callable[..., R], *args: Any) -> R:
    """Make one call in the idle compiler, or in a new one if there is none."""
    try:
        compiler = _idle.get_nowait()
    except queue.Empty:
        compiler = _Compiler()
    if compiler.has_ended():
        compiler.close()
        compiler = _Compiler()
    is_kept, began = False, time.monotonic()
    try:
        result = compiler.call(function, args)
        if time.monotonic() - began < _LONG_SECONDS:
            with contextlib.suppress(queue.Full):
                _idle.put_nowait(compiler)
                is_kept = True
    finally:
        if not is_kept:
            compiler.close()
    if isinstance(result, JointrankError):
        raise result
    return cast(R, result)


class _Compiler:
    """A process that makes calls one after another, and ends when this one does."""

    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-W", "ignore", "-c", _START, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        )

    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def call(self, function: Callable[..., Any], args: tuple[Any, ...]) -> object:
        """Return the function's result, or the `JointrankError` that it raised."""
        process, began = self._process, time.monotonic()
        assert process.stdin and process.stdout
        deadline = threading.Timer(_MOST_SECONDS, process.kill)
        deadline.daemon = True
        deadline.start()
        try:
            pickle.dump((function, args), process.stdin)
            process.stdin.flush()
            return pickle.load(process.stdout)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            last = process.communicate()[1].decode(errors="replace").strip().rpartition("\n")[2]
        finally:
            deadline.cancel()
        if time.monotonic() - began >= _MOST_SECONDS:
            raise OverBudget(f"model: compiling took over {_MOST_SECONDS} s; shorten it")
        raise OverBudget(
            f"model: the compiler stopped ({last[:200] or f'status {process.returncode}'}); "
            "make the model smaller or simpler"
        )

    def close(self) -> None:
        with contextlib.suppress(BrokenPipeError), self._process:
            self._process.kill()


@atexit.register
def _close_idle() -> None:
    with contextlib.suppress(queue.Empty):
        _idle.get_nowait().close()


def answer() -> None:
    """Serve calls from the standard input until it is closed."""
    with contextlib.suppress(ImportError, OSError, ValueError):  # not every system has these
        import resource

        os.nice(5)  # so that events on other boards go first
        resource.setrlimit(resource.RLIMIT_DATA, (_MOST_BYTES, _MOST_BYTES))
    depth = sys.getrecursionlimit()
    calls = cast(io.BufferedReader, sys.stdin.buffer)
    while calls.peek():
        function, args = pickle.load(calls)
        try:
            result = function(*args)
        except JointrankError as error:
            result = error
        sys.setrecursionlimit(10 * depth)
        pickle.dump(result, sys.stdout.buffer)
        sys.setrecursionlimit(depth)
        sys.stdout.buffer.flush()
