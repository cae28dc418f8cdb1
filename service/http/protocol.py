"""A connection with a short cut for the fast routes.

uvicorn gives each request a task and checks each header of its reply, which takes longer than a
scan. So a small request is begun as soon as its last byte is parsed. Nearly always it ends without
waiting and its reply is written at once. If it must wait, or fails, it goes on as an ordinary
request. Either way the same handler does the work.
"""

import re
import types
from collections.abc import Coroutine, Generator
from typing import Any, NamedTuple, cast

from jointrank.service.http.connection import Connection
from jointrank.service.http.gateway import BEGUN, HIT, too_slow
from jointrank.service.http.routes.fast import FastRoute, find_fast_route
from jointrank.service.live.board import INLINE_BYTES
from jointrank.service.metrics import Stopwatch

_PLAIN_URL = re.compile(rb"([\w/-]+)(?:\?([\w=&.]*))?")  # nothing in it needs decoding
_POST = re.compile(rb"POST ([\w/-]+)")
_REPLY = (
    b"HTTP/1.1 200 OK\r\n%s: %s\r\ncontent-type: application/json\r\ncontent-length: %d\r\n"
    b"server-timing: %s\r\n\r\n%s"
)
_HIT_REPLY = _REPLY.replace(b"\r\n", b"\r\n%s: %s\r\n" % HIT, 1)
_MOST_HEADS = 16

_Begun = tuple[Generator[Any, Any, bytes], Stopwatch]


class _Head(NamedTuple):
    """All of a small request to a fast route but its body."""

    route: FastRoute
    board: str
    query: bytes
    headers: dict[bytes, bytes]
    length: int


class FastProtocol(Connection):
    def __init__(self, *arguments: Any, **named: Any) -> None:
        super().__init__(*arguments, **named)
        self._reading: _Head | None = None  # whose body is being read
        self._body = b""
        self._turns, self._held_back = self.gateway.turns, b""  # a question that waits its turn
        self._parsed: _Head | None = None  # of the last request, if that took the short cut
        self._heads: dict[bytes, _Head] = {}
        self._begun: _Begun | None = None
        self._may_cut = False  # one request of each read may, so that a flood takes turns

    def data_received(self, data: bytes) -> None:
        if self._held_back:
            data, self._held_back = self._held_back + data, b""
        elif self._turns.is_taken and self.between_requests and _is_question(data):
            self._held_back = data
            self._turns.waiting.append(self._take_turn)
            return
        self._receive(data)

    def eof_received(self) -> bool:  # type: ignore[override]
        self._take_turn()
        return super().eof_received()

    def _take_turn(self) -> None:
        data, self._held_back = self._held_back, b""
        if data and not self.transport.is_closing():
            self._receive(data)

    def _receive(self, data: bytes) -> None:
        """A client's requests have the same few heads, so each is parsed only once."""
        self._may_cut = True
        if not self.between_requests:
            return super().data_received(data)
        text, _, body = data.partition(b"\r\n\r\n")
        head = self._heads.get(text)
        if head and head.length == len(body) and self._is_free():
            self._unset_keepalive_if_required()
            self._begun = self._begin(head, body)
            if self._begun is None:
                return None
        self._parsed = None
        super().data_received(data)
        if self._parsed and self.between_requests and self._body == body:
            if len(self._heads) == _MOST_HEADS:
                self._heads.clear()
            self._heads[text] = self._parsed
        return None

    def begin_request(self) -> None:
        url, parser, self._parsed = _PLAIN_URL.fullmatch(self.url), self.parser, None
        may_cut, self._may_cut = self._may_cut, False
        if url and parser.get_method() == b"POST" and (fast := find_fast_route(url[1].decode())):
            headers = dict(self.headers)
            length = int(headers.get(b"content-length", 0))
            if self._begun or (
                may_cut
                and 0 < length <= INLINE_BYTES
                and self._is_free()
                and self.gateway.is_started()
                and parser.should_keep_alive()
                and parser.get_http_version() == "1.1"
                and not self.expect_100_continue
                and self.server_state.default_headers
            ):
                self._reading, self._body = _Head(*fast, url[2] or b"", headers, length), b""
                return
        super().begin_request()

    def on_body(self, body: bytes) -> None:
        if self._reading is None:
            return super().on_body(body)
        self._body += body
        return None

    def end_request(self) -> None:
        self._parsed, self._reading = self._reading, None
        if self._parsed:
            begun, self._begun = self._begun or self._begin(self._parsed, self._body), None
            if begun is None:
                return
            self._go_on(begun)
        super().end_request()

    def shutdown(self) -> None:
        self._take_turn()
        if self._reading is not None:  # its body is on the way, so let it drain like the others
            self._reading = None
            super().begin_request()
            super().on_body(self._body)
        super().shutdown()

    def time_out(self) -> None:
        if self._reading is None or self.flow.write_paused:
            return super().time_out()
        self._reading = None
        self._go_on((_fail(too_slow(self.gateway.settings)), Stopwatch()))
        self.cycle.keep_alive = False
        return None

    def _go_on(self, begun: _Begun) -> None:
        """Finish as an ordinary request."""
        cast(dict[str, Any], self.scope)[BEGUN] = begun
        super().begin_request()

    def _is_free(self) -> bool:
        return (self.cycle is None or self.cycle.response_complete) and not self.flow.write_paused

    def _begin(self, head: _Head, body: bytes) -> _Begun | None:
        """Answer a request, or give what is left to do."""
        gateway, watch = self.gateway, Stopwatch()
        route, board, query, headers, _ = head
        if not route.is_urgent:
            self._turns.take(self.loop)
        try:
            work = gateway.begin(route, board, query, headers, body, watch)
            return _resume(work, work.send(None)), watch
        except StopIteration as done:
            answer, date = done.value, self.server_state.default_headers[0]
        except Exception as error:
            return _fail(error), watch
        reply = _HIT_REPLY if watch.hit else _REPLY
        self.transport.write(reply % (*date, len(answer), watch.server_timing(), answer))
        gateway.metrics.record(route.name, watch)
        gateway.note_use()
        self.waits_since = None
        return None


def _is_question(data: bytes) -> bool:
    fast = (line := _POST.match(data)) and find_fast_route(line[1].decode())
    return bool(fast and not fast[0].is_urgent)


@types.coroutine
def _resume(work: Coroutine[Any, Any, bytes], waiting: Any) -> Generator[Any, Any, bytes]:
    """Await a coroutine that has already run up to its first wait."""
    while True:
        try:
            try:
                yield waiting
            except BaseException as error:
                waiting = work.throw(error)
            else:
                waiting = work.send(None)
        except StopIteration as done:
            return cast(bytes, done.value)


@types.coroutine
def _fail(error: Exception) -> Generator[Any, Any, bytes]:
    raise error
    yield
