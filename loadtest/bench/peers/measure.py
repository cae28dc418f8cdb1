"""Time other implementations, each in a process of its own.

All of them import, compile and check their masks at once. They are then timed one at a time,
while the others sleep.
"""

import contextlib
import hashlib
import importlib.util
import multiprocessing
import os
import pkgutil
import time
from collections.abc import Callable, Iterator
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jointrank.board.reading import example_board
from jointrank.engine.choice import choose_engine
from jointrank.errors import JointrankError
from jointrank.loadtest.bench.jobs import ScanJob
from jointrank.loadtest.bench.machine import only_gpu, versions
from jointrank.loadtest.bench.peers import PEERS, Listing, Peer
from jointrank.loadtest.bench.peers.model import PeerBoard
from jointrank.loadtest.bench.session import BenchSession, Skipped, attempt, require_same
from jointrank.loadtest.timing import Effort, Figures, fresh_events, time_calls
from jointrank.loadtest.workloads import MILLION, Document, servers

_NUMPY = Listing("with_arrays:ArrayPeer", ("numpy",), ())
_GPU_LIMIT_S, _CPU_LIMIT_S = 60, 300  # to prepare, and again for a turn


class Case(NamedTuple):
    document: Document
    masks_hash: str
    effort: Effort


class Order(NamedTuple):
    """What one process does. Without a listing it runs the CPU engine."""

    listing: Listing | None
    cases: dict[str, Case]
    gpu: int | None = None


def measure_peers(session: BenchSession) -> Figures:
    if getattr(session.device, "cuda", None) is None:
        raise Skipped("it needs a GPU")
    return compare_with_peers(session, session.settings.device)


def compare_with_peers(session: BenchSession, gpu: int | None) -> Figures:
    scale = session.settings.scale
    cases = {
        "small": _case(session, servers(), Effort(2000, 5, limit_s=0.6).scaled(scale)),
        "large": _case(session, servers(paths=MILLION), Effort(50, 5, limit_s=0.6).scaled(scale)),
        "basketball": _case(
            session, example_board("basketball"), Effort(2000, 5, limit_s=0.6).scaled(scale)
        ),
    }
    shaped_like_servers = {size: cases[size] for size in ("small", "large")}
    ours = {size: attempt(partial(_ours, session, size, case)) for size, case in cases.items()}
    orders = {
        name: Order(PEERS[name], cases if PEERS[name].is_general else shaped_like_servers, gpu)
        for name in session.settings.peers or PEERS
    }
    return {"jointrank": ours, "peers": _carry_out(orders)}


def measure_cpu(session: BenchSession) -> Figures:
    """The CPU engine and NumPy, both held to the same two cores."""
    if not hasattr(os, "sched_setaffinity") or len(cores := _two_cores()) < 2:
        raise Skipped("a process cannot be pinned to two cores here")
    case = _case(session, servers(), Effort(2000, 5, limit_s=1.5).scaled(session.settings.scale))
    orders = {"engine": Order(None, {"small": case}), "numpy": Order(_NUMPY, {"small": case})}
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)  # the children inherit it
    try:
        return {"cores": cores, **_carry_out(orders)}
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


def _case(session: BenchSession, document: Document, effort: Effort) -> Case:
    document = session.settings.sized(document)
    with contextlib.closing(ScanJob(session.reference, document)) as job:
        return Case(document, job.masks_hash(next(job.events)), effort)


def _ours(session: BenchSession, size: str, case: Case) -> Figures:
    with contextlib.closing(ScanJob(session.engine, case.document)) as job:
        found = {"masks_hash": job.masks_hash(next(job.events))}
        require_same(found, {"masks_hash": case.masks_hash})
        job.settle()
        timed = time_calls(job.call, job.events, session.effort(large=size == "large"))
        return {"paths": job.board.paths, **found, **timed}


def _carry_out(orders: dict[str, Order]) -> Figures:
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
    timers: dict[str, Callable[[], Figures]] = {}

    def prepare(size: str) -> Figures:
        timers[size] = _checked(order, order.cases[size])
        return {}

    def prepare_all() -> Figures:
        _, packages, imports, _ = order.listing or Listing("", (), ())
        for module in imports:
            if importlib.util.find_spec(module) is None:
                raise Skipped(f"{module} is not installed; install jointrank with its peers extra")
        sizes = {size: attempt(partial(prepare, size)) for size in order.cases}
        return {"versions": versions(*packages), **sizes}

    pipe.send(attempt(prepare_all))
    with contextlib.suppress(EOFError):
        pipe.recv()
        pipe.send({size: attempt(timer) for size, timer in timers.items()})
        pipe.recv()  # leaving would free its memory while the next one is timed


def _checked(order: Order, case: Case) -> Callable[[], Figures]:
    events = fresh_events(case.document["inputs"][0]["id"])
    call: Callable[[bytes], object]
    if order.listing is None:
        job = ScanJob(choose_engine("cpu").engine, case.document)
        call, found = job.call, job.masks_hash(next(events))
    else:
        kind = pkgutil.resolve_name(f"{__package__}.{order.listing.place}")
        model = case.document if order.listing.is_general else PeerBoard(case.document)
        peer: Peer = kind(model, order.gpu is not None)
        call, found = peer.truths, truths_hash(peer.truths(next(events)))
    require_same({"masks_hash": found}, {"masks_hash": case.masks_hash})
    call(next(events))
    return lambda: {"masks_hash": found, **time_calls(call, events, case.effort)}


def truths_hash(truths: Any) -> str:
    """The `masks_hash` of any peer's array."""
    fetch = getattr(truths, "copy_to_host", None) or getattr(truths, "get", None)
    on_host = np.asarray(fetch() if fetch else truths)
    return hashlib.sha256(
        np.packbits(on_host != 0, axis=1, bitorder="little").tobytes()
    ).hexdigest()
