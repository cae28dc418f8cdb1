"""The plain ASGI application in front of FastAPI.

It guards, bounds and times every request, and calls the fast routes itself.
"""

import asyncio
from time import perf_counter
from typing import Any

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from jointrank.board.long_json import MAX_VALUES
from jointrank.errors import BadInput, NotJson, Overloaded, TooLarge, Unavailable
from jointrank.service.http.access import Access, is_reading
from jointrank.service.http.admission import Admission
from jointrank.service.http.parsing import read_options
from jointrank.service.http.polling import BusyPoll
from jointrank.service.http.problems import problem
from jointrank.service.http.routes.fast import FastRoute, find_fast_route
from jointrank.service.http.turns import Turns
from jointrank.service.http.unread import Unread
from jointrank.service.live.memory import Claim
from jointrank.service.live.options import PLAIN, Options
from jointrank.service.live.service import Service
from jointrank.service.metrics import Stopwatch
from jointrank.service.settings import MIB, Settings

MAX_BODY_BYTES = 16 * MIB
MAX_BODIES_BYTES = 256 * MIB

UPLOAD_PATH = "/v1/samples"
"""The one path whose route reads the body itself, as it arrives."""

BEGUN = "jointrank.begun"
"""A key in a request's scope. It holds a fast route that has begun already, and its stopwatch."""

STREAMING = "jointrank.streaming"
"""A key in a request's scope. It marks a reply that lasts until someone ends it."""

ON_HANG_UP = "jointrank.on_hang_up"
"""A key in the scope of a request that changes nothing. It holds the call that stops the work."""

HIT = (b"precompute", b"hit")
"""The header of an answer that was computed ahead."""

_START_UP_S = 60
_PARSED_PER_BYTE, _PARSED_PER_VALUE = 3, 400  # for its JSON, its model and what is compiled of it
_JSON = (b"content-type", b"application/json")


class _Gone(Exception):
    """The caller hung up before its body had arrived."""


class Gateway:
    def __init__(self, service: Service, routes: ASGIApp) -> None:
        settings, self.metrics = service.runtime.settings, service.runtime.metrics
        self.busy_poll = BusyPoll(settings.spin_us if service.runtime.engines.gpu else 0)
        self.settings, self.turns, self.unread = settings, Turns(), Unread()
        service.boards.pipeline.more_may_come = self.unread.exists
        self.admission = Admission(settings.max_connections, self.metrics)
        self.was_used, self.used_at = asyncio.Event(), 0.0
        self.service, self._routes, self._memory = service, routes, service.runtime.memory
        self._access = Access(settings)
        self.is_started = service.started.is_set
        self._bodies_bytes = 0  # of all the requests under way

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._routes(scope, receive, send)
        method, path, headers = scope["method"], scope["path"], dict(scope["headers"])
        fast = find_fast_route(path) if method == "POST" else None
        (work, watch), body = scope.get(BEGUN) or (None, Stopwatch()), b""
        is_use, is_read, claim = work is not None, True, Claim(self._memory, "body")
        if is_reading(method, path) and (task := asyncio.current_task()):
            scope[ON_HANG_UP] = task.cancel
        try:
            if work is None:
                self._access.check(method, path, headers)
                is_use = path.startswith(("/v1/boards/", "/v1/tickets", "/v1/exposure"))
                if method in ("POST", "PUT") and path != UPLOAD_PATH:
                    is_read = False
                    (body, parsed_bytes), is_read = await self._read_body(headers, receive), True
                    await claim.grow_to(parsed_bytes)
                if fast is None:
                    return await self._pass_on(scope, body, watch, receive, send)
                if not self.is_started():
                    await self._wait_for_start()
                route, name = fast
                options = self.admit(route, scope["query_string"], headers)
                work = route.handler(self.service, name, options, body, watch)
            answer = await work
            length = (b"content-length", b"%d" % len(answer))
            reply = [_JSON, length, (b"server-timing", watch.server_timing())]
            if watch.hit:
                reply.append(HIT)
            await send({"type": "http.response.start", "status": 200, "headers": reply})
            await send({"type": "http.response.body", "body": answer})
        except _Gone:
            pass
        except asyncio.CancelledError:  # the caller has hung up, or the drain has ended
            if self.service.draining.is_set() and not scope.get("replying"):
                late = Unavailable("the server shut down before this was done; try again")
                await problem(late, self.metrics)(scope, receive, send)
        except Exception as error:
            if scope.get("replying"):
                raise
            refusal = problem(error, self.metrics)
            if not is_read and isinstance(error, Unavailable):
                refusal.headers["connection"] = "close"
            await refusal(scope, receive, send)
        finally:
            claim.release()
            self._bodies_bytes -= len(body)
            if is_use:
                self.note_use()
            if STREAMING not in scope:
                served = fast[0] if fast else scope.get("route")
                self.metrics.record(getattr(served, "name", "other"), watch)

    def note_use(self) -> None:
        """Note that a caller has used a board, so that the host stays warm for the next."""
        self.used_at = perf_counter()
        self.was_used.set()
        self.busy_poll.extend()

    def admit(self, route: FastRoute, query: bytes, headers: dict[bytes, bytes]) -> Options:
        """Check the caller of a fast route, and return the request's options.

        The outcome depends only on the request line and headers, so a connection may keep it.
        """
        assert self.is_started()
        self._access.check("POST", route.path, headers)
        if b"if-match" in headers:
            raise BadInput("If-Match: it is for PUT and DELETE; give the event an `if_version`")
        return read_options(query, route.options) if query else PLAIN

    async def _pass_on(
        self, scope: Scope, body: bytes, watch: Stopwatch, receive: Receive, send: Send
    ) -> None:
        """Hand a request to FastAPI, and note in its scope when the reply begins."""
        if not self.is_started() and scope["path"].startswith("/v1"):
            await self._wait_for_start()

        async def send_noted(message: Message) -> None:
            scope["replying"] = True
            await send(message)

        scope["stopwatch"], scope["body"] = watch, body
        await self._routes(scope, receive, send_noted)

    async def _wait_for_start(self) -> None:
        with self.service.runtime.queues.common.side:
            started = asyncio.ensure_future(self.service.started.wait())
            await asyncio.wait([started], timeout=_START_UP_S)
            if started.cancel():
                raise Unavailable("boards are still loading; wait for /readyz")

    async def _read_body(self, headers: dict[bytes, Any], receive: Receive) -> tuple[bytes, int]:
        """Return the whole body, counted in `_bodies_bytes`, and about its size once parsed."""
        declared = int(headers.get(b"content-length", 0))
        _check_size(declared)
        parts, size, commas = [], 0, 0
        try:
            async with asyncio.timeout(self.settings.body_timeout_s):
                while (message := await receive())["type"] == "http.request":
                    parts.append(part := message.get("body", b""))
                    size, commas = size + len(part), commas + part.count(b",")
                    self._bodies_bytes += len(part)
                    _check_size(size)
                    if not message.get("more_body"):
                        break
                    if self._bodies_bytes > min(MAX_BODIES_BYTES, self._memory.most_claim_bytes):
                        raise Overloaded("too many large requests are under way; try again shortly")
                else:
                    raise _Gone
        except TimeoutError:
            raise too_slow(self.settings) from None
        finally:
            self._bodies_bytes -= size
        if size < declared:
            raise NotJson(
                f"only {size:,} of the body's {declared:,} bytes were read; send it again"
            )
        body = await asyncio.to_thread(b"".join, parts) if size > MIB else b"".join(parts)
        self._bodies_bytes += size
        return body, _PARSED_PER_BYTE * size + _PARSED_PER_VALUE * min(commas, MAX_VALUES)


def too_slow(settings: Settings) -> Unavailable:
    """Return the error for a body that did not arrive in time."""
    return Unavailable(f"the body did not arrive within {settings.body_timeout_s:g} s; try again")


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise TooLarge(
            f"the body has at least {size:,} bytes and the limit is {MAX_BODY_BYTES:,}; "
            "send it without spaces, or make it smaller"
        )
