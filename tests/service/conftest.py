import pytest
from support.fake_gpu import FakeGpu
from support.service_rig import DICE, Rig, dice


@pytest.fixture
def gpu(cpu_engine):
    return FakeGpu(cpu_engine)


@pytest.fixture
def serve(tmp_path, cpu_engine):
    """Makes a server on this test's folder; use it in a `with`."""
    return lambda gpu=None, **settings: Rig(tmp_path, cpu_engine, gpu, **settings)


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory, cpu_engine):
    with Rig(tmp_path_factory.mktemp("data"), cpu_engine, FakeGpu(cpu_engine)) as server:
        yield server


@pytest.fixture
def server(shared_server):
    """A server on the fake GPU with a new `dice` board, whose version is `server.first`."""
    shared_server.delete(DICE)
    shared_server.first = shared_server.put(DICE, json=dice()).json()["version"]
    return shared_server
