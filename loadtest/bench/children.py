"""Time several implementations, each in a process of its own.

All of them import, compile and check their results at once. They are then timed one at a time,
while the others sleep.
"""

import contextlib
import importlib.util
import multiprocessing
import os
import time
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

from jointrank.errors import JointrankError
from jointrank.loadtest.bench.machine import only_gpu, versions
from jointrank.loadtest.bench.session import Skipped, attempt
from jointrank.loadtest.timing import Figures

_GPU_LIMIT_S, _CPU_LIMIT_S = 120, 300  # to prepare, and again for a turn

Timer = Callable[[], Figures]


class Order(NamedTuple):
    """What one process does."""

    cases: Mapping[str, Callable[[], Timer]]  # each prepares and checks a case; it is pickled
    packages: tuple[str, ...] = ()  # whose versions label its figures
    imports: tuple[str, ...] = ()  # without one of these it is skipped
    gpu: int | None = None


@contextlib.contextmanager
def on_two_cores() -> Iterator[list[int]]:
    """Hold this process, and the children that it starts meanwhile, to the same two cores."""
    if not hasattr(os, "sched_setaffinity") or len(cores := _two_cores()) < 2:
        raise Skipped("a process cannot be pinned to two cores here")
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield cores
    finally:
        os.sched_setaffinity(0, allowed)


def _two_cores() -> list[int]:
    """Two cores, and not two threads of one where the system says which is which."""
    allowed = sorted(os.sched_getaffinity(0))
    by_core = {}
    for number in allowed:
        siblings = Path(f"/sys/devices/system/cpu/cpu{number}/topology/thread_siblings_list")
        by_core[siblings.read_text() if siblings.exists() else number] = number
    return (list(by_core.values()) if len(by_core) > 1 else allowed)[-2:]


def carry_out(orders: dict[str, Order]) -> Figures:
    """Give each order's figures by case, with the versions of its packages."""
    on_cpu = all(order.gpu is None for order in orders.values())
    limit_s = _CPU_LIMIT_S if on_cpu else _GPU_LIMIT_S
    with contextlib.ExitStack() as children:
        pipes = {name: children.enter_context(_child(order)) for name, order in orders.items()}
        deadline = time.monotonic() + limit_s
        figures = {name: attempt(partial(_receive, pipe, deadline)) for name, pipe in pipes.items()}
        for name, pipe in pipes.items():
            if "versions" in figures[name]:
                figures[name] |= attempt(partial(_take_turn, pipe, limit_s))
    return figures


def _take_turn(pipe: Connection, limit_s: float) -> Figures:
    pipe.send("your turn")
    return _receive(pipe, time.monotonic() + limit_s)


def _receive(pipe: Connection, deadline: float) -> Figures:
    if not pipe.poll(max(deadline - time.monotonic(), 0)):
        raise JointrankError("its process did not answer in time")
    try:
        return dict(pipe.recv())
    except EOFError:
        raise JointrankError("its process ended without an answer") from None


@contextlib.contextmanager
def _child(order: Order) -> Iterator[Connection]:
    context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
    near, far = context.Pipe()
    process = context.Process(target=_serve, args=(order, far), daemon=True)
    process.start()
    far.close()
    try:
        yield near
    finally:
        process.kill()
        process.join()
        near.close()


def _serve(order: Order, pipe: Connection) -> None:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    if order.gpu is not None:
        os.environ.update(only_gpu(order.gpu))
    timers: dict[str, Timer] = {}

    def prepare(size: str) -> Figures:
        timers[size] = order.cases[size]()
        return {}

    def prepare_all() -> Figures:
        for module in order.imports:
            if importlib.util.find_spec(module) is None:
                raise Skipped(f"{module} is not installed; install jointrank with its peers extra")
        sizes = {size: attempt(partial(prepare, size)) for size in order.cases}
        return {"versions": versions(*order.packages), **sizes}

    pipe.send(attempt(prepare_all))
    with contextlib.suppress(EOFError):
        pipe.recv()
        pipe.send({size: attempt(timer) for size, timer in timers.items()})
        pipe.recv()  # leaving would free its memory while the next one is timed
