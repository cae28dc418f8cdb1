"""Drive events at a server, on a board of the test's own, and check a sample of the answers."""

import contextlib
import logging
import re
import secrets
import statistics
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, Self
from urllib.parse import quote

import httpx
import orjson
from prometheus_client.parser import text_string_to_metric_families

from jointrank.errors import BadInput, JointrankError, Unavailable, show
from jointrank.loadtest.driver import mirror
from jointrank.loadtest.driver.wire import Address, Driver, Exchange, Latencies, Plan
from jointrank.loadtest.timing import Figures, fresh_events, percentiles
from jointrank.loadtest.workloads import Document

_SETUP_TIMEOUT_S = 120  # storing a board may compile kernels
_FLOOR_EVENTS = 2000
_SERVER_TIMING = re.compile(rb"([\w-]+)[^,]*?;\s*dur=([0-9]+(?:\.[0-9]+)?)")
_COMPARED = ("hash", "ranked", "cut_short", "results")

log = logging.getLogger("jointrank")


class RemoteServer:
    """The calls around a load test, none of which is timed."""

    def __init__(self, url: str, key: str | None = None) -> None:
        self._url = _parsed(url)
        if key is not None and not re.fullmatch(r"[!-~]+", key := key.strip()):
            raise BadInput("--key: must be printable ASCII without spaces")
        self._headers = {"Content-Type": "application/json"}
        if key:
            self._headers["Authorization"] = f"Bearer {key}"
        self._http = httpx.Client(
            base_url=self._url, headers=self._headers, timeout=_SETUP_TIMEOUT_S, trust_env=False
        )
        tls = self._url.scheme == "https"
        self.address = Address(self._url.host, self._url.port or (443 if tls else 80), tls)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def ask(self, method: str, board: str, route: str = "", body: bytes = b"") -> Any:
        path = f"/v1/boards/{quote(board, safe='')}{route}"
        try:
            reply = self._http.request(method, path, content=body)
        except httpx.HTTPError as error:
            raise Unavailable(f"{self._url}: {error}; is the server running there?") from None
        try:
            document = orjson.loads(reply.content or b"{}")
        except orjson.JSONDecodeError:
            document = None
        if not isinstance(document, dict):
            raise JointrankError(
                f"{method} {path} gave no JSON; is {self._url} a jointrank server?"
            )
        if not reply.is_success:
            detail = str(document.get("detail", reply.reason_phrase))
            printable = detail if detail.isprintable() else show(detail)
            raise JointrankError(f"{method} {path} gave {reply.status_code}: {printable}")
        return document

    def counters(self) -> dict[str, float]:
        """The server's metrics, and the `time` at which they were read."""
        families = text_string_to_metric_families(self._http.get("/metrics").text)
        found = {each.name: each.value for family in families for each in family.samples}
        return found | {"time": time.perf_counter()}

    def head(self, board: str, route: str = "events") -> bytes:
        """A request, up to its length. `route` is one of the board's, or a whole path."""
        path = self._url.raw_path.decode().rstrip("/")
        path += route if route.startswith("/") else f"/v1/boards/{board}/{route}"
        headers = {"Host": self._url.netloc.decode(), **self._headers}
        lines = [f"POST {path} HTTP/1.1", *map(": ".join, headers.items()), ""]
        return "\r\n".join(lines).encode()

    @contextlib.contextmanager
    def scratch_board(self, document: Document) -> Iterator[str]:
        """A board under a new name, which is deleted whatever happens."""
        name = f"loadtest-{secrets.token_hex(6)}"
        stored = False
        try:
            self.ask("PUT", name, body=orjson.dumps(document))
            stored = True
            yield name
        finally:
            try:
                self.ask("DELETE", name)
            except JointrankError as error:
                if stored:
                    log.warning("The board %s is still on the server; delete it. %s", name, error)


def run_load(
    server: RemoteServer,
    document: Document,
    plan: Plan,
    checks: int,
    progress: Callable[[int], object] | None = None,
    boards: int = 1,
) -> Figures:
    """Spread the connections over so many copies of a board, and send them events.

    The percentiles are of the events that were answered; the others are under `failures`.
    """
    with contextlib.ExitStack() as stored:
        names = [stored.enter_context(server.scratch_board(document)) for _ in range(boards)]
        events, heads = fresh_events(document["inputs"][0]["id"]), list(map(server.head, names))
        warm_up = Plan(min(plan.events // 10 + 1, 200), 0.5, plan.connections, None, plan.timeout_s)
        Driver(server.address, heads, warm_up).run(events, Latencies())
        tally = Driver(server.address, heads, plan).run(
            events, Latencies(max(checks, 100)), progress
        )
        if not tally.times_ns:
            raise JointrankError(f"no event was answered: {describe_failures(tally.failures)}")
        count = min(checks, len(tally.samples))
        checked = [tally.samples[place * len(tally.samples) // count] for place in range(count)]
        mismatches = [one.event.decode() for one in checked if not _agrees(server, names[0], one)]
    return {
        "connections": plan.connections,
        "rate": plan.rate,
        **percentiles(tally.times_ns),
        "events_per_s": round(len(tally.times_ns) / tally.elapsed_s, 1),
        "failures": dict(tally.failures),
        "checked": count,
        "mismatches": mismatches,
        "server_us": _server_times(tally.samples),
        "floor_us": floor_us(len(tally.samples[0].answer)),
    }


def describe_failures(failures: dict[str, int]) -> str:
    return ", ".join(f"{count:,} x {reason}" for reason, count in failures.items())


def require_clean(report: Figures) -> Figures:
    if report["mismatches"]:
        raise JointrankError(
            f"{len(report['mismatches'])} of {report['checked']} checked answers differ from "
            f"/reference, the first for the event {show(report['mismatches'][0])}"
        )
    if report["failures"]:
        raise JointrankError(f"some events failed: {describe_failures(report['failures'])}")
    return report


def floor_us(answer_bytes: int) -> float:
    """The median that this generator reports for a local server that takes no time."""
    command = [sys.executable, "-I", "-S", mirror.__file__, str(answer_bytes)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout is not None
            address = Address("127.0.0.1", int(process.stdout.readline()))
            driver = Driver(address, [b"POST / HTTP/1.1\r\n"], Plan(_FLOOR_EVENTS, duration_s=0.5))
            return float(percentiles(driver.run(fresh_events("x"), Latencies()).times_ns)["p50_us"])
        finally:
            process.kill()


def _agrees(server: RemoteServer, board: str, sample: Exchange) -> bool:
    """Every event sets the same input, so as a what-if it rebuilds its state on any copy."""
    expected = server.ask("POST", board, "/reference", sample.event)
    try:
        answer = orjson.loads(sample.answer)
        return all(answer[name] == expected[name] for name in _COMPARED)
    except (orjson.JSONDecodeError, KeyError, TypeError):
        return False


def _server_times(samples: list[Exchange]) -> dict[str, float]:
    """The medians of what the server says of itself in Server-Timing."""
    times_us = defaultdict(list)
    for sample in samples:
        for name, time_ms in _SERVER_TIMING.findall(sample.server_timing):
            times_us[name.decode()].append(float(time_ms) * 1e3)
    return {name: round(statistics.median(times), 1) for name, times in times_us.items()}


def _parsed(url: str) -> httpx.URL:
    with contextlib.suppress(httpx.InvalidURL):
        parsed = httpx.URL(url)
        plain = not (parsed.query or parsed.userinfo) and (parsed.port or 0) < 2**16
        if parsed.scheme in ("http", "https") and re.fullmatch(r"[\w.:-]+", parsed.host) and plain:
            return parsed
    raise BadInput(f"URL: {show(url)} is not a server's address, such as http://127.0.0.1:8000")
