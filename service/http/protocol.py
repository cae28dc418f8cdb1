"""A connection with a short cut for the fast routes.

uvicorn gives each request a task and checks each header of its reply, which takes longer than a
scan. So a small request is begun as soon as its last byte is parsed. A question nearly always ends
without waiting, and an event waits at most for its batch's commit, which resumes it. The reply is
then written at once. A request that waits for anything else, or fails, goes on as an ordinary one.
Either way the same handler does the work.
"""

import asyncio
import contextlib
import re
import types
from collections.abc import Coroutine, Generator
from typing import Any, NamedTuple, cast

from jointrank.errors import JointrankError
from jointrank.service.eager import resume
from jointrank.service.http.connection import Connection
from jointrank.service.http.gateway import BEGUN, HIT, too_slow
from jointrank.service.http.routes.fast import FastRoute, find_fast_route
from jointrank.service.live.options import Options
from jointrank.service.live.pipeline import Wait
from jointrank.service.live.thresholds import INLINE_BYTES
from jointrank.service.metrics import Stopwatch

_PLAIN_URL = re.compile(rb"([\w/-]+)(?:\?([\w=&.]*))?")  # nothing in it needs decoding
_POST = re.compile(rb"POST ([\w/-]+)")
_REPLY = (
    b"HTTP/1.1 200 OK\r\n%s: %s\r\ncontent-type: application/json\r\ncontent-length: %d\r\n"
    b"server-timing: %s\r\n\r\n%s"
)
_HIT_REPLY = _REPLY.replace(b"\r\n", b"\r\n%s: %s\r\n" % HIT, 1)
_MOST_HEADS = 16
_BLANK_LINE = b"\r\n\r\n"
# This stands for the body's length in a known head. No head can contain a blank line, and the
# brackets keep a head's own line ends from being taken for part of it.
_ANY_LENGTH = b"<" + _BLANK_LINE + b">"

_Work = Coroutine[Any, Any, bytes]
_Rest = Generator[Any, Any, bytes]
_Begun = tuple[_Rest, Stopwatch]


class _Head(NamedTuple):
    """All of a small request to a fast route but its body, once the gateway has admitted it."""

    route: FastRoute
    board: str
    options: Options


class _Parked(NamedTuple):
    """An event that waits for its commit, and that uvicorn does not know of."""

    work: _Work
    route: FastRoute
    watch: Stopwatch
    unparsed: bytes  # all of it, if its head was recognised without the parser
    wait: Wait


class FastProtocol(Connection):
    """Answers small requests to the fast routes itself, and leaves all others to uvicorn."""

    def __init__(self, *arguments: Any, **named: Any) -> None:
        super().__init__(*arguments, **named)
        self._reading: _Head | None = None  # whose body is being read
        self._body = b""
        self._turns, self._held_back = self.gateway.turns, b""  # a question that waits its turn
        self._parsed: _Head | None = None  # of the last request, if that took the short cut
        self._heads: dict[bytes, _Head] = {}  # by their text, without the body's length
        self._begun: _Begun | None = None  # of a request that is being parsed after its start
        self._parked: _Parked | None = None
        self._may_short_cut = False  # one request of each read may, so that a flood takes turns

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._descriptor = transport.get_extra_info("socket").fileno()
        self.gateway.unread.watch(self._descriptor)

    def data_received(self, data: bytes) -> None:
        if self._parked:
            self._unpark()
        if self._held_back:
            data, self._held_back = self._held_back + data, b""
        elif self._turns.is_taken and self.between_requests and _is_question(data):
            self._held_back = data
            self._turns.waiting.append(self._take_turn)
            return
        self._receive(data)

    def eof_received(self) -> bool:  # type: ignore[override]
        self._take_turn()
        self._unpark()
        return super().eof_received()

    def connection_lost(self, exc: Exception | None) -> None:
        self.gateway.unread.forget(self._descriptor)
        if self._parked:  # the pipeline finishes the event by itself
            parked, self._parked = self._parked, None
            parked.wait.wake = None
            parked.work.close()
        super().connection_lost(exc)

    def on_message_begin(self) -> None:
        if self._parked:
            self._unpark()
        super().on_message_begin()

    def _take_turn(self) -> None:
        data, self._held_back = self._held_back, b""
        if data and not self.transport.is_closing():
            self._receive(data)

    def _receive(self, data: bytes) -> None:
        """Take in some bytes, without parsing a head that is known but for its Content-Length."""
        self._may_short_cut = True
        if not self.between_requests:
            return super().data_received(data)
        text, _, body = data.partition(_BLANK_LINE)
        form = text.replace(b"ength: %d" % len(body), _ANY_LENGTH, 1)  # its L may have either case
        head = self._heads.get(form)
        if head and 0 < len(body) <= INLINE_BYTES and self._is_free():
            self._unset_keepalive_if_required()
            return self._begin(head, body, data)
        self._parsed = None
        super().data_received(data)
        is_whole = self.between_requests and self._body == body
        if self._parsed and is_whole and b"\r\ncontent-l" + _ANY_LENGTH in form.lower():
            if len(self._heads) == _MOST_HEADS:
                self._heads.clear()
            self._heads[form] = self._parsed
        return None

    def begin_request(self) -> None:
        url, parser, self._parsed = _PLAIN_URL.fullmatch(self.url), self.parser, None
        may_short_cut, self._may_short_cut = self._may_short_cut, False
        if url and parser.get_method() == b"POST" and (fast := find_fast_route(url[1].decode())):
            headers = dict(self.headers)
            length = int(headers.get(b"content-length", 0))
            if self._begun or (
                may_short_cut
                and 0 < length <= INLINE_BYTES
                and self._is_free()
                and self.gateway.is_started()
                and parser.should_keep_alive()
                and parser.get_http_version() == "1.1"
                and not self.expect_100_continue
                and self.server_state.default_headers
            ):
                with contextlib.suppress(JointrankError):  # the gateway sends the refusal
                    options = self.gateway.admit(fast[0], url[2] or b"", headers)
                    self._reading, self._body = _Head(*fast, options), b""
                    return
        super().begin_request()

    def on_body(self, body: bytes) -> None:
        if self._reading is None:
            return super().on_body(body)
        self._body += body
        return None

    def end_request(self) -> None:
        self._parsed, self._reading = self._reading, None
        if self._parsed and not self._begun:
            return self._begin(self._parsed, self._body, b"")
        if self._begun:
            begun, self._begun = self._begun, None
            self._begin_in_uvicorn(begun)
        return super().end_request()

    def shutdown(self) -> None:
        self._take_turn()
        self._unpark()
        if self._reading is not None:  # its body is on the way, so let it drain like the others
            self._reading = None
            super().begin_request()
            super().on_body(self._body)
        super().shutdown()

    def time_out(self) -> None:
        if self._parked:  # it is the disk that is slow, and not the caller
            return self._unpark()
        if self._reading is None or self.flow.write_paused:
            return super().time_out()
        self._reading = None
        self._begin_in_uvicorn((_fail(too_slow(self.gateway.settings)), Stopwatch()))
        self.cycle.keep_alive = False
        return None

    def _begin_in_uvicorn(self, begun: _Begun) -> None:
        """Give uvicorn the request being parsed, with the work that it has begun."""
        cast(dict[str, Any], self.scope)[BEGUN] = begun
        super().begin_request()

    def _is_free(self) -> bool:
        """Say whether a reply can be written now, with no earlier one outstanding."""
        return (self.cycle is None or self.cycle.response_complete) and not self.flow.write_paused

    def _begin(self, head: _Head, body: bytes, unparsed: bytes) -> None:
        route, board, options = head
        if not route.is_urgent:
            self._turns.take(self.loop)
        watch = Stopwatch()
        work = route.handler(self.gateway.service, board, options, body, watch)
        return self._advance(work, route, watch, unparsed)

    def _advance(self, work: _Work, route: FastRoute, watch: Stopwatch, unparsed: bytes) -> None:
        """Run a request until it ends or has to wait."""
        try:
            waiting = work.send(None)
        except StopIteration as done:
            return self._reply(done.value, route, watch)
        except Exception as error:
            return self._hand_over(_fail(error), watch, unparsed)
        if type(waiting) is not Wait:
            return self._hand_over(resume(work, waiting), watch, unparsed)
        self._parked = tuple.__new__(_Parked, (work, route, watch, unparsed, waiting))
        waiting.wake = self._wake
        return self._turns.give_way(self.loop)

    def _wake(self) -> None:
        """Resume a parked event, now that its commit has ended."""
        if self._parked:
            (work, route, watch, unparsed, _), self._parked = self._parked, None
            if self.transport.is_closing():
                work.close()
            else:
                self._advance(work, route, watch, unparsed)

    def _unpark(self) -> None:
        """Make a waiting event an ordinary request, before anything else uses the connection."""
        if self._parked:
            (work, _, watch, unparsed, wait), self._parked = self._parked, None
            wait.wake = None
            self._hand_over(resume(work, wait), watch, unparsed)

    def _hand_over(self, rest: _Rest, watch: Stopwatch, unparsed: bytes) -> None:
        """Give uvicorn a request whose work has begun."""
        if unparsed:
            self._begun = (rest, watch)
            super().data_received(unparsed)
        else:
            self._begin_in_uvicorn((rest, watch))
            super().end_request()

    def _reply(self, answer: bytes, route: FastRoute, watch: Stopwatch) -> None:
        reply, date = _HIT_REPLY if watch.hit else _REPLY, self.server_state.default_headers[0]
        self.transport.write(reply % (*date, len(answer), watch.server_timing(), answer))
        self.waits_since = None
        self.gateway.metrics.record(route.name, watch)
        self.gateway.note_use()


def _is_question(data: bytes) -> bool:
    """Say whether these bytes begin a request to a fast route that must take its turn."""
    fast = (line := _POST.match(data)) and find_fast_route(line[1].decode())
    return bool(fast and not fast[0].is_urgent)


@types.coroutine
def _fail(error: Exception) -> Generator[Any, Any, bytes]:
    """Return work that raises `error` when it is awaited."""
    raise error
    yield
