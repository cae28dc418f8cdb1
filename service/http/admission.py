"""Bound the number of connections, below the number of files that the process may open."""

import asyncio
import contextlib
import logging
from time import monotonic

from jointrank.errors import Overloaded
from jointrank.service.http.problems import problem
from jointrank.service.metrics import Metrics

_OTHER_FILES = 128  # for the store, the GPU, the caches and the connections being refused
_WARN_EVERY_S = 60
_REFUSAL = b"HTTP/1.1 503 Service Unavailable\r\nconnection: close\r\n%s\r\n%s"

log = logging.getLogger("jointrank")


def make_room_for(connections: int) -> int:
    """Raise the soft limit on open files, and return how many of these connections it allows."""
    try:
        import resource
    except ImportError:  # Windows has no such limit
        return connections
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = connections + _OTHER_FILES
    if 0 <= soft < wanted:
        with contextlib.suppress(ValueError, OSError):
            raised = min(wanted, hard) if hard >= 0 else wanted
            resource.setrlimit(resource.RLIMIT_NOFILE, (raised, hard))
            soft = raised
    if 0 <= soft < wanted:
        connections = max(1, soft - _OTHER_FILES)
        log.warning(
            "Only %d connections fit the limit on open files; raise `ulimit -n`", connections
        )
    return connections


class Admission:
    """Counts open connections. Past the limit, it turns away the oldest that has asked nothing."""

    def __init__(self, limit: int, metrics: Metrics) -> None:
        self.limit, self._metrics = limit, metrics
        self.open: set[asyncio.Transport] = set()
        self._silent: dict[asyncio.Transport, None] = {}  # oldest first
        self._warn_at = 0.0

    def enter(self, transport: asyncio.Transport) -> None:
        self.open.add(transport)
        self._silent[transport] = None
        if len(self.open) > self.limit:
            self._turn_away(next(iter(self._silent)))

    def heard_from(self, transport: asyncio.Transport) -> None:
        """Note that a connection has sent a request, so that it is never turned away."""
        self._silent.pop(transport, None)

    def is_silent(self, transport: asyncio.Transport) -> bool:
        return transport in self._silent

    def leave(self, transport: asyncio.Transport) -> None:
        self.open.discard(transport)
        self._silent.pop(transport, None)

    def _turn_away(self, transport: asyncio.Transport) -> None:
        reason = f"{self.limit:,} connections are open, which is the limit"
        remedy = "close some, or raise --max-connections"
        if monotonic() >= self._warn_at:
            self._warn_at = monotonic() + _WARN_EVERY_S
            log.warning("Callers are turned away: %s; %s", reason, remedy)
        reply = problem(Overloaded(f"{reason}; {remedy}"), self._metrics)
        headers = b"".join(b"%s: %s\r\n" % header for header in reply.raw_headers)
        self.leave(transport)
        transport.write(_REFUSAL % (headers, reply.body))
        transport.close()
