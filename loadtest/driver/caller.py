"""One request at a time, by a caller that stays awake and can keep itself warm."""

import contextlib
import selectors
import socket
import time
from collections.abc import Callable, Iterator

from jointrank.errors import JointrankError, Unavailable, show
from jointrank.loadtest.driver.wire import Address, KeepAlive, give_way

_TIMEOUT_S = 120


class Caller:
    """`head` is a request up to its Content-Length header."""

    def __init__(self, address: Address, head: bytes) -> None:
        self._connection = KeepAlive(address, head, _TIMEOUT_S)

    def __call__(self, body: bytes) -> bytes:
        self.send(body)
        return self.receive()

    def send(self, body: bytes) -> None:
        self._connection.send(body)

    def has_reply(self) -> bool:
        """Whether one has begun to arrive."""
        with selectors.DefaultSelector() as selector:
            selector.register(self._connection.socket, selectors.EVENT_READ)
            return bool(selector.select(0))

    def receive(self) -> bytes:
        connection, deadline = self._connection, time.monotonic() + _TIMEOUT_S
        while connection.receive() and not connection.status and time.monotonic() < deadline:
            give_way()
        if not connection.status:
            raise Unavailable("the server gave no answer")
        if connection.status != 200:
            raise JointrankError(f"status {connection.status}: {show(connection.body.decode())}")
        return connection.body

    def close(self) -> None:
        self._connection.socket.close()


@contextlib.contextmanager
def self_talk(head: bytes, body: bytes, answer: bytes) -> Iterator[Callable[[], None]]:
    """A call that goes through this exchange with this thread at both ends, and no server."""
    reply = b"HTTP/1.1 200 OK\r\nserver-timing: -\r\ncontent-length: %d\r\n\r\n" % len(answer)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        caller = Caller(Address(*listener.getsockname()), head)
        far, _ = listener.accept()

    def exchange() -> None:
        caller.send(body)
        far.recv(65_536)
        far.sendall(reply + answer)
        caller.receive()

    with far, contextlib.closing(caller):
        far.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        yield exchange
