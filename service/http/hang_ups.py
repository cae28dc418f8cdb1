"""Tell a caller that has hung up from one that has only finished sending.

The two look alike until something is written, which the first answers with a reset. Every reply
begins with the same nine bytes, so those can be sent ahead, one at a time, while it is worked on.
"""

import asyncio
import socket
from collections import deque
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import RequestResponseCycle

from jointrank.service.http.gateway import ON_HANG_UP

_REPLY_PREFIX = b"HTTP/1.1 "
_LOOK_S = 0.2


class _ProbingTransport:
    """Stands in for a reply's transport, and leaves out what was sent ahead."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._sent, self._looks = transport, 0, 0

    def probe(self) -> None:
        """Send the next byte if it is due. The gaps double, so the nine last about a minute."""
        self._looks += 1
        if self._sent < len(_REPLY_PREFIX) and self._looks >= 2**self._sent:
            self._transport.write(_REPLY_PREFIX[self._sent : self._sent + 1])
            self._sent += 1

    def write(self, data: bytes) -> None:
        sent, self._sent = self._sent, 0
        self._transport.write(data[sent:])

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)


class HangUpProbe:
    """Aborts a connection whose input has ended, once its other end proves to be gone."""

    def __init__(
        self,
        transport: asyncio.Transport,
        unanswered: deque[RequestResponseCycle],
        loop: asyncio.AbstractEventLoop,
    ) -> None:
        self._transport, self._unanswered, self._loop = transport, unanswered, loop
        loop.call_later(_LOOK_S, self._look)

    def _look(self) -> None:
        transport = self._transport
        if transport.is_closing() or not self._unanswered:
            return
        if transport.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            transport.abort()
            return
        cycle = self._unanswered[0]
        if ON_HANG_UP in cycle.scope and not cycle.response_started:
            if cycle.transport is transport:
                cycle.transport = cast(asyncio.Transport, _ProbingTransport(transport))
            cast(_ProbingTransport, cycle.transport).probe()
        self._loop.call_later(_LOOK_S, self._look)
