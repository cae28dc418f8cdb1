"""The plain ASGI application in front of FastAPI.

It guards, bounds and times every request, and answers events itself, because FastAPI's routing
alone would take longer than their scans.
"""

import asyncio
from typing import Any

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from jointrank.board.models import Event
from jointrank.board.reading import read_json
from jointrank.errors import Overloaded, TooLarge, Unavailable
from jointrank.service.http.access import Access
from jointrank.service.http.parsing import read_model, read_options
from jointrank.service.http.polling import BusyPoll
from jointrank.service.http.problems import problem
from jointrank.service.live.board import INLINE_BYTES
from jointrank.service.live.service import Service
from jointrank.service.live.version import PLAIN
from jointrank.service.metrics import PARSE, Stopwatch
from jointrank.service.settings import MIB

MAX_BODY_BYTES = 16 * MIB
MAX_BODIES_BYTES = 256 * MIB

BEGUN = "jointrank.begun"
"""The key in a request's scope of an event that is under way already, and of its stopwatch."""

STREAMING = "jointrank.streaming"
"""The key in the scope of a request whose reply lasts until someone ends it."""

HIT = (b"precompute", b"hit")
"""The header of an answer that was computed ahead."""

_UPLOAD_S = 60
_START_UP_S = 60
_BOARDS, _EVENTS = "/v1/boards/", "/events"
_EVENTS_ROUTE = "/v1/boards/{name}/events"
_JSON = (b"content-type", b"application/json")


class _Gone(Exception):
    """The caller hung up before its body had arrived."""


class Gateway:
    def __init__(self, service: Service, routes: ASGIApp) -> None:
        self.metrics = service.runtime.metrics
        self.busy_poll = BusyPoll(service.runtime.settings.spin_us)
        self._service, self._routes = service, routes
        self._access = Access(service.runtime.settings)
        self._bodies_bytes = 0  # of all the requests under way

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._routes(scope, receive, send)
        method, path, headers = scope["method"], scope["path"], dict(scope["headers"])
        name = path[len(_BOARDS) : -len(_EVENTS)]
        is_event = method == "POST" and path == f"{_BOARDS}{name}{_EVENTS}" and "/" not in name
        (event, watch), body = scope.get(BEGUN) or (None, Stopwatch()), b""
        try:
            if event is None:
                self._access.check(method, path, headers)
                if method in ("POST", "PUT"):
                    body = await self._read_body(headers, receive)
                if not is_event:
                    return await self._pass_on(scope, body, watch, receive, send)
                event = self.event(name, scope["query_string"], headers, body, watch)
            answer = await event
            length = (b"content-length", b"%d" % len(answer))
            reply = [_JSON, length, (b"server-timing", watch.server_timing())]
            if watch.hit:
                reply.append(HIT)
            await send({"type": "http.response.start", "status": 200, "headers": reply})
            await send({"type": "http.response.body", "body": answer})
        except _Gone:
            pass
        except Exception as error:
            if scope.get("replying"):
                raise
            await problem(error, self.metrics)(scope, receive, send)
        finally:
            self._bodies_bytes -= len(body)
            route = "events" if is_event else getattr(scope.get("route"), "name", "other")
            if STREAMING not in scope:
                self.metrics.record(route, watch)

    async def event(
        self, name: str, query: bytes, headers: dict[bytes, bytes], body: bytes, watch: Stopwatch
    ) -> bytes:
        """Check the caller, apply an event and give its answer."""
        service = self._service
        self._access.check("POST", _EVENTS_ROUTE, headers)
        if not service.started.is_set():
            await self._wait_for_start()
        live, options = service.boards[name], read_options(query) if query else PLAIN
        if len(body) <= INLINE_BYTES:
            event = Event.check(read_json(body))
        else:
            event = await read_model(Event, body, service.runtime.queues.events)
        watch.lap(PARSE)
        return await live.apply(event, body, options, watch)

    async def _pass_on(
        self, scope: Scope, body: bytes, watch: Stopwatch, receive: Receive, send: Send
    ) -> None:
        if not self._service.started.is_set() and scope["path"].startswith("/v1"):
            await self._wait_for_start()
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        async def send_noted(message: Message) -> None:
            scope["replying"] = True
            await send(message)

        scope["stopwatch"] = watch
        await self._routes(scope, receive_again, send_noted)

    async def _wait_for_start(self) -> None:
        with self._service.runtime.queues.side:
            started = asyncio.ensure_future(self._service.started.wait())
            await asyncio.wait([started], timeout=_START_UP_S)
            if started.cancel():
                raise Unavailable("boards are still loading; wait for /readyz")

    async def _read_body(self, headers: dict[bytes, Any], receive: Receive) -> bytes:
        """The whole body, counted in `_bodies_bytes`."""
        declared = int(headers.get(b"content-length", 0))
        _check_size(declared)
        message = await receive()
        body: bytes = message.get("body", b"")
        if message.get("more_body") or message["type"] != "http.request":
            body = await self._read_rest(message, receive)
        self._bodies_bytes += len(body)
        return body

    async def _read_rest(self, message: Message, receive: Receive) -> bytes:
        body = bytearray()
        try:
            async with asyncio.timeout(_UPLOAD_S):
                while message["type"] == "http.request":
                    part = message.get("body", b"")
                    body += part
                    self._bodies_bytes += len(part)
                    _check_size(len(body))
                    if self._bodies_bytes > MAX_BODIES_BYTES:
                        raise Overloaded("too many large requests are under way; try again shortly")
                    if not message.get("more_body"):
                        return bytes(body)
                    message = await receive()
        except TimeoutError:
            raise Unavailable(f"the body did not arrive within {_UPLOAD_S} s; try again") from None
        finally:
            self._bodies_bytes -= len(body)
        raise _Gone


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise TooLarge(
            f"the body has at least {size:,} bytes and the limit is {MAX_BODY_BYTES:,}; "
            "send it without spaces, or make it smaller"
        )
