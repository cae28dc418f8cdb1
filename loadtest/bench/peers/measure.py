"""Time other implementations of boards of moves, once their masks match the engine's."""

import contextlib
import hashlib
import pkgutil
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from jointrank.board.reading import example_board
from jointrank.engine.choice import choose_engine
from jointrank.loadtest.bench.children import Order, Timer, carry_out, on_two_cores
from jointrank.loadtest.bench.jobs import ScanJob
from jointrank.loadtest.bench.peers import PEERS, Listing, Peer
from jointrank.loadtest.bench.peers.model import PeerBoard
from jointrank.loadtest.bench.session import BenchSession, Skipped, attempt, require_same
from jointrank.loadtest.timing import Effort, Figures, fresh_events, time_calls
from jointrank.loadtest.workloads import MILLION, Document, servers

_NUMPY = Listing("with_arrays:ArrayPeer", ("numpy",), ())


class Case(NamedTuple):
    document: Document
    masks_hash: str
    effort: Effort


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
        name: _order(PEERS[name], cases if PEERS[name].is_general else shaped_like_servers, gpu)
        for name in session.settings.peers or PEERS
    }
    return {"jointrank": ours, "peers": carry_out(orders)}


def measure_cpu(session: BenchSession) -> Figures:
    """The CPU engine and NumPy, both held to the same two cores."""
    case = _case(session, servers(), Effort(2000, 5, limit_s=1.5).scaled(session.settings.scale))
    engine = Order({"small": partial(_checked, None, case, False)})
    with on_two_cores() as cores:
        orders = {"engine": engine, "numpy": _order(_NUMPY, {"small": case}, None)}
        return {"cores": cores, **carry_out(orders)}


def _order(listing: Listing, cases: dict[str, Case], gpu: int | None) -> Order:
    checks = {size: partial(_checked, listing, cases[size], gpu is not None) for size in cases}
    return Order(checks, listing.packages, listing.imports, gpu)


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


def _checked(listing: Listing | None, case: Case, on_gpu: bool) -> Timer:
    """Prepare a peer, or without a listing the CPU engine, and check its masks."""
    events = fresh_events(case.document["inputs"][0]["id"])
    call: Callable[[bytes], object]
    if listing is None:
        job = ScanJob(choose_engine("cpu").engine, case.document)
        call, found = job.call, job.masks_hash(next(events))
    else:
        kind = pkgutil.resolve_name(f"{__package__}.{listing.place}")
        model = case.document if listing.is_general else PeerBoard(case.document)
        peer: Peer = kind(model, on_gpu)
        call, found = peer.truths, truths_hash(peer.truths(next(events)))
    require_same({"masks_hash": found}, {"masks_hash": case.masks_hash})
    call(next(events))
    return lambda: {"masks_hash": found, **time_calls(call, events, case.effort)}


def on_host(truths: Any) -> Any:
    """Copy any peer's array of truth values to the host, as booleans."""
    fetch = getattr(truths, "copy_to_host", None) or getattr(truths, "get", None)
    return np.asarray(fetch() if fetch else truths) != 0


def truths_hash(truths: Any) -> str:
    """The `masks_hash` of any peer's array."""
    packed = np.packbits(on_host(truths), axis=1, bitorder="little")
    return hashlib.sha256(packed.tobytes()).hexdigest()
