"""Events that come alone, after random gaps, in process and over HTTP."""

import contextlib
import math
from functools import partial

import orjson

from jointrank.loadtest.bench.jobs import ScanJob
from jointrank.loadtest.bench.served import RemoteBoard, running_server
from jointrank.loadtest.bench.session import BenchSession, attempt, require_same
from jointrank.loadtest.driver.caller import self_talk
from jointrank.loadtest.driver.load import RemoteServer
from jointrank.loadtest.timing import Figures, fresh_events, time_lone_calls
from jointrank.loadtest.workloads import servers

TITLES = {
    "http-rare": "over HTTP and synced, about 1 s apart",
    "http-cold": "over HTTP and synced, about 10 ms apart, with `--rehearse-s 0`",
    "process": "in process, about 10 ms apart",
    "process-rare": "in process, about 1 s apart",
    "process-cold": "in process, about 10 ms apart, without `rehearse()`",
}

OFTEN, _RARE, _FEW = (0.01, 600), (1.0, 20), (0.01, 200)  # the mean gap, and the events
_REHEARSAL_S = 2.0

Pace = tuple[float, int]


def measure_lone(session: BenchSession) -> Figures:
    figures = {
        "process": attempt(partial(_in_process, session, OFTEN)),
        "process-rare": attempt(partial(_in_process, session, _RARE)),
        "process-cold": attempt(partial(_in_process, session, _FEW, rehearses=False)),
    }
    serve = partial(running_server, session.engine.name, session.settings.device)
    with serve() as url, RemoteServer(url) as server:
        figures["http-rare"] = attempt(partial(over_http, session, server, _RARE))
    with serve("--rehearse-s", "0") as url, RemoteServer(url) as server:
        figures["http-cold"] = attempt(partial(over_http, session, server, _FEW))
    return {name: figures[name] for name in TITLES}


def over_http(session: BenchSession, server: RemoteServer, pace: Pace) -> Figures:
    """With what the server spent meanwhile, nearly all of it on rehearsals."""
    document, (gap_s, count) = session.settings.sized(servers()), scaled_pace(session, pace)
    events = fresh_events(document["inputs"][0]["id"])
    with RemoteBoard.scratch(session, server, document) as board, board.caller("events") as call:
        answer = call(first := next(events))
        with self_talk(server.head(board.name), first, answer) as keep_warm:
            time_lone_calls(call, events, 0.01, min(count, round(_REHEARSAL_S / 0.01)), keep_warm)
            before = server.counters()
            timed = time_lone_calls(call, events, gap_s, count, keep_warm)
            after = server.counters()
        board.check(orjson.loads(call(next(events))), lambda scanner: scanner.ranking())

    def rate(name: str) -> float:
        return (after.get(name, 0) - before.get(name, 0)) / (after["time"] - before["time"])

    return timed | {
        "rehearsals_per_s": round(rate("jointrank_rehearsals_total")),
        "rehearsal_device_share": round(rate("jointrank_rehearsal_device_seconds_total"), 3),
        "server_cores": round(rate("process_cpu_seconds_total"), 2),
    }


def _in_process(session: BenchSession, pace: Pace, *, rehearses: bool = True) -> Figures:
    document = session.settings.sized(servers())
    with (
        contextlib.closing(ScanJob(session.engine, document)) as job,
        contextlib.closing(ScanJob(session.reference, document)) as reference,
    ):
        require_same(job.outcome(next(job.events)), reference.outcome(next(reference.events)))
        job.settle()
        keep_warm = job.scanner.rehearse if rehearses else lambda: None
        return time_lone_calls(job.call, job.events, *scaled_pace(session, pace), keep_warm)


def scaled_pace(session: BenchSession, pace: Pace) -> Pace:
    """The CPU engine's scans are longer than the short gap, so it gets fewer events."""
    gap_s, count = pace
    return gap_s, math.ceil(count * session.settings.scale / (1 if session.on_gpu else 10))
