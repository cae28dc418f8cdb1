"""Plain calls on the standard library's connections, which cost a quarter of what httpx's do.

It raises httpx's errors, so that one set of rules decides on retries.
"""

import contextlib
import http.client
import selectors
import ssl
from collections import deque
from collections.abc import Mapping

import httpx

_MOST_IDLE = 100
_JSON = {"content-type": "application/json"}


class DirectConnections:
    """To one server, with no proxy between. Any thread may call it."""

    def __init__(
        self,
        url: httpx.URL,
        headers: Mapping[str, str],
        timeout: httpx.Timeout,
        tls: ssl.SSLContext | None,
    ) -> None:
        self._address, self._prefix = url.netloc.decode(), url.raw_path.decode().rstrip("/")
        self._headers, self._timeout = dict(headers), timeout
        self._tls = httpx.create_ssl_context(tls or True) if url.scheme == "https" else None
        self._request = httpx.Request("GET", url)  # a response needs one, to raise for its status
        self._idle = deque[http.client.HTTPConnection]()

    def send(self, method: str, target: str, body: bytes | None) -> httpx.Response:
        connection, headers = self._connection(), self._headers | _JSON if body else self._headers
        with contextlib.ExitStack() as unless_kept:
            unless_kept.callback(connection.close)
            try:
                with contextlib.suppress(ConnectionError):  # a refusal may have come early
                    connection.request(method, self._prefix + target, body, headers)
                reply = connection.getresponse()
                content = reply.read()
            except (OSError, http.client.HTTPException) as error:
                kind = httpx.ReadTimeout if isinstance(error, TimeoutError) else httpx.ReadError
                raise kind(str(error)) from error
            if connection.sock and len(self._idle) < _MOST_IDLE:
                unless_kept.pop_all()
                self._idle.append(connection)
        replied = [(k.encode("latin-1"), v.encode("latin-1")) for k, v in reply.getheaders()]
        return httpx.Response(reply.status, headers=replied, content=content, request=self._request)

    def close(self) -> None:
        with contextlib.suppress(IndexError):
            while True:
                self._idle.pop().close()

    def _connection(self) -> http.client.HTTPConnection:
        with contextlib.suppress(IndexError):
            while _was_closed(connection := self._idle.pop()):
                connection.close()
            return connection
        seconds = self._timeout.connect
        connection = (
            http.client.HTTPSConnection(self._address, timeout=seconds, context=self._tls)
            if self._tls
            else http.client.HTTPConnection(self._address, timeout=seconds)
        )
        try:
            connection.connect()
        except (OSError, UnicodeError) as error:
            connection.close()
            raise httpx.ConnectError(str(error)) from error
        connection.sock.settimeout(self._timeout.read)
        return connection


def _was_closed(idle: http.client.HTTPConnection) -> bool:
    with selectors.DefaultSelector() as selector:
        selector.register(idle.sock, selectors.EVENT_READ)
        return bool(selector.select(0))
