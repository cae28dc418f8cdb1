"""Make HTTP calls on plain sockets, since httpx and `http.client` take longer than the server.

Failures are raised as httpx's errors, so that one set of rules decides on retries.
"""

import asyncio
import contextlib
import selectors
import socket
import ssl
from collections import deque
from collections.abc import Mapping
from typing import Any

import httptools
import httpx

MOST_CONNECTIONS = 100
SEND_BYTES = 2**20

_READ_BYTES = 2**16
_BODY_HEADERS = b"content-type: application/json\r\ncontent-length: %d\r\n"
_FRAMING = (b"content-length", b"transfer-encoding")
_BROKEN = (OSError, httptools.HttpParserError, httptools.HttpParserUpgrade)
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)  # these open no file


class DirectReply:
    """One reply, put together from what a socket gives. The HTTP parser calls the `on_` methods."""

    status, is_whole, keeps_alive, body = 0, False, False, b""

    def __init__(self, request: httpx.Request) -> None:
        self._request, self._parser = request, httptools.HttpResponseParser(self)
        self._headers: list[tuple[bytes, bytes]] = []
        self._parts: list[bytes] = []

    def is_ended_by(self, data: bytes) -> bool:
        """Take the next bytes, where none means that the server has hung up."""
        self._parser.feed_data(data)
        if not self.is_whole:
            if data:
                return False
            if self.status < 200 or any(name.lower() in _FRAMING for name, _ in self._headers):
                raise ConnectionError("the server hung up before its reply was whole")
        del self._parser  # it refers back to this reply, which would make a cycle
        self.body = b"".join(self._parts)
        return True

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers.append((name, value))

    def on_headers_complete(self) -> None:
        self.status = self._parser.get_status_code()

    def on_body(self, part: bytes) -> None:
        self._parts.append(part)

    def on_message_complete(self) -> None:
        self.is_whole = self.status >= 200  # a 1xx reply is followed by the real one
        self.keeps_alive = self.is_whole and self._parser.should_keep_alive()

    def response(self) -> httpx.Response:
        return httpx.Response(
            self.status, headers=self._headers, content=self.body, request=self._request
        )


class Origin:
    """One server that is reached with no proxy between, and what every request to it says."""

    def __init__(
        self,
        url: httpx.URL,
        headers: Mapping[str, str],
        timeout: httpx.Timeout,
        tls: ssl.SSLContext | None,
    ) -> None:
        self.tls = httpx.create_ssl_context(tls or True) if url.scheme == "https" else None
        self.host, self.port = url.raw_host.decode(), url.port or (443 if self.tls else 80)
        self.request = httpx.Request("GET", url)  # a response needs one, to raise for its status
        self._prefix, self.timeout = url.raw_path.decode().rstrip("/"), timeout
        always = {"host": url.netloc.decode(), "accept-encoding": "identity", **headers}
        self._headers = "".join(f"{name}: {value}\r\n" for name, value in always.items())

    def head(self, method: str, target: str, body: bytes, headers: Mapping[str, str]) -> bytes:
        """Return the part of a request that comes before its body."""
        head = f"{method} {self._prefix}{target} HTTP/1.1\r\n{self._headers}".encode()
        for name, value in headers.items():
            head += f"{name}: {value}\r\n".encode()
        if body or method in ("POST", "PUT"):
            head += _BODY_HEADERS % len(body)
        return head + b"\r\n"


class Sockets:
    """A pool of blocking sockets to one server. Any thread may use it."""

    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        self._idle = deque[tuple[socket.socket, selectors.BaseSelector]]()

    def send(self, head: bytes, body: bytes) -> DirectReply:
        (connection, watcher), is_kept = self._connection(), False
        try:
            try:
                connection.sendall(head + body[:SEND_BYTES])
                for first in range(SEND_BYTES, len(body), SEND_BYTES):  # a timeout for each
                    connection.sendall(body[first : first + SEND_BYTES])
            except ConnectionError:  # a refusal may have come early
                pass
            reply = DirectReply(self.origin.request)
            while not reply.is_ended_by(connection.recv(_READ_BYTES)):
                pass
            if is_kept := reply.keeps_alive and len(self._idle) < MOST_CONNECTIONS:
                self._idle.append((connection, watcher))
            return reply
        except _BROKEN as error:
            raise _read_error(error) from error
        finally:
            if not is_kept:
                connection.close()

    def close(self) -> None:
        with contextlib.suppress(IndexError):
            while True:
                self._idle.pop()[0].close()

    def _connection(self) -> tuple[socket.socket, selectors.BaseSelector]:
        try:
            while (idle := self._idle.pop())[1].select(0):
                idle[0].close()
            return idle
        except IndexError:
            origin = self.origin
        try:
            connection = socket.create_connection(
                (origin.host, origin.port), origin.timeout.connect
            )
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if origin.tls:
                connection = origin.tls.wrap_socket(connection, server_hostname=origin.host)
        except (OSError, UnicodeError) as error:
            raise httpx.ConnectError(str(error)) from error
        connection.settimeout(origin.timeout.read)
        return connection, _watcher_of(connection)


_Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter, selectors.BaseSelector]


class Streams:
    """A pool of asyncio streams to one server, for one event loop's tasks.

    A stream loses a refusal that comes while it is still sending, so a body must be short.
    """

    def __init__(self, origin: Origin) -> None:
        self.origin, self._idle = origin, list[_Stream]()
        self._room, self._is_closed = asyncio.Semaphore(MOST_CONNECTIONS), False

    async def send(self, head: bytes, body: bytes) -> DirectReply:
        assert len(body) <= SEND_BYTES
        async with self._room:
            reader, writer, _ = stream = await self._stream()
            reply, is_ended, is_kept = DirectReply(self.origin.request), False, False
            try:
                writer.write(head + body)
                while not is_ended:
                    async with asyncio.timeout(self.origin.timeout.read):
                        is_ended = reply.is_ended_by(await reader.read(_READ_BYTES))
                if is_kept := reply.keeps_alive and not self._is_closed:
                    self._idle.append(stream)
                return reply
            except _BROKEN as error:
                raise _read_error(error) from error
            finally:
                if not is_kept:
                    writer.transport.abort()

    async def close(self) -> None:
        self._is_closed = True
        while self._idle:
            self._idle.pop()[1].transport.abort()
        await asyncio.sleep(0)  # a transport closes its socket in the loop's next turn

    async def _stream(self) -> _Stream:
        while self._idle:
            reader, writer, watcher = idle = self._idle.pop()
            if not (writer.is_closing() or reader.at_eof() or watcher.select(0)):
                return idle
            writer.transport.abort()
        origin = self.origin
        try:
            async with asyncio.timeout(origin.timeout.connect):
                opened = await asyncio.open_connection(origin.host, origin.port, ssl=origin.tls)
        except (OSError, UnicodeError) as error:
            raise httpx.ConnectError(str(error) or "timed out") from error
        return *opened, _watcher_of(opened[1].get_extra_info("socket"))


def _watcher_of(connection: Any) -> selectors.BaseSelector:
    """Return a selector that finds an idle connection readable once the server has closed it."""
    watcher: selectors.BaseSelector = _Selector()
    watcher.register(connection, selectors.EVENT_READ)
    return watcher


def _read_error(error: Exception) -> httpx.TransportError:
    if isinstance(error, TimeoutError):
        return httpx.ReadTimeout("timed out")
    return httpx.ReadError(str(error))
