"""The HTTP rows: a real server in its own process, with its store on, over loopback."""

import contextlib
import math
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import httpx

from jointrank.caches import cache_folder
from jointrank.errors import JointrankError
from jointrank.loadtest.bench.session import BenchSession, attempt
from jointrank.loadtest.driver.load import RemoteServer, require_clean, run_load
from jointrank.loadtest.driver.wire import Plan
from jointrank.loadtest.timing import Figures
from jointrank.loadtest.workloads import servers

_START_LIMIT_S, _STOP_LIMIT_S = 180, 10
_CHECKS = 10


def measure_http(session: BenchSession) -> Figures:
    document, scale = session.settings.sized(servers()), session.settings.scale
    limit_s = 20 * scale if session.on_gpu else 2 * scale

    def measure(
        server: RemoteServer, events: int, connections: int, rate: int | None = None
    ) -> Figures:
        plan = Plan(math.ceil(events * scale), max(limit_s, 0.2), connections, rate)
        return require_clean(run_load(server, document, plan, _CHECKS))

    with (
        running_server(session.engine.name, session.settings.device) as url,
        RemoteServer(url) as server,
    ):
        return {
            "one": attempt(partial(measure, server, 5000, 1)),
            "sixteen": attempt(partial(measure, server, 10_000, 16)),
            "paced": attempt(partial(measure, server, 2000, 1, 1000 if session.on_gpu else 5)),
            "sparse": attempt(partial(measure, server, 200, 1, 100 if session.on_gpu else 2)),
        }


@contextlib.contextmanager
def running_server(engine: str, device: int = 0, *options: str) -> Iterator[str]:
    """Its URL. It has a new data folder, and no setting of the user's but the compile caches."""
    with tempfile.TemporaryDirectory(prefix="jointrank-bench-") as folder:
        data, log, port = Path(folder, "data"), Path(folder, "log"), _free_port()
        data.mkdir()
        if (caches := cache_folder("kernels").parent).is_dir():
            (data / "cache").symlink_to(caches.resolve())
        command = [sys.executable, "-m", "jointrank.service", "serve", "servers"]
        command += ["--engine", engine, "--device", str(device)]
        command += ["--host", "127.0.0.1", "--port", str(port), "--data", str(data), *options]
        environment = {k: v for k, v in os.environ.items() if not k.startswith("JOINTRANK_")}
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


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def _await_ready(url: str, process: subprocess.Popen[bytes], log: Path) -> None:
    deadline = time.monotonic() + _START_LIMIT_S
    with httpx.Client(trust_env=False) as http:
        while process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(httpx.TransportError):
                if http.get(f"{url}/readyz").is_success:
                    return
            time.sleep(0.1)
    raise JointrankError(f"the server did not start: {log.read_text(errors='replace')[-1500:]}")
