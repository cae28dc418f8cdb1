"""Set the GPU's answers against the CPU's. A difference retires the GPU."""

import asyncio
from time import perf_counter

from jointrank.render.describe import with_fields
from jointrank.service.live.runtime import Runtime
from jointrank.service.live.version import Options, Version
from jointrank.service.metrics import Stopwatch

_REST_PER_WORK = 20  # so that cross-checks of large boards take at most 5% of the time


async def reference_answer(version: Version, options: Options, watch: Stopwatch) -> bytes:
    """The CPU's answer, with the GPU's hash and whether the two match."""
    runtime = version.loaded.runtime
    rank, queue = options.rank(version.loaded.board), runtime.queues.reference
    with queue:
        gpu = await version.scan_aside(options, Stopwatch()) if runtime.engines.gpu else None
        cpu = await queue.run(version.scan_on_cpu, rank, options.masks, watch)
    if gpu is None or gpu.engine != "gpu":
        return with_fields(cpu.answer, gpu_hash=None, match=None)
    match = _agree(gpu.answer, cpu.answer)
    if not match:
        runtime.engines.mismatch(_where(version, gpu.hash, cpu.hash))
    return with_fields(cpu.answer, gpu_hash=gpu.hash, match=match)


async def cross_check(runtime: Runtime) -> None:
    """While the GPU is trusted, recompute one of its answers now and then, each board in turn."""
    interval_s = rest_s = runtime.settings.cross_check_s
    while runtime.engines.gpu:
        await asyncio.sleep(rest_s)
        began = perf_counter()
        if runtime.unchecked:
            await _check_next(runtime)
        rest_s = max(interval_s, _REST_PER_WORK * (perf_counter() - began))
    runtime.unchecked.clear()


async def _check_next(runtime: Runtime) -> None:
    gpu = runtime.unchecked.pop(next(iter(runtime.unchecked)))
    masks = gpu.has_masks
    cpu = await runtime.queues.background.run(gpu.version.scan_on_cpu, gpu.rank, masks, Stopwatch())
    runtime.metrics.cross_checks += 1
    if not _agree(gpu.answer, cpu.answer):
        runtime.engines.mismatch(_where(gpu.version, gpu.hash, cpu.hash))


def _agree(gpu_answer: bytes, cpu_answer: bytes) -> bool:
    """Every byte counts but the engine's name, not only those behind the hash."""
    return gpu_answer.replace(b'"engine":"gpu"', b'"engine":"cpu"', 1) == cpu_answer


def _where(version: Version, gpu_hash: str, cpu_hash: str) -> str:
    return f"{version.loaded.name} at version {version.number}: GPU {gpu_hash}, CPU {cpu_hash}"
