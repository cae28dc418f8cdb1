"""Run a service under uvicorn, from the bound socket to the drain."""

import asyncio
import contextlib
import copy
import gc
import logging
import os
import socket
import ssl
import sys
from collections.abc import Iterator, Mapping
from typing import Any, cast

import uvicorn
from uvicorn.server import ServerState

from jointrank.errors import BadInput, Unavailable
from jointrank.service.http.admission import make_room_for
from jointrank.service.http.app import create_app
from jointrank.service.http.connection import Connection
from jointrank.service.http.gateway import STREAMING, Gateway
from jointrank.service.http.protocol import FastProtocol
from jointrank.service.http.rehearsal import Rehearsal
from jointrank.service.live.service import Service
from jointrank.service.settings import Settings

FAULT_EXIT_STATUS = 3

_SWITCH_INTERVAL_S = 0.00005  # how long a busy worker thread may keep the event loop waiting
_KEPT_FREE_BYTES = 32 * 2**20
_BACKLOG = 2048
_STREAM_GRACE_S = 0.5
_STOP_S = 2

log = logging.getLogger("jointrank")


def listen(settings: Settings) -> socket.socket:
    """Take the port now, so that a clash shows before any slow work."""
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family, backlog=_BACKLOG)
    except OSError as error:
        raise Unavailable(
            f"cannot listen on {settings.host} port {settings.port} ({error.strerror}); "
            "choose another --host or --port"
        ) from None


class Server(uvicorn.Server):
    """uvicorn's server, which also starts the service, drains it and closes it."""

    def __init__(self, service: Service) -> None:
        self._service, settings = service, service.runtime.settings
        # The short cut logs nothing, and runs outside any task, which a network client may need.
        short_cut = not (settings.access_log or service.runtime.store.shared)
        self._gateway = create_app(service)
        self._gateway.admission.limit = make_room_for(settings.max_connections)
        config = uvicorn.Config(
            self._gateway,
            http=FastProtocol if short_cut else Connection,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=settings.access_log,
            proxy_headers=False,
            server_header=False,
            backlog=_BACKLOG,
            timeout_keep_alive=75,  # longer than most proxies keep an idle connection
            timeout_graceful_shutdown=settings.drain_s,
            ssl_certfile=settings.ssl_certfile,
            ssl_keyfile=settings.ssl_keyfile,
            ssl_keyfile_password=settings.ssl_keyfile_password,
            ssl_ca_certs=settings.ssl_ca_certs,
            ssl_cert_reqs=ssl.CERT_REQUIRED if settings.ssl_ca_certs else ssl.CERT_NONE,
        )
        try:
            config.load()
        except OSError as error:
            raise BadInput(f"TLS cannot be set up ({error}); check the --ssl files") from None
        super().__init__(config)
        if settings.on_fault == "exit":
            service.runtime.engines.on_fault = self.stop

    def stop(self) -> None:
        self.should_exit = True

    async def serve_boards(
        self, listener: socket.socket, files: Mapping[str, Any], *, examples: bool = False
    ) -> None:
        """Answer probes at once, requests when the boards are warm, and drain when told to stop."""
        starting = asyncio.create_task(self._start(listener, files, examples))
        try:
            await self.serve([listener])
            if starting.done():
                starting.result()
        finally:
            starting.cancel()
            await self._service.boards.pipeline.finish()
            await self._service.runtime.close()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._service.draining.set()
        self._service.streams.close()
        asyncio.get_running_loop().call_later(_STREAM_GRACE_S, self._drop_streams)
        log.info("Finishing the requests under way")
        await super().shutdown(sockets)
        if cancelled := self.server_state.tasks:  # their threads stop at the next stop point
            await asyncio.wait(cancelled, timeout=_STOP_S)

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        # uvicorn would raise the signal again afterwards, before the store is closed.
        with super().capture_signals():
            yield
            self._captured_signals.clear()

    def _drop_streams(self) -> None:
        """Abort the open streams, since a reader that has stopped would hold up the drain."""
        for connection in list(self.server_state.connections):
            if STREAMING in (getattr(connection, "scope", None) or ()):
                connection.transport.abort()

    async def _start(
        self, listener: socket.socket, files: Mapping[str, Any], examples: bool
    ) -> None:
        host, port = listener.getsockname()[:2]
        scheme, host = "https" if self.config.ssl else "http", f"[{host}]" if ":" in host else host
        try:
            await self._service.start(files, examples=examples)
            count = len(await self._service.runtime.store.boards())
        except BaseException:
            self.stop()
            raise
        self.on_ready()
        if (runtime := self._service.runtime).settings.rehearse_s:
            runtime.spawn(Rehearsal(self._service, self._gateway, self._private_protocol).run())
        log.info("Serving %d board%s at %s://%s:%d", count, "s" * (count != 1), scheme, host, port)
        if runtime.is_compiling and self._service.warming:
            await asyncio.wait([self._service.warming])
            gc.freeze()  # what the compiler has made since `on_ready`

    def _private_protocol(self, gateway: Gateway) -> asyncio.Protocol:
        """Make the protocol for a connection that the server neither counts nor logs."""
        config, state = copy.copy(self.config), ServerState()
        config.app = config.loaded_app = gateway
        state.default_headers = self.server_state.default_headers
        protocol: Any = cast(Any, config.http_protocol_class)(config, state, {})
        protocol.access_log = False
        return cast(asyncio.Protocol, protocol)

    def on_ready(self) -> None:
        """Tune the interpreter for short, even response times."""
        gc.collect()
        gc.freeze()
        gc.set_threshold(20_000, 4, 200)  # a full pass walks every board, and holds up events
        sys.setswitchinterval(_SWITCH_INTERVAL_S)
        # Make and free one large block, since glibc then keeps twice that much free memory. With
        # less, each large question would have to fault its scratch memory in again.
        bytes(_KEPT_FREE_BYTES // 2)


def leave_if_stuck(service: Service) -> None:
    """End the process without the clean-up that would wait for a hung launch or a compiler."""
    degraded, settings = service.runtime.engines.degraded, service.runtime.settings
    if degraded or service.runtime.is_compiling or not service.started.is_set():
        logging.shutdown()
        os._exit(FAULT_EXIT_STATUS if degraded and settings.on_fault == "exit" else 0)
