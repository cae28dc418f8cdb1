"""Send prepared requests over raw sockets, and time each answer.

One thread drives every connection, and an answer is only framed, never decoded. A full HTTP
client would cost more than the server that it measures.
"""

import math
import os
import select
import socket
import ssl
import time
from array import array
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import httptools

from jointrank.errors import Unavailable

MAX_CONNECTIONS = 512  # `select` has the finest timeout, and takes no descriptor past 1023

_SPIN_NS = 1_000_000  # a sleep can overrun by up to this much, which would count as latency
_QUICK_NS = 1_500_000  # while answers come this fast, we stay awake for them
_TICK_NS = 200_000_000
_GIVE_UP_AFTER = 100  # failures in a row
give_way = getattr(os, "sched_yield", lambda: None)  # to a server that shares this core


class Address(NamedTuple):
    host: str
    port: int
    tls: bool = False


class Plan(NamedTuple):
    """The run ends at `events` or after `duration_s`, whichever comes first."""

    events: int
    duration_s: float = math.inf
    connections: int = 1
    rate: float | None = None  # events a second; without one, each answer prompts the next event
    timeout_s: float = 10.0
    sleeps: bool = False  # while it waits for an answer, however quick the last one was


class Exchange(NamedTuple):
    event: bytes
    answer: bytes
    server_timing: bytes


@dataclass
class Latencies:
    """`samples` stays between `keep` and twice that, evenly spread over the run."""

    keep: int = 0
    times_ns: "array[int]" = field(default_factory=lambda: array("q"))
    failures: Counter[str] = field(default_factory=Counter)
    samples: list[Exchange] = field(default_factory=list)
    elapsed_s: float = 0.0
    stride: int = 1
    failures_in_a_row: int = 0

    def answered(self, time_ns: int, connection: "KeepAlive") -> None:
        if self.keep and len(self.times_ns) % self.stride == 0:
            self.samples.append(Exchange(connection.event, connection.body, connection.timing))
            if len(self.samples) == 2 * self.keep:
                self.samples, self.stride = self.samples[::2], 2 * self.stride
        self.times_ns.append(time_ns)
        self.failures_in_a_row = 0

    def failed(self, reason: str) -> None:
        self.failures[reason] += 1
        self.failures_in_a_row += 1


class KeepAlive:
    """A keep-alive connection with at most one request in flight.

    `head` is its requests up to their Content-Length header.
    """

    def __init__(self, address: Address, head: bytes, timeout_s: float) -> None:
        self.head = head
        self._request = head.replace(b"%", b"%%") + b"Content-Length: %d\r\n\r\n%s"
        try:
            self.socket = socket.create_connection(address[:2], timeout_s)
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if address.tls:
                context = ssl.create_default_context()
                self.socket = context.wrap_socket(self.socket, server_hostname=address.host)
        except OSError as error:
            raise Unavailable(f"cannot connect to {address.host}:{address.port}: {error}") from None
        self.socket.setblocking(False)
        self.parser = httptools.HttpResponseParser(self)
        self.event = self.body = self.timing = b""
        self.began_ns = self.sent_ns = self.status = 0
        self.reusable = True

    def send(self, event: bytes) -> None:
        self.event, self.status, self.body, self.timing = event, 0, b"", b""
        self.socket.sendall(self._request % (len(event), event))

    def on_header(self, name: bytes, value: bytes) -> None:
        if name.lower() == b"server-timing":
            self.timing = value

    def on_body(self, body: bytes) -> None:
        self.body += body

    def on_message_complete(self) -> None:
        self.status, self.reusable = self.parser.get_status_code(), self.parser.should_keep_alive()

    def receive(self) -> bool:
        """Read what has come, and say whether the connection still works."""
        try:
            data = self.socket.recv(65_536)
            self.parser.feed_data(data)
        except (BlockingIOError, ssl.SSLWantReadError):
            return True
        except (OSError, httptools.HttpParserError):
            return False
        return bool(data)


class Driver:
    """The connections take `heads` in turn. See `KeepAlive`."""

    def __init__(self, address: Address, heads: Sequence[bytes], plan: Plan) -> None:
        self._address, self._heads, self._plan = address, heads, plan
        self._open: dict[socket.socket, KeepAlive] = {}
        self._idle: list[KeepAlive] = []

    def run(
        self,
        events: Iterator[bytes],
        tally: Latencies,
        progress: Callable[[int], object] | None = None,
    ) -> Latencies:
        try:
            for number in range(self._plan.connections):
                self._connect(self._heads[number % len(self._heads)])
            self._loop(events, tally, progress)
        finally:
            while self._open:
                self._open.popitem()[0].close()
            self._idle.clear()
        return tally

    def _loop(
        self, events: Iterator[bytes], tally: Latencies, progress: Callable[[int], object] | None
    ) -> None:
        clock, idle, plan = time.perf_counter_ns, self._idle, self._plan
        gap_ns = 1e9 / plan.rate if plan.rate else 0.0
        start_ns = tick_ns = clock()
        end_ns = start_ns + plan.duration_s * 1e9
        sent, wanted, awake_ns = 0, plan.events, 0
        while sent < wanted or len(idle) < plan.connections:
            now_ns, wait_ns = clock(), _TICK_NS
            if now_ns >= end_ns or tally.failures_in_a_row >= _GIVE_UP_AFTER:
                wanted = sent
                if len(idle) == plan.connections:
                    break
            while idle and sent < wanted:
                due_ns = start_ns + int(sent * gap_ns)
                if due_ns > now_ns:
                    wait_ns = min(max(due_ns - now_ns - _SPIN_NS, 0), wait_ns)
                    break
                # At a fixed rate, an event that waits for a connection is already being timed.
                self._send(idle.pop(), next(events), due_ns if gap_ns else clock(), tally)
                sent += 1
                if not plan.sleeps and tally.times_ns and tally.times_ns[-1] < _QUICK_NS:
                    awake_ns = now_ns + _QUICK_NS
            if now_ns < awake_ns:
                wait_ns = 0
                give_way()
            for ready in select.select(self._open, (), (), wait_ns / 1e9)[0]:
                self._read(self._open[ready], tally)
            if now_ns >= tick_ns:
                tick_ns = now_ns + _TICK_NS
                self._expire(now_ns, tally)
                if progress:
                    progress(sent)
        tally.elapsed_s = max(clock() - start_ns, sent * gap_ns) / 1e9  # the last event's turn too

    def _connect(self, head: bytes) -> None:
        connection = KeepAlive(self._address, head, self._plan.timeout_s)
        self._open[connection.socket] = connection
        self._idle.append(connection)

    def _replace(self, connection: KeepAlive) -> None:
        del self._open[connection.socket]
        connection.socket.close()
        self._connect(connection.head)

    def _send(self, connection: KeepAlive, event: bytes, began_ns: int, tally: Latencies) -> None:
        connection.began_ns = began_ns
        try:
            connection.send(event)
        except OSError:
            tally.failed("connection lost")
            self._replace(connection)
        connection.sent_ns = time.perf_counter_ns()

    def _read(self, connection: KeepAlive, tally: Latencies) -> None:
        works = connection.receive()
        if not connection.sent_ns:  # a server may close a connection that it finds idle
            if not works:
                self._idle.remove(connection)
                self._replace(connection)
            return
        if connection.status == 200:
            tally.answered(time.perf_counter_ns() - connection.began_ns, connection)
        elif connection.status:
            tally.failed(f"status {connection.status}")
        elif works:
            return
        else:
            tally.failed("connection lost")
        connection.sent_ns = 0
        if works and connection.reusable:
            self._idle.append(connection)
        else:
            self._replace(connection)

    def _expire(self, now_ns: int, tally: Latencies) -> None:
        oldest_ns = now_ns - self._plan.timeout_s * 1e9
        for connection in [one for one in self._open.values() if 0 < one.sent_ns < oldest_ns]:
            tally.failed("timed out")
            tally.failures_in_a_row = _GIVE_UP_AFTER
            self._replace(connection)
