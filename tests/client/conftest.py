import asyncio
import inspect
import itertools
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from support.flaky_proxy import FlakyProxy
from support.live_server import LiveServer
from support.small_board import small_board

import jointrank.client.clients
from jointrank import AsyncClient, Client

_NUMBERS = itertools.count()


class Driven:
    """An `AsyncClient` that is called like a `Client`, so that one test serves both."""

    def __init__(self, client, runner):
        self._client, self._run = client, runner.get_loop().run_until_complete

    def __getattr__(self, name):
        method = getattr(self._client, name)
        if inspect.isasyncgenfunction(method):
            return lambda *args, **kwargs: self._iterate(method(*args, **kwargs))
        return lambda *args, **kwargs: self._run(method(*args, **kwargs))

    def close(self):
        self._run(self._client.aclose())

    def _iterate(self, items):
        try:
            while (item := self._run(anext(items, None))) is not None:
                yield item
        finally:
            self._run(items.aclose())


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    keys = ("--write-key", "writer", "--read-key", "reader")
    with LiveServer(tmp_path_factory.mktemp("served"), *keys) as live:
        yield live


@pytest.fixture(params=["sync", "async"])
def connect(request, monkeypatch):
    """Makes clients of each kind in turn."""
    monkeypatch.setenv("JOINTRANK_API_KEY", "writer")
    with asyncio.Runner() as runner, ExitStack() as clients:

        def make(url, **options):
            options.setdefault("timeout_s", 300)
            if request.param == "sync":
                return clients.enter_context(Client(url, **options))
            client = Driven(AsyncClient(url, **options), runner)
            clients.callback(client.close)
            return client

        yield make


@pytest.fixture
def client(connect, server):
    return connect(server.url)


@pytest.fixture
def name(client):
    """A fresh small board at version 1."""
    name = f"small-{next(_NUMBERS)}"
    client.put(name, small_board())
    return name


@pytest.fixture
def proxy(server):
    with server.client() as upstream, FlakyProxy(upstream) as flaky:
        yield flaky


@pytest.fixture
def pauses(monkeypatch):
    """The clients' pauses between attempts, noted and not waited for."""
    noted = []

    async def note(seconds):
        noted.append(seconds)

    monkeypatch.setattr(jointrank.client.clients, "time", SimpleNamespace(sleep=noted.append))
    monkeypatch.setattr(
        jointrank.client.clients,
        "asyncio",
        SimpleNamespace(to_thread=asyncio.to_thread, sleep=note),
    )
    return noted
