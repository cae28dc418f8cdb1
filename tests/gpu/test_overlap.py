"""Kernels that start early: how they are launched, and that the emulator holds them to the wait."""

import ctypes
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from emulator import ORDERS, EmulatedDevice
from support.outcomes import assert_same

from jointrank.board.compiler import compile_board
from jointrank.board.reading import example_board
from jointrank.errors import DeviceFault, NoGpu
from jointrank.gpu import GpuEngine
from jointrank.gpu.runtime import sources
from jointrank.gpu.runtime.cuda import CudaDevice
from jointrank.gpu.runtime.device import Launch
from jointrank.gpu.runtime.overlap import launch_early

KERNELS = """
struct Job { const u32* in; u32* out; };

extern "C" __global__ void add_one(const __grid_constant__ Job job) {
    const u32 at = blockIdx.x * blockDim.x + threadIdx.x;
    __shared__ u32 one;
    if (CASE == 0) await_previous_kernel();
    if (CASE == 1) {
        if (threadIdx.x == 40) await_previous_kernel();
        __syncthreads();
    }
    if (CASE == 2 && blockIdx.x == 0) await_previous_kernel();
    if (CASE == 3 && warp_id() == 0) await_previous_kernel();
    if (CASE == 4 && lane_id() != 7) await_previous_kernel();
    if (CASE == 6) {  // lacks a barrier
        if (threadIdx.x == 32) one = 1;
        await_previous_kernel();
    }
    const u32 value = job.in[at] + (CASE == 6 ? one : 1);
    if (CASE == 5) await_previous_kernel();
    job.out[at] = value;
}
"""
WAITS, ONE_THREAD_WAITS, ONE_BLOCK_WAITS, ONE_WARP_WAITS, A_LANE_SKIPS = range(5)
WAITS_LATE, LACKS_A_BARRIER, NEVER_WAITS = range(5, 8)
THREADS = np.arange(128)


def add_three(device, case, early=(False, True, True), source=2):
    """Three kernels each fill the next row. The last is of `case`, and reads row `source`."""
    text = sources.source("common/basics.cuh") + KERNELS
    rows, stream = [device.pin(512) for _ in range(4)], device.stream()
    launches = []
    for step, (kind, read) in enumerate([(WAITS, 0), (WAITS, 1), (case, source)]):
        kernel = device.kernel_from_text(text, "add_one", {"CASE": kind})
        job = np.array((rows[read].address, rows[step + 1].address), "u8, u8")
        launches.append(Launch(kernel, (2, 1), 64, job, early=early[step]))
    stream.replay(stream.record(launches))
    assert set(rows[2].array.view(np.uint32)) == {2}
    return rows[3].array.view(np.uint32)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize(
    ("case", "is_fresh"),
    [
        (WAITS, THREADS >= 0),
        (ONE_THREAD_WAITS, THREADS >= 0),
        (ONE_WARP_WAITS, THREADS % 64 < 32),
        (A_LANE_SKIPS, THREADS % 32 != 7),
        (WAITS_LATE, THREADS < 0),
    ],
)
def test_a_thread_sees_the_previous_kernel_only_after_a_wait(order, case, is_fresh):
    assert add_three(EmulatedDevice(order=order), case).tolist() == (1 + 2 * is_fresh).tolist()


@pytest.mark.parametrize(("case", "block"), [(NEVER_WAITS, 0), (ONE_BLOCK_WAITS, 1)])
def test_every_block_of_an_early_kernel_must_wait(emulated_device, case, block):
    with pytest.raises(DeviceFault, match=rf"without await_previous_kernel\(\) \(block {block},"):
        add_three(emulated_device, case)


def test_only_the_previous_kernel_is_hidden_and_only_from_an_early_one(emulated_device):
    assert set(add_three(emulated_device, WAITS_LATE, source=1)) == {2}
    assert set(add_three(emulated_device, NEVER_WAITS, early=(False, True, False))) == {3}


def test_a_wait_does_not_stand_in_for_a_barrier(emulated_device):
    assert (add_three(emulated_device, LACKS_A_BARRIER) == 3).tolist() == [
        thread % 64 >= 32 for thread in THREADS
    ]


def scan_with_fold_edited(engine, monkeypatch, *edits):
    source, text = sources.source, sources.source("price/fold.cu")
    for old, new in edits:
        assert text.count(old) == 1
        text = text.replace(old, new)
    board, state = compile_board(example_board("servers") | {"paths": 64})
    with monkeypatch.context() as patch:
        patch.setattr(sources, "source", lambda f: text if f == "price/fold.cu" else source(f))
        return engine.load(board).scan(state, board.rank)


def test_a_fold_whose_wait_is_deleted_or_late_is_caught(emulated_device, cpu_engine, monkeypatch):
    engine, wanted = GpuEngine(emulated_device), scan_with_fold_edited(cpu_engine, monkeypatch)
    wait, scored = "__syncthreads(), await_previous_kernel();", "if (!is_last_to_finish("
    assert_same(scan_with_fold_edited(engine, monkeypatch), wanted)
    with pytest.raises(DeviceFault, match="fold: the block ended without await_previous_kernel"):
        scan_with_fold_edited(engine, monkeypatch, (wait, ";"))
    late = scan_with_fold_edited(engine, monkeypatch, (wait, ";"), (scored, wait + scored))
    assert late.rows.tolist() != wanted.rows.tolist()


def test_an_early_launch_gives_the_driver_its_shape_and_argument(monkeypatch):
    driver = pytest.importorskip("cuda.bindings.driver", reason="needs the cuda12 or cuda13 extra")
    launch = Launch(SimpleNamespace(ptr=77), (3, 2), 96, np.array((5, 6), "u8, u8"), 4096, True)

    def refuse(config, kernel, arguments, extra):
        assert (config.gridDimX, config.gridDimY, config.gridDimZ) == (3, 2, 1)
        assert (config.blockDimX, config.blockDimY, config.blockDimZ) == (96, 1, 1)
        assert (config.sharedMemBytes, int(config.hStream), kernel) == (4096, 88, 77)
        (attribute,) = config.attrs[: config.numAttrs]
        assert attribute.id.name == "CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION"
        assert attribute.value.programmaticStreamSerializationAllowed == 1
        assert ctypes.POINTER(ctypes.c_uint64).from_address(arguments)[:2] == [5, 6]
        return (driver.CUresult.CUDA_ERROR_INVALID_VALUE,)

    monkeypatch.setattr(driver, "cuLaunchKernelEx", refuse)
    with pytest.raises(RuntimeError, match="returned CUDA_ERROR_INVALID_VALUE"):
        launch_early(driver, launch, 88)


@pytest.mark.parametrize(("module", "name"), [("cupy", "CuPy"), ("cuda.bindings", "cuda-bindings")])
def test_a_missing_package_is_named_with_its_remedy(monkeypatch, module, name):
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace())
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(NoGpu, match=rf"^{name} cannot be imported \(.*cuda12 or cuda13 extra"):
        CudaDevice()
