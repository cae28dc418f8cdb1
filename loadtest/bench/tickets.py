"""Tickets and moving lines, over HTTP on `basketball`, on each engine."""

import itertools
import math
import random
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import orjson

from jointrank.loadtest.bench.exposure import measure_exposure
from jointrank.loadtest.bench.served import RemoteBoard, running_server
from jointrank.loadtest.bench.session import BenchSession, attempt
from jointrank.loadtest.driver.load import RemoteServer
from jointrank.loadtest.timing import (
    Effort,
    Figures,
    fresh_events,
    percentiles,
    time_calls,
)
from jointrank.loadtest.workloads import ALTERNATE_LINES, WORKLOADS, Document, players_lines
from jointrank.scanner import Scanner

TITLES = {
    "one": "one ticket of four legs, two of them inline, on a warm sample",
    "first": "the first such ticket after an input event",
    "thousand": "1,000 such tickets in one request",
    "deep": "six legs at `precision` 0.02, from cold",
    "deep-again": "the same again",
    "line": "an event that moves a line",
    "scale": "an event that moves a scale",
    "reshape": "an event that adds or removes a condition",
    "exposure": "exposure of 1,000 positions on twelve boards, with 100 candidates",
    "exposure-in-process": "the same through `Scanner.exposure`, in process",
    "alone": "input events about 2 ms apart",
    "beside": "the same, while another board's sample is deepened",
}

_PRECISION, _GAP_S = 0.02, 0.002


def measure_tickets(session: BenchSession) -> Figures:
    def on(engine: str) -> Figures:
        with running_server(engine, session.settings.device) as url, RemoteServer(url) as server:
            return measure_on(session, server, slow=engine == "cpu")

    return {
        name: attempt(partial(on, name)) for name in dict.fromkeys([session.engine.name, "cpu"])
    }


def measure_on(session: BenchSession, server: RemoteServer, *, slow: bool) -> Figures:
    document = session.settings.sized(WORKLOADS["basketball"].document())
    effort = session.effort().scaled(0.05 if slow and session.on_gpu else 0.5)
    few = math.ceil((2 if slow else 20) * min(session.settings.scale, 1))
    with RemoteBoard.scratch(session, server, document) as board:
        desk = _Desk(board, document, 0.5 if session.settings.max_paths else _PRECISION)
        rows: dict[str, Callable[[], Figures]] = {
            "one": partial(desk.warm, desk.tickets(1), effort),
            "first": partial(desk.cold, desk.tickets(1), 25 * few),
            "thousand": partial(desk.warm, desk.tickets(1000), effort.scaled(0.05)),
            "deep": partial(desk.cold, desk.parlays(), few),
            "deep-again": partial(desk.warm, itertools.repeat(next(desk.parlays())), effort),
            "line": partial(desk.events, desk.lines(), effort),
            "scale": partial(desk.events, desk.scales(), effort),
            "reshape": partial(desk.events, desk.reshapings(), effort.scaled(0.1)),
        }
        figures = {name: attempt(row) for name, row in rows.items()}
        engine = session.reference if slow else session.engine
        figures |= measure_exposure(session, server, engine, document, effort.scaled(0.05))
        if not slow:
            with RemoteBoard.scratch(session, server, document) as other:
                figures |= _beside_deepening(desk, other, 50 * few)
    return figures


class _Desk:
    def __init__(self, board: RemoteBoard, document: Document, precision: float) -> None:
        self.board, self._precision, self._draw = board, precision, random.Random(0)
        self.news = fresh_events(document["inputs"][0]["id"])
        self._props = players_lines(document)

    def tickets(self, count: int) -> Iterator[bytes]:
        def ticket() -> dict[str, Any]:
            named, *_ = picked = self._draw.sample(self._props, 4)
            inline = (
                {"of": c["of"], "over": c["over"] + self._draw.choice(ALTERNATE_LINES)}
                for c in picked[2:]
            )
            return {"legs": [named["id"], picked[1]["id"], *inline], "odds": "+1200"}

        while True:
            yield self._request([ticket() for _ in range(count)])

    def parlays(self) -> Iterator[bytes]:
        while True:
            legs = [item["id"] for item in self._draw.sample(self._props, 6)]
            yield self._request([{"legs": legs}], precision=self._precision)

    def lines(self) -> Iterator[bytes]:
        for step in itertools.cycle((1, 2, -1, 0)):
            item = self._draw.choice(self._props)
            yield orjson.dumps({"conditions": [item | {"over": item["over"] + step}]})

    def scales(self) -> Iterator[bytes]:
        while True:
            scale = {self._draw.choice(self._props)["of"]: self._draw.uniform(0.9, 1.1)}
            yield orjson.dumps({"scales": scale})

    def reshapings(self) -> Iterator[bytes]:
        added = self._props[0] | {"id": "alternate"}
        return itertools.cycle(
            map(orjson.dumps, ({"conditions": [added]}, {"remove": ["alternate"]}))
        )

    def warm(self, bodies: Iterator[bytes], effort: Effort) -> Figures:
        ready = iter(list(itertools.islice(bodies, 2 * effort.repeats)))
        with self.board.caller("/v1/tickets") as call:
            self._check(call(sent := next(bodies)), sent)
            return time_calls(call, ready, effort)

    def cold(self, bodies: Iterator[bytes], count: int) -> Figures:
        """Each comes after an input event, which is not timed. The first is only checked."""
        times_ns, paths = [], []
        with self.board.caller("events") as tell, self.board.caller("/v1/tickets") as call:
            for place, body in enumerate(itertools.islice(bodies, 1 + count)):
                tell(next(self.news))
                began_ns = time.perf_counter_ns()
                answer = call(body)
                times_ns.append(time.perf_counter_ns() - began_ns)
                paths.append(orjson.loads(answer)["results"][0]["paths"][self.board.name])
                if not place:
                    self._check(answer, body)
        return percentiles(times_ns[1:]) | {"paths": sorted(paths)[len(paths) // 2]}

    def events(self, bodies: Iterator[bytes], effort: Effort) -> Figures:
        with self.board.caller("events") as call:
            self.board.check(orjson.loads(call(next(bodies))), Scanner.ranking)
            return time_calls(call, bodies, effort)

    def _request(self, tickets: list[dict[str, Any]], **rules: Any) -> bytes:
        return orjson.dumps({"board": self.board.name, "push": "drop", "tickets": tickets, **rules})

    def _check(self, answer: bytes, sent: bytes) -> None:
        request = orjson.loads(sent)
        del request["board"]
        self.board.check(orjson.loads(answer), lambda scanner: scanner.tickets(**request))


def _beside_deepening(desk: _Desk, other: RemoteBoard, count: int) -> Figures:
    """Each deepening begins as soon as the last has ended."""
    times_ns: dict[str, list[int]] = {"alone": [], "beside": []}
    gaps, parlays = random.Random(0), desk.parlays()
    with (
        other.caller("events") as call,
        desk.board.caller("events") as tell,
        desk.board.caller("/v1/tickets") as ask,
    ):

        def time_one(row: str) -> None:
            event, due_s = next(desk.news), time.perf_counter() + _GAP_S * gaps.uniform(0.5, 1.5)
            while time.perf_counter() < due_s:
                pass
            began_ns = time.perf_counter_ns()
            call(event)
            times_ns[row].append(time.perf_counter_ns() - began_ns)

        while len(times_ns["alone"]) < count:
            time_one("alone")
        while len(times_ns["beside"]) < count:
            tell(next(desk.news))
            ask.send(next(parlays))
            time_one("beside")
            while not ask.has_reply():
                time_one("beside")
            ask.receive()
    return {row: percentiles(times) for row, times in times_ns.items()}
