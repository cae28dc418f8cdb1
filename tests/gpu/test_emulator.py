import numpy as np
import pytest
from emulator import ORDERS, POISON, EmulatedDevice

from jointrank.errors import DeviceFault, OverBudget
from jointrank.gpu.runtime.device import Launch
from jointrank.gpu.runtime.sources import source

KERNELS = """
struct Job { u32* out; };
#define OUT job.out[blockIdx.x * blockDim.x + threadIdx.x]

extern "C" __global__ void __launch_bounds__(64) calls(const __grid_constant__ Job job) {
    const u32 lane = lane_id(), half = lane < 16 ? 0xffffu : 0xffff0000u;
    if (CASE == 0) OUT = running_sum(u64(lane) << 32) >> 32;
    if (CASE == 1) OUT = __shfl_sync(ALL_LANES, lane, 9, 8);
    if (CASE == 2) OUT = __shfl_down_sync(ALL_LANES, lane, 3, 8);
    if (CASE == 3) OUT = __shfl_xor_sync(half, lane, 5);
    if (CASE == 4) OUT = __reduce_add_sync(half, lane);
    if (CASE == 5) OUT = __reduce_min_sync(ALL_LANES, 3 - i32(lane)) + 100;
    if (CASE == 6) OUT = __match_any_sync(ALL_LANES, lane / 4);
    if (CASE == 7) OUT = __syncthreads_count(lane < 5);
    if (CASE == 8) {
        OUT = 0;
        if (lane % 2) return;
        __syncthreads();
        OUT = __ballot_sync(ALL_LANES, lane < 8);
    }
    if (CASE == 9) {
        __shared__ u32 turn;
        if (threadIdx.x == 0) turn = 0;
        __syncthreads();
        while (atomicAdd(&turn, 0) != 63 - threadIdx.x) __nanosleep(20);
        OUT = atomicAdd(&turn, 1) % 32;
    }
}

extern "C" __global__ void faults(const __grid_constant__ Job job) {
    DYNAMIC_SHARED(dynamic);
    __shared__ u32 fixed[64];
    if (CASE == 0) job.out[threadIdx.x + 65] = 1;
    if (CASE == 1) dynamic[threadIdx.x + 1] = 1;
    if (CASE == 2) lane_id() ? __syncwarp() : __syncthreads();
    if (CASE == 3) while (atomicAdd(job.out, 0) != 1) __nanosleep(20);
    if (CASE == 4) OUT = reinterpret_cast<const uint4*>(job.out + 1)->x;
    if (CASE == 5) job.out[1ull << 50] = 1;
    if (CASE == 6) __syncwarp(1);
    if (CASE == 7) {
        OUT = fixed[threadIdx.x] & (dynamic[threadIdx.x] * 0x01010101u);
        fixed[threadIdx.x] = dynamic[threadIdx.x] = 0;
    }
    if (CASE == 8) {  // lacks a barrier
        fixed[threadIdx.x] = threadIdx.x;
        OUT = fixed[0];
    }
}
"""
LANES = np.arange(128) % 32
EXPECTED = [
    LANES * (LANES + 1) // 2,
    LANES // 8 * 8 + 1,
    np.where(LANES % 8 < 5, LANES + 3, LANES),
    LANES ^ 5,
    np.where(LANES < 16, 120, 376),
    np.full(128, 72),
    15 << (LANES // 4 * 4),
    np.full(128, 10),
    np.where(LANES % 2, 0, 0x55),
    31 - LANES,
]
FAULTS = [
    "outside an allocation of 512",
    "past its dynamic shared",
    "deadlock: lanes",
    "deadlock: the block waits",
    "misaligned",
    "illegal address",
    "missing from its own mask",
]


def run(device, name, case, threads=64, shared_bytes=64):
    kernel = device.kernel_from_text(source("common/basics.cuh") + KERNELS, name, {"CASE": case})
    memory, stream, out = device.allocate(512), device.stream(), np.empty(128, np.uint32)
    job = np.array((memory.address,), [("out", "u8")])
    stream.replay(stream.record([Launch(kernel, (2, 1), threads, job, shared_bytes)]))
    stream.download(out, memory.address)
    return out


@pytest.mark.parametrize("portable", [False, True])
@pytest.mark.parametrize("order", ORDERS)
def test_warp_and_block_calls_follow_cuda(order, portable):
    device = EmulatedDevice(order=order, portable_fibers=portable)
    for case, expected in enumerate(EXPECTED):
        assert run(device, "calls", case).tolist() == expected.tolist(), case


@pytest.mark.parametrize(("case", "message"), list(enumerate(FAULTS)))
def test_a_planted_fault_is_caught_and_the_device_lives_on(emulated_device, case, message):
    with pytest.raises(DeviceFault, match=message):
        run(emulated_device, "faults", case)
    assert run(emulated_device, "calls", 3).tolist() == EXPECTED[3].tolist()


def test_every_block_starts_with_poisoned_shared_memory(emulated_device):
    assert set(run(emulated_device, "faults", 7).tobytes()) == {POISON}


def test_another_order_exposes_a_missing_barrier():
    assert not run(EmulatedDevice(), "faults", 8).any()
    assert run(EmulatedDevice(order="reverse"), "faults", 8).any()
    assert run(EmulatedDevice(order="shuffled"), "faults", 8).any()


def test_limits_are_enforced():
    device = EmulatedDevice(shared_bytes=1000, memory_bytes=10_000)
    with pytest.raises(DeviceFault, match="1025 threads"):
        run(device, "calls", 0, threads=1025)
    with pytest.raises(DeviceFault, match="1001 shared bytes"):
        run(device, "calls", 0, shared_bytes=1001)
    with pytest.raises(OverBudget):
        device.allocate(10_001)
    memory = device.allocate(8)
    with pytest.raises(DeviceFault, match="not within one allocation"):
        device.stream().zero(memory.address, 9)
