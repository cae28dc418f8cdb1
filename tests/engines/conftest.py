import pytest

from jointrank.reference import PlainEngine

COMPILED = ["cpu", "emulated", pytest.param("cuda", marks=pytest.mark.gpu)]


@pytest.fixture(scope="session")
def plain_engine():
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
