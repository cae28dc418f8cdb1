"""uvicorn's HTTP protocol, with bounds on what one caller's connection may hold.

It rests on uvicorn's internals, which is why `pyproject.toml` pins that package's version.
"""

import asyncio
from collections import deque
from typing import Any, cast

import httptools
from uvicorn.protocols.http.flow_control import FlowControl
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from jointrank.service.http.gateway import ON_HANG_UP, STREAMING, Gateway
from jointrank.service.http.hang_ups import HangUpProbe

_PIECE_BYTES = 2**13  # parsed at a time, so that a flood of requests is read as it is answered
_MAX_HEAD_BYTES = 2**17
_CHECKS_PER_TIMEOUT = 4


class _Flow(FlowControl):
    """Flow control that reads nothing more from the socket while some bytes are unparsed."""

    unparsed = memoryview(b"")

    def resume_reading(self) -> None:
        if not self.unparsed:
            super().resume_reading()


class Connection(HttpToolsProtocol):
    """One caller's connection. It limits the size of a head, read-ahead and idle time."""

    flow: _Flow

    def __init__(self, *arguments: Any, **named: Any) -> None:
        super().__init__(*arguments, **named)
        self.gateway = cast(Gateway, self.config.app)
        self.between_requests = True
        self.waits_since: float | None = None  # for the caller; None after any progress
        self._head_bytes: int | None = None  # while a head is being read
        self._offers_upgrade = self._input_has_ended = False
        self._unanswered = deque[RequestResponseCycle]()
        self._unsent_bytes = 0
        self._timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.flow = _Flow(transport)
        self.gateway.admission.enter(transport)
        self._check_timeouts()

    def connection_lost(self, exc: Exception | None) -> None:
        self.gateway.admission.leave(self.transport)
        if self._timer:
            self._timer.cancel()
        for cycle in self._unanswered:
            cycle.disconnected = True
            cycle.message_event.set()
            if stop := cast(dict[str, Any], cycle.scope).get(ON_HANG_UP):
                stop()
        self._unanswered.clear()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        unparsed = self.flow.unparsed
        self.flow.unparsed = memoryview(bytes(unparsed) + data if unparsed else data)
        self._parse()

    def eof_received(self) -> bool:  # type: ignore[override]
        """Say whether to stay open, as a caller that has only stopped sending is owed answers."""
        self._input_has_ended = True
        if self.scheme == "https" or not self._owes_answer():
            return False
        first = self._unanswered[0]
        if STREAMING in first.scope:
            return False
        HangUpProbe(self.transport, self._unanswered, self.loop)
        return True

    def on_message_begin(self) -> None:
        self.between_requests, self._head_bytes, self.waits_since = False, 0, None
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._head_bytes = self.waits_since = None
        self.gateway.admission.heard_from(self.transport)
        self._offers_upgrade = self.parser.should_upgrade()
        if not self._offers_upgrade:
            self.begin_request()

    def on_message_complete(self) -> None:
        self.between_requests = True
        if not self._offers_upgrade:
            self.end_request()

    def begin_request(self) -> None:
        """Give uvicorn a request whose head has been read. `FastProtocol` may keep it instead."""
        super().on_headers_complete()
        self._unanswered.append(self.cycle)

    def end_request(self) -> None:
        super().on_message_complete()

    def on_response_complete(self) -> None:
        self.waits_since = None
        if self._unanswered:
            self._unanswered.popleft()
        if self._input_has_ended and not self._owes_answer():
            self.transport.close()
        super().on_response_complete()
        if not self.between_requests:  # the next has begun, so the connection is not idle
            self._unset_keepalive_if_required()
        if self.flow.unparsed:
            self._parse()
            self.flow.resume_reading()

    def _owes_answer(self) -> bool:
        return bool(self._unanswered) and not self._unanswered[0].more_body

    def _parse(self) -> None:
        flow = self.flow
        while flow.unparsed and not self.pipeline and not self.transport.is_closing():
            piece, flow.unparsed = flow.unparsed[:_PIECE_BYTES], flow.unparsed[_PIECE_BYTES:]
            try:
                self.parser.feed_data(piece)
            except httptools.HttpParserUpgrade as offer:
                self._decline_upgrade(piece[offer.args[0] :])
            except httptools.HttpParserError:
                self.send_400_response("This is not a valid HTTP/1.1 request.")
            if self._head_bytes is not None:
                self._head_bytes += len(piece)
                if self._head_bytes > _MAX_HEAD_BYTES:
                    self.send_400_response(f"The request's head is over {_MAX_HEAD_BYTES:,} bytes.")
        if flow.unparsed:
            flow.pause_reading()

    def _decline_upgrade(self, rest: memoryview) -> None:
        """Parse a request again without `Upgrade`, which made the parser skip its body."""
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        kept = [b"%s: %s\r\n" % header for header in self.headers if header[0] != b"upgrade"]
        if len(kept) == len(self.headers):
            return self.send_400_response("This server is no proxy.")
        head = b"%s %s HTTP/%s\r\n%s\r\n" % (method, self.url, version, b"".join(kept))
        self.parser = httptools.HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn has it
        self.flow.unparsed = memoryview(head + rest + self.flow.unparsed)
        return None

    def _check_timeouts(self) -> None:
        """Close the connection if its caller has kept it waiting too long."""
        settings, now = self.gateway.settings, self.loop.time()
        unsent, self._unsent_bytes = self._unsent_bytes, self.transport.get_write_buffer_size()
        is_our_turn = self._unanswered and not self._unsent_bytes  # or the gateway times its body
        if self.waits_since is None or is_our_turn or self._unsent_bytes < unsent:
            self.waits_since = now
        if self._unsent_bytes:
            limit_s = settings.body_timeout_s
        elif self._head_bytes is not None or self.gateway.admission.is_silent(self.transport):
            limit_s = settings.head_timeout_s
        else:
            limit_s = self.timeout_keep_alive if self.between_requests else settings.body_timeout_s
        shortest_s = min(settings.head_timeout_s, settings.body_timeout_s, self.timeout_keep_alive)
        self._timer = self.loop.call_later(shortest_s / _CHECKS_PER_TIMEOUT, self._check_timeouts)
        if now - self.waits_since >= limit_s:
            self.time_out()

    def time_out(self) -> None:
        self.transport.abort()
