"""The HTTP clients. Only the waiting differs: requests are in `requests`, retries in `retries`."""

import asyncio
import functools
import inspect
import math
import os
import re
import ssl
import time
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, Unpack
from urllib.request import getproxies

import httpx

from jointrank.answers import Answer, HistoryEntry
from jointrank.client import requests
from jointrank.client.direct import (
    MOST_CONNECTIONS,
    SEND_BYTES,
    DirectReply,
    Origin,
    Sockets,
    Streams,
)
from jointrank.client.requests import AnswerOptions, Call
from jointrank.client.retries import Attempts
from jointrank.client.stream import Follower
from jointrank.errors import BadInput, show
from jointrank.units import plain_number

P = ParamSpec("P")
T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])
Http = TypeVar("Http", httpx.Client, httpx.AsyncClient)
Pool = TypeVar("Pool", Sockets, Streams)

_CONNECT_S = 5.0
_SILENT_STREAM_S = 60.0  # several of the server's keep-alive comments
_RECONNECTS = 20
_HISTORY_PAGE = 1000
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_NO_PROXY = dict.fromkeys(f"all://{host}" for host in ("localhost", "127.0.0.1", "[::1]"))


class _Connection(Generic[Http, Pool]):
    _http_class: type[Http]
    _pool_class: type[Pool]

    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        *,
        key: str | None = None,
        timeout_s: float = 30.0,
        retries: int = 5,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        """Prepare to call the server at `url`. No connection is made yet.

        `key` defaults to `JOINTRANK_API_KEY`. `timeout_s` bounds each wait for the network.
        """
        timeout_s, retries = plain_number(timeout_s), plain_number(retries)
        if not isinstance(timeout_s, int | float) or not 0 < timeout_s < math.inf:
            raise BadInput(f"timeout_s: must be a finite number above 0 (got {show(timeout_s)})")
        if not isinstance(retries, int) or retries < 0:
            raise BadInput(f"retries: must be a whole number from 0 (got {show(retries)})")
        self.url, self._retries = _check_url(url), retries
        self._http: Http = self._http_class(
            base_url=self.url,
            headers=_authorization(key),
            timeout=httpx.Timeout(timeout_s, connect=min(timeout_s, _CONNECT_S)),
            limits=httpx.Limits(
                max_connections=MOST_CONNECTIONS, max_keepalive_connections=MOST_CONNECTIONS
            ),
            verify=tls or True,
            mounts=_NO_PROXY,
        )
        parts, headers = httpx.URL(self.url), _authorization(key)
        is_direct = parts.host in _LOOPBACK or not getproxies().keys() & {"all", parts.scheme}
        origin = Origin(parts, headers, self._http.timeout, tls)
        self._direct: Pool | None = self._pool_class(origin) if is_direct else None

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.url!r})"

    def _begin(self, call: Call[T]) -> Attempts[T]:
        if self._http.is_closed:
            raise BadInput("this client is closed; make a new one")
        return Attempts(call, self.url, self._retries)

    def _request(self, call: Call[Any], target: str) -> httpx.Request:
        headers = {"content-type": "application/json"} if call.body else {}
        headers |= call.headers
        return self._http.build_request(call.method, target, content=call.body, headers=headers)

    def _begin_stream(
        self, name: str, reconnects: int, options: AnswerOptions
    ) -> tuple[httpx.Request, Follower]:
        attempts = self._begin(requests.stream(name, options))
        request = self._request(attempts.call, attempts.target())
        timeouts = request.extensions["timeout"]
        timeouts["read"] = max(timeouts["read"], _SILENT_STREAM_S)
        return request, Follower(attempts, reconnects)


def _check_url(url: str) -> str:
    try:
        parts = httpx.URL(url)
    except (httpx.InvalidURL, TypeError, UnicodeError):
        parts = httpx.URL()
    if "@" in str(url):
        raise BadInput("url: holds a user name or password; give the key as `key`")
    if parts.scheme not in ("http", "https") or not parts.host or parts.query or parts.fragment:
        raise BadInput(f"url: must look like 'http://127.0.0.1:8000' (got {show(url)})")
    return str(parts).rstrip("/")


def _authorization(given: str | None) -> dict[str, str]:
    key = (os.environ.get("JOINTRANK_API_KEY", "") if given is None else given).strip()
    if not re.fullmatch("[!-~]*", key):
        source = "JOINTRANK_API_KEY" if given is None else "key"
        raise BadInput(f"{source}: holds a space or non-ASCII text; give the key alone")
    return {"authorization": f"Bearer {key}"} if key else {}


def _named_after(describe: Callable[..., Any], method: F) -> F:
    """Give a method the name, text and parameters of its call, for `help` and notebooks."""
    signature = inspect.signature(describe)
    self = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    functools.update_wrapper(method, describe)
    method.__dict__["__signature__"] = signature.replace(
        parameters=[self, *signature.parameters.values()],
        return_annotation=signature.return_annotation.__args__[0],
    )
    return method


def _result(attempts: Attempts[T], reply: DirectReply) -> T | Call[T]:
    """Read a direct reply. A plain success needs no `httpx.Response`, which is slow to make."""
    if reply.status == 200 and not attempts.call.tagged:
        return attempts.read(reply.body)
    return attempts.result(reply.response())


def _blocking(describe: Callable[P, Call[T]]) -> Callable[Concatenate["Client", P], T]:
    def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        step: T | Call[T] = describe(*args, **kwargs)
        while isinstance(step, Call):
            step = make(self, step)
        return step

    def make(self: "Client", call: Call[T]) -> T | Call[T]:
        attempts = self._begin(call)
        while True:
            target = attempts.target()
            try:
                if not self._direct:
                    return attempts.result(self._http.send(self._request(call, target)))
                head = self._direct.origin.head(call.method, target, call.body, call.headers)
                return _result(attempts, self._direct.send(head, call.body))
            except httpx.HTTPError as failure:
                time.sleep(attempts.pause_s(failure))

    return _named_after(describe, method)


def _awaitable(
    describe: Callable[P, Call[T]], *, reads_files: bool = False
) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    async def method(self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        begin = functools.partial(describe, *args, **kwargs)
        step: T | Call[T] = await asyncio.to_thread(begin) if reads_files else begin()
        while isinstance(step, Call):
            step = await make(self, step)
        return step

    async def make(self: "AsyncClient", call: Call[T]) -> T | Call[T]:
        attempts = self._begin(call)
        while True:
            target = attempts.target()
            try:
                if not self._direct or len(call.body) > SEND_BYTES:
                    return attempts.result(await self._http.send(self._request(call, target)))
                head = self._direct.origin.head(call.method, target, call.body, call.headers)
                return _result(attempts, await self._direct.send(head, call.body))
            except httpx.HTTPError as failure:
                await asyncio.sleep(attempts.pause_s(failure))

    return _named_after(describe, method)


class Client(_Connection[httpx.Client, Sockets]):
    """A client of a jointrank server, which threads may share. It raises only `JointrankError`s."""

    _http_class, _pool_class = httpx.Client, Sockets

    boards = _blocking(requests.boards)
    put = _blocking(requests.put)
    upload = _blocking(requests.upload)
    uploaded = _blocking(requests.uploaded)
    samples = _blocking(requests.samples)
    board = _blocking(requests.board)
    board_and_version = _blocking(requests.board_and_version)
    delete = _blocking(requests.delete)
    apply = _blocking(requests.apply)
    anchor = _blocking(requests.anchor)
    ranking = _blocking(requests.ranking)
    what_if = _blocking(requests.what_if)
    reference = _blocking(requests.reference)
    query = _blocking(requests.query)
    tickets = _blocking(requests.tickets)
    exposure = _blocking(requests.exposure)
    cascade = _blocking(requests.cascade)
    distributions = _blocking(requests.distributions)
    distributions_csv = _blocking(requests.distributions_csv)
    outline = _blocking(requests.outline)
    sheet = _blocking(requests.sheet)
    precompute = _blocking(requests.precompute)
    set_precompute = _blocking(requests.set_precompute)
    history = _blocking(requests.history)
    drop_history = _blocking(requests.drop_history)
    selftest = _blocking(requests.selftest)
    readiness = _blocking(requests.readiness)
    metrics = _blocking(requests.metrics)

    def iter_history(self, name: str, *, after: int = 0) -> Generator[HistoryEntry, None, None]:
        """Yield every retained version beyond `after`, fetching a page at a time."""
        start: int | None = after
        while start is not None:
            page = self.history(name, after=start, limit=_HISTORY_PAGE)
            yield from page.events
            start = page.next

    def follow(
        self, name: str, *, reconnects: int = _RECONNECTS, **options: Unpack[AnswerOptions]
    ) -> Generator[Answer, None, None]:
        """Yield the current answer and then each new one. A slow reader skips versions.

        A broken stream resumes at the present, unless `reconnects` attempts in a row fail.
        """
        request, follower = self._begin_stream(name, reconnects, options)
        while not self._http.is_closed:
            failure = None
            try:
                response = self._http.send(request, stream=True)
                try:
                    if not response.is_success:
                        response.read()
                    follower.connected(response)
                    for chunk in response.iter_bytes():
                        yield from follower.feed(chunk)
                finally:
                    response.close()
            except httpx.HTTPError as error:
                failure = error
            time.sleep(follower.pause_s(failure))

    def close(self) -> None:
        self._http.close()
        if self._direct:
            self._direct.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_Connection[httpx.AsyncClient, Streams]):
    """A client with the methods of `Client`, for asyncio. One event loop's tasks may share it."""

    _http_class, _pool_class = httpx.AsyncClient, Streams

    boards = _awaitable(requests.boards)
    put = _awaitable(requests.put, reads_files=True)
    upload = _awaitable(requests.upload, reads_files=True)
    uploaded = _awaitable(requests.uploaded)
    samples = _awaitable(requests.samples)
    board = _awaitable(requests.board)
    board_and_version = _awaitable(requests.board_and_version)
    delete = _awaitable(requests.delete)
    apply = _awaitable(requests.apply)
    anchor = _awaitable(requests.anchor)
    ranking = _awaitable(requests.ranking)
    what_if = _awaitable(requests.what_if)
    reference = _awaitable(requests.reference)
    query = _awaitable(requests.query)
    tickets = _awaitable(requests.tickets)
    exposure = _awaitable(requests.exposure)
    cascade = _awaitable(requests.cascade)
    distributions = _awaitable(requests.distributions)
    distributions_csv = _awaitable(requests.distributions_csv)
    outline = _awaitable(requests.outline)
    sheet = _awaitable(requests.sheet)
    precompute = _awaitable(requests.precompute)
    set_precompute = _awaitable(requests.set_precompute)
    history = _awaitable(requests.history)
    drop_history = _awaitable(requests.drop_history)
    selftest = _awaitable(requests.selftest)
    readiness = _awaitable(requests.readiness)
    metrics = _awaitable(requests.metrics)

    async def iter_history(
        self, name: str, *, after: int = 0
    ) -> AsyncGenerator[HistoryEntry, None]:
        """Yield every retained version beyond `after`, fetching a page at a time."""
        start: int | None = after
        while start is not None:
            page = await self.history(name, after=start, limit=_HISTORY_PAGE)
            for entry in page.events:
                yield entry
            start = page.next

    async def follow(
        self, name: str, *, reconnects: int = _RECONNECTS, **options: Unpack[AnswerOptions]
    ) -> AsyncGenerator[Answer, None]:
        """Yield the current answer and then each new one. A slow reader skips versions."""
        request, follower = self._begin_stream(name, reconnects, options)
        while not self._http.is_closed:
            failure = None
            try:
                response = await self._http.send(request, stream=True)
                try:
                    if not response.is_success:
                        await response.aread()
                    follower.connected(response)
                    async for chunk in response.aiter_bytes():
                        for answer in follower.feed(chunk):
                            yield answer
                finally:
                    await response.aclose()
            except httpx.HTTPError as error:
                failure = error
            await asyncio.sleep(follower.pause_s(failure))

    async def aclose(self) -> None:
        await self._http.aclose()
        if self._direct:
            await self._direct.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
