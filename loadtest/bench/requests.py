"""The other things that a desk sends, over HTTP on `basketball`."""

import contextlib
import itertools
import math
import random
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import orjson

from jointrank.client import Client
from jointrank.loadtest.bench.served import RemoteBoard, running_server
from jointrank.loadtest.bench.session import BenchSession, attempt
from jointrank.loadtest.driver.load import RemoteServer
from jointrank.loadtest.timing import Effort, Figures, fresh_events, percentiles, time_calls
from jointrank.loadtest.workloads import WORKLOADS, Document
from jointrank.scanner import Scanner

TITLES = {
    "first": "the first events at 2, 4 and 8 scenarios",
    "event": "an input event",
    "what-if": "a what-if",
    "odds": "an odds event",
    "query": "a query of 1 combination",
    "large-query": "a query of 1,000",
    "client": "an input event through `Client`",
    "behind": "an input event sent behind 1,000 queries",
}

_UNCERTAIN = [{"value": 1, "chance": 0.6}, {"value": "out", "chance": 0.4}]
_FIRST_ROUNDS, _CROWD, _CROWD_ROUNDS, _LEGS = 5, 1000, 20, 3
_SETTLE_S = 0.02  # after the PUT, as between any two pieces of news

Expectation = Callable[[Scanner, Any], Any]


def measure_requests(session: BenchSession) -> Figures:
    """The server starts with no compiled kernels, so the first events could meet a compiler."""
    with (
        running_server(session.engine.name, session.settings.device, compiled=False) as url,
        RemoteServer(url) as server,
    ):
        return measure_on(session, server, url)


def measure_on(session: BenchSession, server: RemoteServer, url: str) -> Figures:
    document = session.settings.sized(WORKLOADS["basketball"].document())
    figures = {"first": attempt(partial(_first_events, session, server, document))}
    events, effort = fresh_events(document["inputs"][0]["id"]), session.effort()
    rows: dict[str, tuple[str, Iterator[bytes], Expectation]] = {
        "event": ("events", events, _ranking),
        "what-if": ("what-if", events, Scanner.what_if),
        "odds": ("events", _odds_events(document), _ranking),
        "query": ("query", _queries(document, 1), _prices),
        "large-query": ("query", _queries(document, 1000), _prices),
    }
    with RemoteBoard.scratch(session, server, document) as board:
        for name, row in rows.items():
            share = effort.scaled(0.1) if name == "large-query" else effort
            figures[name] = attempt(partial(_back_to_back, board, *row, share))
        figures["client"] = attempt(partial(_through_client, board, url, events, effort))
        figures["behind"] = attempt(partial(_behind_queries, session, board, document, events))
    return figures


def _ranking(scanner: Scanner, sent: Any) -> Any:
    return scanner.ranking()


def _prices(scanner: Scanner, sent: Any) -> Any:
    return scanner.query(sent["combinations"])


def _odds_events(document: Document) -> Iterator[bytes]:
    name = document["conditions"][0]["id"]
    return (orjson.dumps({"odds": {name: 1.5 + step / 1e6}}) for step in itertools.count())


def _queries(document: Document, combinations: int) -> Iterator[bytes]:
    names, draw = [item["id"] for item in document["conditions"]], random.Random(0)
    while True:
        asked = [draw.sample(names, _LEGS) for _ in range(combinations)]
        yield orjson.dumps({"combinations": asked})


def _back_to_back(
    board: RemoteBoard, route: str, bodies: Iterator[bytes], expect: Expectation, effort: Effort
) -> Figures:
    ready = iter(list(itertools.islice(bodies, 2 * effort.repeats)))
    with board.caller(route) as call:
        answer = call(sent := next(bodies))
        board.check(orjson.loads(answer), lambda scanner: expect(scanner, orjson.loads(sent)))
        return time_calls(call, ready, effort)


def _through_client(
    board: RemoteBoard, url: str, events: Iterator[bytes], effort: Effort
) -> Figures:
    with Client(url, key="") as client:
        answer = client.apply(board.name, orjson.loads(next(events)))
        board.check(answer.model_dump(exclude_unset=True), Scanner.ranking)
        return time_calls(
            lambda event: client.apply(board.name, orjson.loads(event)), events, effort
        )


def _first_events(session: BenchSession, server: RemoteServer, document: Document) -> Figures:
    times_ns = []
    for _ in range(math.ceil(_FIRST_ROUNDS * min(session.settings.scale, 1))):
        with (
            RemoteBoard.scratch(session, server, document) as board,
            board.caller("events") as call,
        ):
            for item in document["inputs"][:3]:
                event = orjson.dumps({"inputs": {item["id"]: _UNCERTAIN}})
                time.sleep(_SETTLE_S)
                began_ns = time.perf_counter_ns()
                answer = call(event)
                times_ns.append(time.perf_counter_ns() - began_ns)
            board.check(orjson.loads(answer), Scanner.ranking)
    return percentiles(times_ns)


def _behind_queries(
    session: BenchSession, board: RemoteBoard, document: Document, events: Iterator[bytes]
) -> Figures:
    """Each query has a connection of its own. `overtaken` counts those answered after the event."""
    scale, times_ns, overtaken = min(session.settings.scale, 1), [], []
    with contextlib.ExitStack() as opened:
        call = opened.enter_context(board.caller("events"))
        size = math.ceil(_CROWD * scale)
        crowd = [opened.enter_context(board.caller("query")) for _ in range(size)]
        queries = _queries(document, 1)
        for asker in crowd:
            asker(next(queries))
        for event in itertools.islice(events, math.ceil(_CROWD_ROUNDS * scale)):
            for asker, query in list(zip(crowd, queries, strict=False)):
                asker.send(query)
            began_ns = time.perf_counter_ns()
            answer = call(event)
            times_ns.append(time.perf_counter_ns() - began_ns)
            versions = [orjson.loads(asker.receive())["version"] for asker in crowd]
            overtaken.append(versions.count(orjson.loads(answer)["version"]))
        board.check(orjson.loads(answer), Scanner.ranking)
    return percentiles(times_ns) | {"overtaken": statistics.median_low(overtaken)}
