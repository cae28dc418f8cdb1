"""uvicorn's HTTP protocol, with a short cut for events.

uvicorn gives each request a task and checks each header of its reply, which takes longer than a
scan. So a small event is begun as soon as its last byte is parsed. Nearly always it ends without
waiting and its reply is written at once. If it must wait, or fails, it goes on as an ordinary
request. Either way the same gateway code does the work.
"""

import asyncio
import re
import types
from collections.abc import Coroutine, Generator
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from jointrank.calls import NAME_PATTERN
from jointrank.service.gateway import BEGUN, HIT, Gateway
from jointrank.service.live import INLINE_BYTES
from jointrank.service.metrics import Stopwatch

_EVENT_URL = re.compile(rb"/v1/boards/(%s)/events(?:\?([\w=&.]*))?" % NAME_PATTERN.encode())
_REPLY = (
    b"HTTP/1.1 200 OK\r\n%s: %s\r\ncontent-type: application/json\r\ncontent-length: %d\r\n"
    b"server-timing: %s\r\n\r\n%s"
)
_HIT_REPLY = _REPLY.replace(b"\r\n", b"\r\n%s: %s\r\n" % HIT, 1)


class EventProtocol(HttpToolsProtocol):
    _event: tuple[re.Match[bytes], dict[bytes, bytes]] | None = None
    _body = b""
    _busy = False
    _idle_check: asyncio.TimerHandle | None = None

    def on_headers_complete(self) -> None:
        url, parser = _EVENT_URL.fullmatch(self.url), self.parser
        if url and parser.get_method() == b"POST":
            headers = dict(self.headers)
            if (
                (self.cycle is None or self.cycle.response_complete)
                and 0 < int(headers.get(b"content-length", 0)) <= INLINE_BYTES
                and parser.should_keep_alive()
                and parser.get_http_version() == "1.1"
                and not (self.expect_100_continue or self.flow.write_paused)
                and not parser.should_upgrade()
                and self.server_state.default_headers
            ):
                self._event, self._body = (url, headers), b""
                return
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        if self._event is None:
            return super().on_body(body)
        self._body += body
        return None

    def on_message_complete(self) -> None:
        if self._event is None:
            return super().on_message_complete()
        (url, headers), self._event, watch = self._event, None, Stopwatch()
        gateway = cast(Gateway, self.config.app)
        work = gateway.event(url[1].decode(), url[2] or b"", headers, self._body, watch)
        try:
            rest = _resume(work, work.send(None))
        except StopIteration as done:
            answer, date = done.value, self.server_state.default_headers[0]
            reply = _HIT_REPLY if watch.hit else _REPLY
            self.transport.write(reply % (*date, len(answer), watch.server_timing(), answer))
            gateway.metrics.record("events", watch)
            self._busy = True
            if self._idle_check is None:
                self._close_if_idle()
            return None
        except Exception as error:
            rest = _fail(error)
        cast(dict[str, Any], self.scope)[BEGUN] = (rest, watch)
        super().on_headers_complete()
        return super().on_message_complete()

    def shutdown(self) -> None:
        if self._event is not None:  # its body is on the way, so let it drain like the others
            self._event = None
            super().on_headers_complete()
            super().on_body(self._body)
        super().shutdown()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._idle_check:
            self._idle_check.cancel()
        super().connection_lost(exc)

    def _close_if_idle(self) -> None:
        """In place of uvicorn's keep-alive timer, which is set anew for every request."""
        self._idle_check = None
        if self._busy:
            self._busy = False
            self._idle_check = self.loop.call_later(self.timeout_keep_alive, self._close_if_idle)
        elif not self.timeout_keep_alive_task and (not self.cycle or self.cycle.response_complete):
            self.transport.close()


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
