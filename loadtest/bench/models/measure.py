"""Time models: beside peers on the GPU and on two cores, as whole events, and from new text."""

import contextlib
import itertools
import pkgutil
import random
import time
from collections import ChainMap
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import orjson

from jointrank.engine.choice import choose_engine
from jointrank.engine.protocol import Engine
from jointrank.loadtest.bench.children import Order, Timer, carry_out, on_two_cores
from jointrank.loadtest.bench.jobs import ScanJob
from jointrank.loadtest.bench.models.plain import LOANS, MODELS
from jointrank.loadtest.bench.models.season import season
from jointrank.loadtest.bench.peers import Listing
from jointrank.loadtest.bench.peers.measure import on_host
from jointrank.loadtest.bench.session import (
    BenchSession,
    Mismatch,
    Skipped,
    attempt,
    require_same,
)
from jointrank.loadtest.timing import Effort, Figures, fresh_events, percentiles, time_calls
from jointrank.loadtest.workloads import MILLION, Document
from jointrank.scanner import Scanner

SIZES = {"small": 10_000, "large": MILLION}
GPU_PEERS = {
    "numba-cuda": Listing("with_numba:NumbaPeer", ("numba-cuda",), ("numba_cuda",)),
    "jax": Listing("with_jax:JaxPeer", ("jax",), ("jax",)),
    "jax-rbg": Listing("with_jax:RbgPeer", ("jax",), ("jax",)),
}
NUMPY = Listing("with_arrays:NumpyPeer", ("numpy",), ())
PYTHON = Listing("with_python:PythonPeer", (), ())
LOOPS = Listing("with_loops:LoopsPeer", (), ())
_PYTHON_PATHS = 500  # its time is in proportion to its paths, and 10,000 would take minutes
_CHECKED_PATHS = 200_000
_MOST_ERRORS = 6


class Case(NamedTuple):
    name: str
    paths: int
    shares: list[float]  # of paths on which each condition holds, by the CPU engine
    effort: Effort


def measure_models(session: BenchSession) -> Figures:
    shares = {name: shares_of(session, name) for name in MODELS}
    engines = {engine.name: engine for engine in (session.engine, session.reference)}
    return {
        "gpu": attempt(partial(_on_gpu, session, shares)),
        "cpu": attempt(partial(_on_cpu, session, shares)),
        "event": attempt(partial(_whole_event, session)),
        "first": {name: attempt(partial(_first, session, engines[name])) for name in engines},
    }


def shares_of(session: BenchSession, name: str) -> list[float]:
    model = MODELS[name]
    with Scanner(model.board(_CHECKED_PATHS), engine=session.reference) as scanner:
        answer = scanner.query([[condition] for condition in model.lines])
    return [result.probability or 0.0 for result in answer.results]


def _cases(
    session: BenchSession, shares: dict[str, list[float]], size: str, paths: int
) -> dict[str, Case]:
    effort = Effort(1000, 5, limit_s=0.25).scaled(session.settings.scale)
    paths = min(paths, session.settings.max_paths or paths)
    return {f"{name}_{size}": Case(name, paths, shares[name], effort) for name in MODELS}


def _on_gpu(session: BenchSession, shares: dict[str, list[float]]) -> Figures:
    if getattr(session.device, "cuda", None) is None:
        raise Skipped("it needs a GPU")
    sized = {size: _cases(session, shares, size, paths) for size, paths in SIZES.items()}
    cases = {key: case for some in sized.values() for key, case in some.items()}
    ours = {key: attempt(partial(_on_device, session, case)) for key, case in cases.items()}
    return {"jointrank": ours, **gpu_peers(GPU_PEERS, sized, session.settings.device)}


def gpu_peers(
    peers: dict[str, Listing], sized: dict[str, dict[str, Case]], gpu: int | None
) -> Figures:
    """Time each peer. Every size has a process of its own, since JAX compiles for each one."""
    orders = {
        f"{name} {size}": order_for(listing, cases, gpu)
        for name, listing in peers.items()
        for size, cases in sized.items()
    }
    found = carry_out(orders)
    return {name: dict(ChainMap(*(found[f"{name} {size}"] for size in sized))) for name in peers}


def _on_cpu(session: BenchSession, shares: dict[str, list[float]]) -> Figures:
    cases = _cases(session, shares, "small", SIZES["small"])
    fewer = _cases(session, shares, "small", _PYTHON_PATHS)
    orders = {
        "jointrank": Order({key: partial(_cpu_engine, case) for key, case in cases.items()}),
        "numpy": order_for(NUMPY, cases, None),
        "python": order_for(PYTHON, fewer, None),
        "loops": order_for(LOOPS, fewer, None),
    }
    with on_two_cores():
        return carry_out(orders)


@contextlib.contextmanager
def _checked_job(session: BenchSession, document: Document) -> Iterator[ScanJob]:
    """Load a board on the session's engine, and check its bytes against the CPU engine's."""
    with (
        contextlib.closing(ScanJob(session.engine, document)) as job,
        contextlib.closing(ScanJob(session.reference, document)) as reference,
    ):
        event = next(job.events)
        require_same(job.outcome(event), reference.outcome(event))
        job.settle()
        yield job


def _on_device(session: BenchSession, case: Case) -> Figures:
    with _checked_job(session, MODELS[case.name].board(case.paths)) as job:
        more = {
            "simulation": attempt(partial(_time_simulations, job, case)),
            "device": attempt(partial(job.gpu_details, 20)),
        }
        return _time_scans(job, case) | more


def _time_simulations(job: ScanJob, case: Case) -> Figures:
    """Time what a peer does: from a new value of the input until its truths are on the device."""
    simulate = getattr(job.resident, "simulate", None)
    if simulate is None:
        raise Skipped("it needs a GPU")
    states = {event: job.after(event) for event in _events(case)}
    return time_calls(lambda event: simulate(states[event]), iter(states), case.effort)


def _cpu_engine(case: Case) -> Timer:
    job = ScanJob(choose_engine("cpu").engine, MODELS[case.name].board(case.paths))
    job.settle()
    return partial(_time_scans, job, case)


def _time_scans(job: ScanJob, case: Case) -> Figures:
    """Time from a new value of the input until the single conditions are ranked on the host."""
    states = {event: job.after(event) for event in _events(case)}
    timed = time_calls(
        lambda event: job.resident.scan(states[event], job.board.rank), iter(states), case.effort
    )
    return {"paths": case.paths, **timed}


def _events(case: Case) -> Iterator[bytes]:
    """Give enough events to warm up and be timed. Each side reads them before the clock starts."""
    return itertools.islice(fresh_events("stress"), case.effort.repeats * 11 // 10)


def order_for(listing: Listing, cases: dict[str, Case], gpu: int | None) -> Order:
    checks = {key: partial(_peer, listing, case, gpu is not None) for key, case in cases.items()}
    return Order(checks, listing.packages, listing.imports, gpu)


def _peer(listing: Listing, case: Case, on_gpu: bool) -> Timer:
    peer = pkgutil.resolve_name(f"{__package__}.{listing.place}")(case.name, case.paths, on_gpu)
    _require_shares(on_host(peer.truths(1.0)), case)
    values = {event: orjson.loads(event)["inputs"]["stress"] for event in _events(case)}
    timer = partial(time_calls, lambda event: peer.truths(values[event]), iter(values), case.effort)
    return lambda: {"paths": case.paths, **timer()}


def _require_shares(truths: Any, case: Case) -> None:
    """Refuse a peer whose shares differ from the engine's by more than sampling can explain."""
    found, expected = truths.mean(axis=1), np.array(case.shares)
    variance = np.maximum(expected * (1 - expected), 1 / case.paths)
    errors = abs(found - expected) / np.sqrt(variance * (1 / case.paths + 1 / _CHECKED_PATHS))
    if errors[worst := errors.argmax()] > _MOST_ERRORS:
        raise Mismatch(
            f"{[*MODELS[case.name].lines][worst]} holds on a share of {found[worst]}, "
            f"and the CPU engine's is {expected[worst]}"
        )


def _whole_event(session: BenchSession) -> Figures:
    """Time from an event's bytes to the reply's, with every pair of the 100 loans ranked."""
    document = session.settings.sized(MODELS["loans"].board(SIZES["small"], size=2))
    with _checked_job(session, document | {"conditions": document["conditions"][:LOANS]}) as job:
        return time_calls(job.call, job.events, session.effort())


def _first(session: BenchSession, engine: Engine) -> Figures:
    """Time from a function that was never compiled to its first ranking, on a running engine."""
    conditions = [
        {"id": of, "of": of, "over": line}
        for of, line in {"points.0": 35.5, "champion.0": 0.5, "goals": 260.5}.items()
    ]
    times_ns = []
    for _ in range(Effort(3, 3).scaled(session.settings.scale).repeats):
        board = {"model": season(random.uniform(0.1, 0.2)), "conditions": conditions}
        began_ns = time.perf_counter_ns()
        with Scanner(session.settings.sized(board | {"paths": 10_000}), engine=engine) as scanner:
            scanner.ranking()
            times_ns.append(time.perf_counter_ns() - began_ns)
    return percentiles(times_ns)
