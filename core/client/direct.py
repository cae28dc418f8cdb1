"""Make HTTP calls on plain sockets, since httpx and `http.client` take longer than the server.

Failures are raised as httpx's errors, so that one set of rules decides on retries.
"""

import contextlib
import selectors
import socket
import ssl
from collections import deque
from collections.abc import Mapping

import httptools
import httpx

_MOST_IDLE = 100
_READ_BYTES, _SEND_BYTES = 2**16, 2**20
_BODY_HEADERS = b"content-type: application/json\r\ncontent-length: %d\r\n"
_FRAMING = (b"content-length", b"transfer-encoding")


class DirectReply:
    """One reply, read whole from a socket. The HTTP parser calls the `on_` methods."""

    def __init__(self, connection: socket.socket, request: httpx.Request) -> None:
        self.status, self.is_whole, self.keeps_alive = 0, False, False
        self._request, self._parser = request, httptools.HttpResponseParser(self)
        self._headers: list[tuple[bytes, bytes]] = []
        self._parts: list[bytes] = []
        while not self.is_whole and (data := connection.recv(_READ_BYTES)):
            self._parser.feed_data(data)
        if not self.is_whole and (
            self.status < 200 or any(name.lower() in _FRAMING for name, _ in self._headers)
        ):
            raise ConnectionError("the server hung up before its reply was whole")
        del self._parser  # it refers back to this reply, which would make a cycle
        self.body = b"".join(self._parts)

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


class DirectConnections:
    """A pool of sockets to one server, with no proxy between. Any thread may use it."""

    def __init__(
        self,
        url: httpx.URL,
        headers: Mapping[str, str],
        timeout: httpx.Timeout,
        tls: ssl.SSLContext | None,
    ) -> None:
        self._tls = httpx.create_ssl_context(tls or True) if url.scheme == "https" else None
        self._address = (url.raw_host.decode(), url.port or (443 if self._tls else 80))
        self._prefix, self._timeout = url.raw_path.decode().rstrip("/"), timeout
        always = {"host": url.netloc.decode(), "accept-encoding": "identity", **headers}
        self._headers = "".join(f"{name}: {value}\r\n" for name, value in always.items())
        self._request = httpx.Request("GET", url)  # a response needs one, to raise for its status
        self._idle = deque[socket.socket]()

    def send(
        self, method: str, target: str, body: bytes | None, headers: Mapping[str, str]
    ) -> DirectReply:
        head = f"{method} {self._prefix}{target} HTTP/1.1\r\n{self._headers}".encode()
        for name, value in headers.items():
            head += f"{name}: {value}\r\n".encode()
        body = body or b""
        if body or method in ("POST", "PUT"):
            head += _BODY_HEADERS % len(body)
        connection, is_kept = self._connection(), False
        try:
            with contextlib.suppress(ConnectionError):  # a refusal may have come early
                connection.sendall(head + b"\r\n" + body[:_SEND_BYTES])
                for first in range(_SEND_BYTES, len(body), _SEND_BYTES):  # a timeout for each
                    connection.sendall(body[first : first + _SEND_BYTES])
            reply = DirectReply(connection, self._request)
            if is_kept := reply.keeps_alive and len(self._idle) < _MOST_IDLE:
                self._idle.append(connection)
            return reply
        except (OSError, httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            kind = httpx.ReadTimeout if isinstance(error, TimeoutError) else httpx.ReadError
            raise kind(str(error)) from error
        finally:
            if not is_kept:
                connection.close()

    def close(self) -> None:
        with contextlib.suppress(IndexError):
            while True:
                self._idle.pop().close()

    def _connection(self) -> socket.socket:
        with contextlib.suppress(IndexError):
            while _was_closed(connection := self._idle.pop()):
                connection.close()
            return connection
        try:
            connection = socket.create_connection(self._address, self._timeout.connect)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self._tls:
                connection = self._tls.wrap_socket(connection, server_hostname=self._address[0])
        except (OSError, UnicodeError) as error:
            raise httpx.ConnectError(str(error)) from error
        connection.settimeout(self._timeout.read)
        return connection


def _was_closed(idle: socket.socket) -> bool:
    with selectors.DefaultSelector() as selector:
        selector.register(idle, selectors.EVENT_READ)
        return bool(selector.select(0))
