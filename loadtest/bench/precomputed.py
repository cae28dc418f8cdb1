"""Precompute over HTTP: the time of a hit, and what the work ahead costs every other event."""

import functools
import math
import statistics
import time
from collections.abc import Callable, Iterator

import orjson

from jointrank.errors import JointrankError
from jointrank.loadtest.bench.served import running_server
from jointrank.loadtest.bench.session import BenchSession, require_same
from jointrank.loadtest.driver.load import RemoteServer, describe_failures
from jointrank.loadtest.driver.wire import Driver, Latencies, Plan
from jointrank.loadtest.timing import Figures, fresh_events, percentiles
from jointrank.loadtest.workloads import servers

_ROUTE = "/precompute"
_ROUNDS = 3  # off and on take turns, so that drift falls on both
_GPU_EFFORT, _CPU_EFFORT = (50, 40), (8, 10)  # live events in a round, and hits
_GPU_PATHS = 1_000_000  # a hit gains only where a scan outlasts the commit beside it
_GAP_S = 0.0031  # beyond the server's quiet period, and well short of a whole cascade
_SETTLE_S = 0.001  # for the server to finish with the request before
_WARM_UP = 20
# Work ahead keeps a core from sleeping, which would otherwise hide what that work costs.
_AWAKE = ("--spin-us", "20000")
_READY_LIMIT_S = 60


def measure_precompute(session: BenchSession) -> Figures:
    document = session.settings.sized(
        servers() | {"paths": _GPU_PATHS} if session.on_gpu else servers()
    )
    effort = _GPU_EFFORT if session.on_gpu else _CPU_EFFORT
    live, hits = (math.ceil(count * session.settings.scale) for count in effort)
    with (
        running_server(session.engine.name, session.settings.device, *_AWAKE) as url,
        RemoteServer(url) as server,
        server.scratch_board(document) as board,
    ):
        trial = _Trial(server, board, [item["id"] for item in document["inputs"]])
        figures: Figures = {"paths": document["paths"], "misses": trial.misses(hits)}
        figures |= {"hits": trial.hits(hits), **trial.live(live)}
    # The CPU engine's scans are too long, and too uneven, to aim an event between them.
    if session.on_gpu and not 1 <= figures["scans_between_events"] < 0.9 * figures["followups"]:
        raise JointrankError(f"events did not arrive while precompute was at work: {figures}")
    return figures


class _Trial:
    def __init__(self, server: RemoteServer, board: str, inputs: list[str]) -> None:
        self._server, self._board, self._first = server, board, inputs[0]
        self._fresh = fresh_events(inputs[1])

    def misses(self, count: int) -> Figures:
        """Time the events of `hits`, at the same pace, with precompute off."""
        self._send(self._outs(lambda: time.sleep(_GAP_S)), Plan(2))
        return percentiles(self._send(self._outs(lambda: time.sleep(_GAP_S)), Plan(count)).times_ns)

    def hits(self, count: int) -> Figures:
        events = functools.partial(self._outs, self._await_all_followups)
        self._ask("PUT")
        self._send(events(), Plan(2))
        before = self._ask("GET")["hits"]
        tally = self._send(events(), Plan(count))
        if (found := self._ask("GET")["hits"] - before) != count:
            raise JointrankError(f"only {found} of {count} events were hits")
        reference = self._ask("POST", "/reference")
        compared = {key: reference[key] for key in ("version", "hash", "results")}
        require_same(orjson.loads(tally.samples[-1].answer), compared)
        return percentiles(tally.times_ns)

    def live(self, count: int) -> Figures:
        """Events at a fixed rate. Each cuts the work ahead short, and makes it start again."""
        self._ask("DELETE")
        self._ask("POST", "/events", orjson.dumps({"inputs": {self._first: 1}}))
        usual_s = statistics.median(self._send(self._fresh, Plan(_WARM_UP)).times_ns) / 1e9
        plan = Plan(count + 1, rate=1 / max(_GAP_S, 3 * usual_s))
        off: list[int] = []
        on: list[int] = []
        scans = 0
        for _ in range(_ROUNDS):
            for method, times_ns in (("DELETE", off), ("PUT", on)):
                self._ask(method)
                times_ns += self._send(self._fresh, plan).times_ns[1:]  # the first one connects
            status = self._ask("GET")
            scans += status["scans"]
        return {
            "live_off": percentiles(off),
            "live_on": percentiles(on),
            "followups": status["followups"],
            "scans_between_events": round(scans / (_ROUNDS * plan.events), 1),
        }

    def _outs(self, wait: Callable[[], None]) -> Iterator[bytes]:
        """Put an input out after each untimed change, so that no two have the same answer."""
        for fresh in self._fresh:
            change = {"inputs": orjson.loads(fresh)["inputs"] | {self._first: 1}}
            self._ask("POST", "/events", orjson.dumps(change))
            wait()
            time.sleep(_SETTLE_S)
            yield orjson.dumps({"inputs": {self._first: "out"}})

    def _ask(self, method: str, route: str = _ROUTE, body: bytes = b"") -> Figures:
        reply: Figures = self._server.ask(method, self._board, route, body)
        return reply

    def _send(self, events: Iterator[bytes], plan: Plan) -> Latencies:
        driver = Driver(self._server.address, [self._server.head(self._board)], plan)
        tally = driver.run(events, Latencies(keep=plan.events))
        if tally.failures:
            raise JointrankError(f"events failed: {describe_failures(tally.failures)}")
        return tally

    def _await_all_followups(self) -> None:
        deadline = time.monotonic() + _READY_LIMIT_S
        while time.monotonic() < deadline:
            time.sleep(_GAP_S)
            if (status := self._ask("GET"))["ready"] == status["followups"]:
                return
        raise JointrankError(f"nothing was computed ahead within {_READY_LIMIT_S} s")
