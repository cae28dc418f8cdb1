"""A real server on a thread of the test's own process, so that a test can reach into it."""

import asyncio
import threading
import time

import httpx
import orjson
import uvloop
from prometheus_client.parser import text_string_to_metric_families

from jointrank import Scanner
from jointrank.engine.choice import Choice
from jointrank.service.http.server import Server, listen
from jointrank.service.live.service import Service
from jointrank.service.settings import Settings
from jointrank.service.store.sqlite import SqliteStore

DICE = "/v1/boards/dice"


def dice(**changes):
    """A board that scans in no time."""
    players = ("ann", "bob", "cat")
    return {
        "paths": 256,
        "steps": 12,
        "start": {"phase": "roll"},
        "inputs": [{"id": name} for name in players],
        "moves": [
            {"phase": "roll", "weight": 1, "next": "roll", "shift": 1},
            *(
                {
                    "phase": "roll",
                    "weight": 1,
                    "next": "roll",
                    "by": name,
                    "credit": {f"{name}.n": 1},
                }
                for name in players
            ),
        ],
        "conditions": [
            {"id": "high", "of": "level", "min": 3, "odds": 2},
            *({"id": f"{name}_3", "of": f"{name}.n", "min": 3, "odds": 2} for name in players),
        ],
    } | changes


def expected(cpu, board, *events, name="dice", **options):
    """The answer after `events`, worked out with no server, less the engine's name."""
    with Scanner(board, engine=cpu, name=name) as scanner:
        for event in events:
            scanner.apply(event)
        answer = scanner.ranking(**options).model_dump(exclude_unset=True)
    return anywhere(answer)


def anywhere(answer):
    """An answer or a reply, less the engine's name."""
    if isinstance(answer, httpx.Response):
        assert answer.status_code == 200, answer.text
        answer = answer.json()
    return {key: value for key, value in answer.items() if key != "engine"}


def refusal(reply, status, slug, *words):
    """Check that `reply` is this problem, and that its detail has these words."""
    assert reply.status_code == status, reply.text
    assert reply.headers["content-type"] == "application/problem+json"
    problem = orjson.loads(reply.content)
    assert (problem["type"], problem["status"]) == (f"urn:jointrank:problem:{slug}", status)
    assert all(word in problem["detail"] for word in words), problem["detail"]
    assert ("retry-after" in reply.headers) == (status == 503)


def eventually(check):
    """Wait for something that happens in the background."""
    deadline = time.monotonic() + 60
    while not check():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


class Rig(httpx.Client):
    """A client with its own server. `open_store` is an async function that gives another store."""

    def __init__(self, data, cpu, gpu=None, open_store=None, **settings):
        self.settings = Settings(data, port=0, **{"cross_check_s": 0, "rehearse_s": 0} | settings)
        self.gpu, self._cpu, self._open_store = gpu, cpu, open_store or self._open_sqlite
        self._listener, self._ready = listen(self.settings), threading.Event()
        self.port = self._listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        limits = httpx.Limits(max_connections=None)
        super().__init__(
            base_url=self.url, timeout=120, limits=limits, trust_env=False, verify=False
        )
        self._thread = threading.Thread(target=uvloop.run, args=[self._serve()], daemon=True)

    def start(self):
        """Start without waiting until it is ready."""
        self._thread.start()

    def __enter__(self):
        self.start()
        assert self._ready.wait(500) and self.service.started.is_set()
        return super().__enter__()

    def __exit__(self, *error):
        self.close()

    def close(self):
        super().close()
        self.server.stop()
        self._thread.join(60)

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.get("/metrics").text)
        samples = [sample for family in families for sample in family.samples]
        [value] = [s.value for s in samples if (s.name, s.labels) == (f"jointrank_{name}", labels)]
        return value

    async def _open_sqlite(self):
        settings = self.settings
        return SqliteStore(settings.data, sync=settings.sync, retain=settings.retain)

    async def _serve(self):
        try:
            self.loop, self.store = asyncio.get_running_loop(), await self._open_store()
            choice = Choice(self.gpu or self._cpu, "this is a test")
            self.service = Service.of(self.settings, choice, self._cpu, self.store)
            self.server = Server(self.service)
            self.server.on_ready = self._ready.set
            await self.server.serve_boards(self._listener, {})
        finally:
            self._ready.set()
