"""Compare the GPU's answers with the CPU's, simulated afresh. A difference retires the GPU."""

import asyncio
from time import perf_counter

from jointrank.questions.needs import Scan
from jointrank.questions.ranking import ranking
from jointrank.render.describe import with_fields
from jointrank.service.live.memory import Claim
from jointrank.service.live.options import Options
from jointrank.service.live.questions import ask
from jointrank.service.live.runtime import Runtime
from jointrank.service.live.version import Outcome, ServedVersion, room_to_scan, scan_on_cpu
from jointrank.service.metrics import Stopwatch

_REST_PER_WORK = 20  # so that cross-checks of large boards take at most 5% of the time


async def reference_answer(version: ServedVersion, options: Options, watch: Stopwatch) -> bytes:
    """Return the CPU's answer, with the GPU's hash and whether the two match."""
    served = version.named
    asked, gpu = (version.afresh(), options.rank(served.board), options.masks), None
    with served.home.queues.reference as queue, Claim(served.runtime.memory) as claim:
        if served.runtime.engines.gpu:
            gpu = await ask(served.home, lambda: ranking(*asked), Stopwatch())
        await claim.grow_to(Scan(*asked).memory_bytes)
        cpu = await queue.run(served.life.run, scan_on_cpu, *asked, watch)
    if gpu is None or gpu.engine != "gpu":
        return with_fields(cpu.answer, gpu_hash=None, match=None)
    return with_fields(cpu.answer, gpu_hash=gpu.hash, match=_compare(gpu, cpu))


class CrossCheck:
    """Recomputes a GPU answer on the CPU now and then, taking each board in turn."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._interval_s = runtime.settings.cross_check_s
        self._unchecked: dict[str, Outcome] = {}  # each board's latest answer from the GPU

    def offer(self, outcome: Outcome) -> None:
        """Note an answer as its board's next to be checked. Any thread may call it."""
        if outcome.engine == "gpu" and self._interval_s:
            self._unchecked[outcome.version.named.name] = outcome

    def forget(self, name: str) -> None:
        self._unchecked.pop(name, None)

    async def run(self) -> None:
        """Check answers at intervals, for as long as the GPU is trusted."""
        rest_s = self._interval_s
        while rest_s and self._runtime.engines.gpu:
            await asyncio.sleep(rest_s)
            began = perf_counter()
            if self._unchecked:
                oldest, *_ = list(self._unchecked)  # one step, since a thread may be adding to it
                await self._check(self._unchecked.pop(oldest))
            rest_s = max(self._interval_s, _REST_PER_WORK * (perf_counter() - began))
        self._unchecked.clear()

    async def _check(self, gpu: Outcome) -> None:
        asked = (gpu.version, gpu.rank, gpu.has_masks, Stopwatch())
        async with room_to_scan(gpu.version, "work", may_refuse=False):
            cpu = await self._runtime.queues.background.run(scan_on_cpu, *asked)
        self._runtime.metrics.cross_checks += 1
        _compare(gpu, cpu)


def _compare(gpu: Outcome, cpu: Outcome) -> bool:
    """Compare all of two answers but the engine's name, and retire the GPU if they differ."""
    served, number = gpu.version.named, gpu.version.number
    match = gpu.answer.replace(b'"engine":"gpu"', b'"engine":"cpu"', 1) == cpu.answer
    if not match:
        where = f"{served.name} at version {number}: GPU {gpu.hash}, CPU {cpu.hash}"
        served.runtime.engines.mismatch(where)
    return match
