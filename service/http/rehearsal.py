"""Keep the host warm for the next event, by answering made-up ones while there is no real work.

Within a few idle milliseconds the processor's caches lose the code and data that an event needs,
and it then takes five times as long. So a private twin of the service is sent a whole event about
once a millisecond, through the same kind of socket, protocol, handler, engine and store.
"""

import asyncio
import contextlib
import itertools
import logging
import re
import secrets
import socket
from collections.abc import AsyncIterator, Callable
from time import perf_counter

from starlette.responses import Response

from jointrank.errors import JointrankError, Unavailable
from jointrank.service.http.gateway import Gateway
from jointrank.service.live.service import Service
from jointrank.service.live.twin import Twin, TwinBoard, open_twin
from jointrank.service.metrics import DEVICE

_GAP_S = 0.001  # from the end of one to the start of the next
_BUSY_GAP_S, _EMPTY_GAP_S = 0.002, 0.1
_CONNECT_S, _RETRY_S = 0.1, 60
_ROUND = 10_000  # rehearsals between two looks at which boards are the latest

# The last header differs each time, so that the parser is rehearsed too.
_REQUEST = (
    b"POST /v1/boards/%s/events HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer %s\r\n"
    b"content-type: application/json\r\ncontent-length: %d\r\nrehearsal: %d\r\n\r\n%s"
)
_LENGTH = re.compile(rb"content-length: (\d+)")

log = logging.getLogger("jointrank")

_Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class Rehearsal:
    """Sends made-up events to a twin of the service while the real one is idle.

    `protocol_for` makes the server's protocol for a connection to the twin's gateway.
    """

    def __init__(
        self,
        service: Service,
        gateway: Gateway,
        protocol_for: Callable[[Gateway], asyncio.Protocol],
    ) -> None:
        self._service, self._gateway, self._protocol_for = service, gateway, protocol_for
        self._runtime, self._key = service.runtime, secrets.token_hex()
        queues = service.runtime.queues
        self._real_work = [queue for queue in queues if queue is not queues.background]

    async def run(self) -> None:
        """Rehearse from each use of a board until `--rehearse-s` has passed."""
        gateway = self._gateway
        gateway.note_use()
        while self._runtime.engines.gpu:
            await gateway.was_used.wait()
            try:
                async with open_twin(self._service, self._key) as twin, self._connect(twin) as ends:
                    await self._rehearse(twin, ends)
            except (JointrankError, OSError, EOFError) as error:
                log.warning(
                    "Rehearsals stop for %d s, so events may be slower: %s", _RETRY_S, error
                )
                await asyncio.sleep(_RETRY_S)
            if not self._is_wanted():
                gateway.was_used.clear()

    def _is_wanted(self) -> bool:
        idle_s, runtime = perf_counter() - self._gateway.used_at, self._runtime
        is_up = runtime.engines.gpu is not None and not self._service.draining.is_set()
        return is_up and idle_s < runtime.settings.rehearse_s

    async def _rehearse(self, twin: Twin, connection: _Connection) -> None:
        boards: list[TwinBoard] = []
        metrics, twin_metrics = self._runtime.metrics, twin.service.runtime.metrics
        for number in itertools.count():
            await self._gateway.busy_poll.lull(_GAP_S)
            if not self._is_wanted():
                return
            if any(queue.depth for queue in self._real_work):
                await asyncio.sleep(_BUSY_GAP_S)
            elif not boards or number % _ROUND == 0:
                boards = await twin.boards()
                await asyncio.sleep(0 if boards else _EMPTY_GAP_S)
            else:
                before_s = twin_metrics.seconds_in(DEVICE)
                await self._send(connection, boards[number % len(boards)], number)
                metrics.rehearsals += 1
                metrics.rehearsal_device_seconds += twin_metrics.seconds_in(DEVICE) - before_s

    async def _send(self, connection: _Connection, board: TwinBoard, number: int) -> None:
        reader, writer = connection
        body = b'{"id":"%d","inputs":{%s:1.%06d}}' % (number, board.first_input, number % 10**6)
        writer.write(_REQUEST % (board.name.encode(), self._key.encode(), len(body), number, body))
        head = await reader.readuntil(b"\r\n\r\n")
        length = _LENGTH.search(head)
        reply = await reader.readexactly(int(length[1]) if length else 0)
        if not head.startswith(b"HTTP/1.1 200"):
            raise Unavailable(reply.decode(errors="replace"))

    @contextlib.asynccontextmanager
    async def _connect(self, twin: Twin) -> AsyncIterator[_Connection]:
        gateway, (near, far) = Gateway(twin.service, Response(None, 404)), _tcp_pair()
        loop = asyncio.get_running_loop()
        await loop.connect_accepted_socket(lambda: self._protocol_for(gateway), far)
        reader, writer = await asyncio.open_connection(sock=near)
        with contextlib.closing(writer):
            yield reader, writer


def _tcp_pair() -> tuple[socket.socket, socket.socket]:
    """Connect two sockets by TCP, since the kernel's code for it grows cold like any other."""
    with contextlib.ExitStack() as opened, socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(_CONNECT_S)
        near = opened.enter_context(socket.create_connection(listener.getsockname(), _CONNECT_S))
        far, caller = listener.accept()
        opened.enter_context(far)
        if caller != near.getsockname():
            raise Unavailable("another program connected to the port for rehearsals")
        opened.pop_all()
    return near, far
