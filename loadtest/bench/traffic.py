"""Events over HTTP: the same traffic on a server that syncs and on one that does not.

The disk's own time for one sync is measured beside them, in the folder that the servers use.
"""

import contextlib
import itertools
import math
import tempfile
from collections.abc import Callable
from functools import partial

import orjson

from jointrank.loadtest.bench.lone import OFTEN, over_http, scaled_pace
from jointrank.loadtest.bench.served import RemoteBoard, measure_load, running_server
from jointrank.loadtest.bench.session import BenchSession, attempt
from jointrank.loadtest.driver.load import RemoteServer
from jointrank.loadtest.timing import Figures, fresh_events, time_calls, time_lone_calls
from jointrank.loadtest.workloads import servers
from jointrank.service.store.disk import sync_data

TITLES = {
    "one": "an event, back to back",
    "paced": "an event, 1,000 a second",
    "lone": "an event, about 10 ms apart",
    "news": "one piece of news for twelve boards, to the last answer",
    "twelve": "twelve feeds, a board each",
    "sixteen": "sixteen feeds on one board",
}
MODES = {"synced": (), "unsynced": ("--no-sync",)}

_SLATE = 12
_NEWS = (0.01, 200)  # the mean gap, and the pieces of news
_PAGE_BYTES, _PAGES = 4096, 1024


def measure_http(session: BenchSession) -> Figures:
    figures: Figures = {}
    for mode, options in MODES.items():
        with (
            running_server(session.engine.name, session.settings.device, *options) as url,
            RemoteServer(url) as server,
        ):
            figures[mode] = measure_traffic(session, server)
    return figures | {"disk": attempt(partial(measure_disk, session))}


def measure_traffic(session: BenchSession, server: RemoteServer) -> Figures:
    load = partial(measure_load, session, server)
    parts: dict[str, Callable[[], Figures]] = {
        "one": partial(load, 5000, 1),
        "paced": partial(load, 2000, 1, 1000 if session.on_gpu else 5),
        "lone": partial(over_http, session, server, OFTEN),
        "news": partial(_news, session, server),
        "twelve": partial(load, 24_000, _SLATE, boards=_SLATE),
        "sixteen": partial(load, 24_000, 16),
    }
    return {name: attempt(measure) for name, measure in parts.items()}


def measure_disk(session: BenchSession) -> Figures:
    """Time the least that a durable write takes: one page written in place, and one sync."""
    page, places = b"\xff" * _PAGE_BYTES, itertools.cycle(range(_PAGES))
    with tempfile.TemporaryFile(buffering=0, prefix="jointrank-bench-") as file:
        for _ in range(_PAGES):
            file.write(page)
        sync_data(file.fileno())

        def write_and_sync(data: bytes) -> None:
            file.seek(next(places) * _PAGE_BYTES)
            file.write(data)
            sync_data(file.fileno())

        pages = itertools.repeat(page)
        pace = scaled_pace(session, OFTEN)
        return {
            "one": time_calls(write_and_sync, pages, session.effort()),
            "lone": time_lone_calls(write_and_sync, pages, *pace, lambda: None),
        }


def _news(session: BenchSession, server: RemoteServer) -> Figures:
    document, (gap_s, count) = session.settings.sized(servers()), scaled_pace(session, _NEWS)
    events = fresh_events(document["inputs"][0]["id"])
    with contextlib.ExitStack() as stack:
        scratch = partial(RemoteBoard.scratch, session, server, document)
        boards = [stack.enter_context(scratch()) for _ in range(_SLATE)]
        callers = [stack.enter_context(board.caller("events")) for board in boards]

        def tell_all(event: bytes) -> list[bytes]:
            for caller in callers:
                caller.send(event)
            return [caller.receive() for caller in callers]

        time_lone_calls(tell_all, events, gap_s, math.ceil(count / 4), lambda: None)
        timed = time_lone_calls(tell_all, events, gap_s, count, lambda: None)
        for board, answer in zip(boards, tell_all(next(events)), strict=True):
            board.check(orjson.loads(answer), lambda scanner: scanner.ranking())
    return timed
