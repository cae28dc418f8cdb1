import pytest
from support.memory_store import MemoryStore
from support.nats_cluster import shared_node

from jointrank.service.store.sqlite import SqliteStore


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(params=["sqlite", "sqlite without sync", "memory", "jetstream"])
def open_store(request, tmp_path):
    """An async function that opens this test's store, with what was stored in it before."""
    in_memory = MemoryStore()
    if request.param == "jetstream":
        return shared_node(request).opener()

    async def open_store(retain=100_000):
        if request.param != "memory":
            return SqliteStore(tmp_path, sync="sync" not in request.param, retain=retain)
        in_memory.retain = retain
        return in_memory

    return open_store
