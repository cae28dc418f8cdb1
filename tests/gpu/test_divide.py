"""The kernels' own division against Python's, over the whole range that it claims."""

import random

import numpy as np

from jointrank.gpu.runtime import sources
from jointrank.gpu.runtime.device import Launch

KERNEL = """
struct Job { u64* pairs; };
extern "C" __global__ void divide_all(const __grid_constant__ Job job) {
    u64* pair = job.pairs + 2 * (blockIdx.x * blockDim.x + threadIdx.x);
    pair[0] = divide(pair[0], pair[1]);
}
"""
BLOCKS, THREADS = 256, 256


def pairs():
    chance = random.Random(1)

    def sized(bits):
        top = 2 ** chance.randint(1, bits)
        return chance.choice([top - 1, top // 2, chance.randrange(top)])

    while True:
        quotient, divisor = sized(41), max(sized(44), 1)
        dividend = quotient * divisor + chance.choice([0, divisor - 1, chance.randrange(divisor)])
        if dividend < 2**64:
            yield dividend, divisor


def test_every_quotient_is_exact(device, monkeypatch):
    text = sources.source("common/basics.cuh") + KERNEL
    monkeypatch.setattr(sources, "source", lambda file: text)
    cases = np.fromiter(pairs(), (np.uint64, 2), BLOCKS * THREADS)
    memory, stream, found = device.allocate(cases.nbytes), device.stream(), np.empty_like(cases)
    job = np.array((memory.address,), [("pairs", "u8")])
    stream.upload(memory.address, cases)
    stream.launch(Launch(device.kernel("divide.cu", "divide_all", {}), (BLOCKS, 1), THREADS, job))
    stream.download(found, memory.address)
    stream.wait()
    assert found[:, 0].tolist() == [dividend // divisor for dividend, divisor in cases.tolist()]
