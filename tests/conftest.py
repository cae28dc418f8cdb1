import fcntl
import functools
import gc
import logging
import os
import sys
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
# The workers fill the cores already, and OpenBLAS's idle threads spin in each new process.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

# At its default of 700, the collector spends a fifteenth of the run walking the imported libraries.
gc.set_threshold(20_000)

NVRTC_TESTS = Path(__file__).parent / "gpu" / "test_compile.py"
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


def pytest_collection_modifyitems(config, items):
    """Give parallel workers the long files first, so that none is left alone with one at the end.

    NVRTC's file leads, because it alone can run while `numba_cache` holds the other workers up.
    """
    if hasattr(config, "workerinput"):
        slow = {item.path for item in items if item.get_closest_marker("slow")}
        items.sort(key=lambda item: (item.path != NVRTC_TESTS, item.path not in slow))


@pytest.fixture(scope="module", autouse=True)
def numba_cache(request):
    """Compile the CPU engine once, for the parallel workers and the servers to load."""
    has_servers = "support.service_rig" in sys.modules
    if (has_servers or hasattr(request.config, "workerinput")) and request.path != NVRTC_TESTS:
        compile_cpu_engine()


logging.getLogger("jointrank.compiling").disabled = True  # it depends on what ran before


@functools.cache
def compile_cpu_engine():
    from jointrank.reference import CpuEngine
    from jointrank.service.live.warming import warm

    CACHES.mkdir(parents=True, exist_ok=True)
    with (CACHES / "numba.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        warm(CpuEngine())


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
