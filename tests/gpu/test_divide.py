"""The kernels' own division against Python's, over the whole range that it claims."""

import random

import numpy as np

from jointrank.gpu.runtime import sources
from jointrank.gpu.runtime.device import Launch

KERNEL = """
struct Job { u64* pairs; };
extern "C" __global__ void divide_all(const __grid_constant__ Job job) {
    u64* pair = job.pairs + 2 * (blockIdx.x * blockDim.x + threadIdx.x);
    pair[0] = words_in_share(pair[0], pair[1]);
}
"""
BLOCKS, THREADS = 256, 256


def pairs():
    chance = random.Random(1)

    def sized(least, most):
        top = 2 ** chance.randint(least, most)
        return chance.choice([top - 1, top // 2, chance.randrange(top // 2, top)])

    while True:
        whole = sized(48, 62)
        on_an_edge = whole * sized(1, 32) // 2**32 + chance.choice([-1, 0, 1])
        part = chance.choice([on_an_edge, on_an_edge, sized(1, 62), 0, whole])
        yield min(max(part, 0), whole), whole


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
    assert found[:, 0].tolist() == [-(-part * 2**32 // whole) for part, whole in cases.tolist()]
