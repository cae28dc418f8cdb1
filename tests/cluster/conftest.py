import pytest
from support.nats_cluster import NatsCluster


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module")
def nats():
    with NatsCluster() as cluster:
        yield cluster
