"""The engine in use, and the fall from the GPU to the CPU after a fault."""

import asyncio
import logging
import threading
from collections.abc import Callable
from typing import TypeVar

from jointrank.board.compiled import CompiledBoard, Rank
from jointrank.engine.protocol import Engine, Resident
from jointrank.engine.sample import Sample
from jointrank.errors import DeviceFault
from jointrank.service.live.thresholds import BRIEF_TOP
from jointrank.service.metrics import Metrics

T = TypeVar("T")

log = logging.getLogger("jointrank")


class Engines:
    """Holds the engine that answers requests as `current`. Any thread may report a fault."""

    def __init__(self, chosen: Engine, cpu: Engine, reason: str, metrics: Metrics) -> None:
        self.current, self.cpu, self.reason = chosen, cpu, reason
        self.degraded = False
        self.on_fault: Callable[[], None] = lambda: None
        self.abandoned: list[Resident] = []  # never freed: that would wait for a hung launch
        self._metrics = metrics
        self._lock = threading.Lock()

    @property
    def gpu(self) -> Engine | None:
        """Return the GPU engine, or None if there is none or it has failed."""
        return None if self.current is self.cpu else self.current

    def fail(self, reason: str) -> None:
        """Stop using the GPU, for the life of the process."""
        with self._lock:
            if self.gpu is None:
                return
            self.current, self.degraded, self.reason = self.cpu, True, reason
            self._metrics.device_faults += 1
        log.error("The GPU failed, so answers now come from the CPU: %s", reason)
        self.on_fault()

    def mismatch(self, where: str) -> None:
        """Retire a GPU that disagrees with the CPU. `where` may name a board, so is only logged."""
        self._metrics.mismatches += 1
        log.error("The engines disagree on %s", where)
        self.fail("the GPU and the CPU gave different answers")

    def free(self, engine: Engine, resident: Resident) -> None:
        """Give a resident's memory back, if its engine can still be called.

        Call it off the event loop.
        """
        if engine is not self.current:
            self.abandoned.append(resident)
            return
        try:
            resident.close()
        except DeviceFault as fault:
            self.fail(str(fault))


class LazyResident:
    """A board's resident on the current engine, loaded when first needed.

    Hold `lock` to use it across an `await`.
    """

    def __init__(self, engines: Engines, board: CompiledBoard, *, urgent: bool) -> None:
        self.lock = asyncio.Lock()
        self.engine = engines.current
        self.resident: Resident | None = None
        self.is_hurried = False  # an event waits for it to load
        self._engines, self._board, self._urgent = engines, board, urgent

    @property
    def memory_bytes(self) -> int:
        resident = self.resident
        return resident.memory_bytes if resident else 0

    @property
    def idle(self) -> Resident | None:
        """Return the resident, if it is loaded on a trusted engine and not in use."""
        usable = self.engine is self._engines.current and not self.lock.locked()
        return self.resident if usable else None

    def holds(self, sample: Sample) -> bool:
        """Say whether the resident is idle and has this sample's planes on the device."""
        resident = self.idle
        return resident is not None and resident.holds(sample)

    def for_brief_scan(self, rank: Rank) -> Resident | None:
        """Return the resident, if its engine is trusted and the loop can render `rank.top` rows.

        The caller must still ask the resident whether the scan itself is brief.
        """
        usable = self.engine is self._engines.current and rank.top <= BRIEF_TOP
        return self.resident if usable else None

    def attempt(self, job: Callable[[Resident], T]) -> T | None:
        """Run a brief `job` on the loaded resident, and return None if its GPU has failed."""
        try:
            result = job(self._on(self.engine))
        except DeviceFault as fault:
            self._engines.fail(str(fault))
            return None
        return result if self.engine is self._engines.current else None

    def run(self, job: Callable[[Resident], T]) -> tuple[T, str]:
        """Run `job`, again on the CPU if the GPU fails, and return its result and engine's name.

        Call it off the event loop.
        """
        assert self.lock.locked()
        engines = self._engines
        if gpu := engines.gpu:
            try:
                result = job(self._on(gpu))
                if engines.gpu:
                    return result, gpu.name
            except DeviceFault as fault:
                engines.fail(str(fault))
        return job(self._on(engines.cpu)), engines.cpu.name

    def release(self) -> Callable[[], None]:
        """Let go of the resident, and return the blocking call that frees its memory."""
        engine, resident, self.resident = self.engine, self.resident, None
        return lambda: self._engines.free(engine, resident) if resident else None

    def _on(self, engine: Engine) -> Resident:
        if self.resident is None or self.engine is not engine:
            self.release()()
            self.engine = engine
            self.resident = engine.load(self._board, urgent=self._urgent)
            if self.is_hurried:
                self.resident.hurry()
        return self.resident
