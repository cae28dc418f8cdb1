import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Compile caches are shared by all tests and their subprocesses, and kept out of the user's data.
CACHES = Path(
    os.environ.get("JOINTRANK_TEST_CACHES") or Path(tempfile.gettempdir(), "jointrank-tests")
)
os.environ["JOINTRANK_DATA"] = str(CACHES)
os.environ.setdefault("NUMBA_CACHE_DIR", str(CACHES / "cache" / "numba"))

COMPILED = ["cpu", "emulated", pytest.param("cuda", marks=pytest.mark.gpu)]

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--soak-rounds", type=int, default=40, help="events of each soak caller")
    parser.addoption("--soak-seed", type=int, default=1)


@pytest.fixture(scope="session")
def cuda_device():
    from jointrank import NoGpu
    from jointrank.gpu.runtime.cuda import CudaDevice

    try:
        return CudaDevice(timeout_s=300)
    except NoGpu as error:
        if os.environ.get("JOINTRANK_REQUIRE_GPU") == "1":
            pytest.fail(f"JOINTRANK_REQUIRE_GPU is set, but {error}")
        pytest.skip("no usable GPU")


@pytest.fixture(scope="session")
def emulated_device():
    from emulator import EmulatedDevice

    return EmulatedDevice()


@pytest.fixture(params=["emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    """The kernels' own source run on the CPU, and then on a real GPU."""
    return request.getfixturevalue(f"{request.param}_device")


@pytest.fixture(params=["cpu", "emulated", pytest.param("cuda", marks=pytest.mark.gpu)])
def watched(request, monkeypatch):
    from support.watched import watched_engine

    return watched_engine(request, monkeypatch)


@pytest.fixture(scope="session")
def cpu_engine():
    from jointrank.reference import CpuEngine

    return CpuEngine()


@pytest.fixture(scope="session")
def plain_engine():
    from jointrank.reference import PlainEngine

    return PlainEngine()


@pytest.fixture(scope="session")
def emulated_engine(emulated_device):
    from jointrank.gpu import GpuEngine

    return GpuEngine(emulated_device)


@pytest.fixture(scope="session")
def cuda_engine(cuda_device):
    from jointrank.gpu import GpuEngine

    return GpuEngine(cuda_device)


@pytest.fixture(scope="session", params=["plain", *COMPILED])
def engine(request):
    """Every engine in turn. Give it small boards only."""
    return request.getfixturevalue(f"{request.param}_engine")


@pytest.fixture(scope="session", params=COMPILED)
def compiled_engine(request):
    """Every engine but the plain one."""
    return request.getfixturevalue(f"{request.param}_engine")
