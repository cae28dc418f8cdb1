"""The HTTP rows: a real server in its own process, with its store on, over loopback."""

import contextlib
import math
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import httpx

from jointrank.caches import cache_folder
from jointrank.engine.protocol import Engine
from jointrank.errors import JointrankError
from jointrank.loadtest.bench.session import BenchSession, require_same
from jointrank.loadtest.driver.caller import Caller
from jointrank.loadtest.driver.load import RemoteServer, require_clean, run_load
from jointrank.loadtest.driver.wire import Plan
from jointrank.loadtest.timing import Figures
from jointrank.loadtest.workloads import Document, servers
from jointrank.scanner import Scanner

_START_LIMIT_S, _STOP_LIMIT_S = 180, 10
_CHECKS = 10
_DESCRIPTORS = 4096
_MAY_DIFFER = {"board", "version", "versions", "engine"}


def measure_load(
    session: BenchSession,
    server: RemoteServer,
    events: int,
    connections: int,
    rate: int | None = None,
    boards: int = 1,
) -> Figures:
    """Send events to copies of `servers`. With several connections, the caller sleeps."""
    document, scale = session.settings.sized(servers()), session.settings.scale
    limit_s = max(20 * scale if session.on_gpu else 2 * scale, 0.2)
    plan = Plan(math.ceil(events * scale), limit_s, connections, rate, sleeps=connections > 1)
    return require_clean(run_load(server, document, plan, _CHECKS, boards=boards))


class RemoteBoard(NamedTuple):
    server: RemoteServer
    name: str
    reference: Engine

    @classmethod
    @contextlib.contextmanager
    def scratch(
        cls, session: BenchSession, server: RemoteServer, document: Document
    ) -> Iterator["RemoteBoard"]:
        with server.scratch_board(document) as name:
            yield cls(server, name, session.reference)

    def caller(self, route: str) -> contextlib.closing[Caller]:
        return contextlib.closing(Caller(self.server.address, self.server.head(self.name, route)))

    def check(self, answer: Figures, ask: Callable[[Scanner], Any]) -> None:
        """`answer` must be what `ask` gets from the CPU engine, on the board as it now stands."""
        document = self.server.ask("GET", self.name)
        with Scanner(document, engine=self.reference, name=self.name) as scanner:
            wanted = ask(scanner).model_dump(exclude_unset=True, exclude=_MAY_DIFFER)
        require_same(answer, wanted)


@contextlib.contextmanager
def running_server(
    engine: str, device: int = 0, *options: str, compiled: bool = True
) -> Iterator[str]:
    """Its URL. It has a new data folder, and no setting of the user's but the compile caches.

    Without `compiled`, it has no cache of GPU kernels.
    """
    _allow_many_connections()
    with tempfile.TemporaryDirectory(prefix="jointrank-bench-") as folder:
        data, log, port = Path(folder, "data"), Path(folder, "log"), _free_port()
        (data / "cache").mkdir(parents=True)
        for kind in ("numba", "kernels") if compiled else ("numba",):
            if cache_folder(kind).is_dir():
                (data / "cache" / kind).symlink_to(cache_folder(kind).resolve())
        command = [sys.executable, "-m", "jointrank.service", "serve", "servers"]
        command += ["--engine", engine, "--device", str(device)]
        command += ["--host", "127.0.0.1", "--port", str(port), "--data", str(data), *options]
        environment = {k: v for k, v in os.environ.items() if not k.startswith("JOINTRANK_")}
        environment |= {} if compiled else {"CUDA_CACHE_DISABLE": "1"}
        with log.open("wb") as output:
            process = subprocess.Popen(command, stdout=output, stderr=output, env=environment)
        try:
            url = f"http://127.0.0.1:{port}"
            _await_ready(url, process, log)
            yield url
        finally:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_STOP_LIMIT_S)
            process.kill()
            process.wait()


def _allow_many_connections() -> None:
    import resource  # only the benchmark needs it, and Windows has none

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _DESCRIPTORS:
        wanted = _DESCRIPTORS if hard < 0 else min(_DESCRIPTORS, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def _await_ready(url: str, process: subprocess.Popen[bytes], log: Path) -> None:
    """Wait until the server is ready and has finished compiling, which would disturb its times."""
    deadline = time.monotonic() + _START_LIMIT_S
    with httpx.Client(trust_env=False) as http:
        while process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(httpx.TransportError):
                is_ready = http.get(f"{url}/readyz").is_success
                if is_ready and "\njointrank_compiling 0" in http.get(f"{url}/metrics").text:
                    return
            time.sleep(0.1)
    raise JointrankError(f"the server did not start: {log.read_text(errors='replace')[-1500:]}")
