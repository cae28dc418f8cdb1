"""The service's driver of questions. It runs each step in the cheapest place.

Brief work is done on the event loop. So is a need that an idle resident can meet at once: the one
for events if it holds the planes, or else the side one. All else goes to a thread, which then takes
the question as far as it can.
"""

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

from jointrank.engine.sample import planes_bytes
from jointrank.questions.needs import Need, PlanesOf, Scan, Steps, ValuesOf, Work
from jointrank.service.live.failover import LazyResident
from jointrank.service.live.memory import Claim
from jointrank.service.live.runtime import Runtime
from jointrank.service.live.thresholds import BRIEF_PLANES_BYTES, is_long
from jointrank.service.live.version import Home, ServedBoard
from jointrank.service.metrics import DESCRIBE, DEVICE, PREPARE, Stopwatch
from jointrank.service.queues import QueueShare

R = TypeVar("R")


class _Reply(NamedTuple):
    """What a question returned, which ends its steps."""

    value: Any


_Step = Need[Any] | Work | _Reply
_NO_WORK = Work()


async def ask(
    home: Home | Runtime,
    question: Callable[[], Steps[R]],
    watch: Stopwatch,
    *,
    is_admitted: bool = False,
    claim: Claim | None = None,
) -> R:
    """Answer a question, in the queues of the board `home`, or in those of no one board.

    A full queue does not refuse a question that `is_admitted`. A caller that keeps a large reply
    passes its own `claim`, which stays held. If the GPU fails meanwhile, the question starts again,
    so that no part of its reply comes from there.
    """
    runtime = home if isinstance(home, Runtime) else home.runtime
    while True:
        engine, steps, found = runtime.engines.current, question(), None
        try:
            step: _Step = _NO_WORK
            while not runtime.is_compiling:
                step = steps.send(found)
                if not isinstance(step, Work):
                    if (found := _meet_briefly(step, watch)) is None:
                        break
                elif is_long(step):
                    break
                else:
                    found = None
        except StopIteration as end:
            reply: R = end.value
        else:
            with contextlib.nullcontext(claim) if claim else Claim(runtime.memory) as held:
                rest = _LongQuestion(runtime, home, steps, watch, is_admitted, held)
                reply = await rest.finish(step)
        if engine is runtime.engines.current:
            watch.lap(DESCRIBE)
            return reply


def _meet_briefly(need: Need[R], watch: Stopwatch) -> R | None:
    """Return what a need asks for, if an idle resident can give it while the loop waits."""
    served: ServedBoard = need.version.named
    state, sample = need.version.state, need.version.sample
    is_on_device = served.home.is_quiet and served.urgent.holds(sample)
    lazy = served.urgent if is_on_device and not isinstance(need, ValuesOf) else served.side
    if need.is_bulk or served.runtime.is_compiling or (resident := lazy.idle) is None:
        return None
    if isinstance(need, Scan):
        is_small = not need.masks and lazy.for_brief_scan(need.rank) is not None
        is_brief = is_small and resident.is_brief(state, need.rank, sample)
    elif isinstance(need, PlanesOf):
        is_brief = is_on_device and planes_bytes(served.board, state) <= BRIEF_PLANES_BYTES
    else:
        is_brief = isinstance(need, ValuesOf) and resident.fetches_briefly(
            state, len(need.measures)
        )
    if not is_brief:
        return None
    watch.lap(PREPARE)
    found: R | None = lazy.attempt(need.run)
    watch.lap(DEVICE)
    served.runtime.memory.note_growth(served.home)
    return found


class _LongQuestion(Generic[R]):
    """Drives the rest of a question that has met a step too long for the event loop."""

    def __init__(
        self,
        runtime: Runtime,
        home: Home | Runtime,
        steps: Steps[R],
        watch: Stopwatch,
        is_admitted: bool,
        claim: Claim,
    ) -> None:
        self._runtime, self._steps, self._watch = runtime, steps, watch
        self._queues = runtime.queues.common if isinstance(home, Runtime) else home.queues
        self._is_admitted, self._claim = is_admitted, claim
        self._turn: asyncio.Lock | None = None

    async def finish(self, step: _Step) -> R:
        try:
            while not isinstance(step, _Reply):
                if isinstance(step, Work):
                    is_slow = is_long(step) or self._runtime.is_compiling
                    step = await self._work(step) if is_slow else self._send(None)
                elif (found := _meet_briefly(step, self._watch)) is None:
                    step = await self._meet(step)
                else:
                    step = self._send(found)
        finally:
            if self._turn:
                self._turn.release()
        reply: R = step.value
        return reply

    async def _reserve(self, step: Need[Any] | Work, queue: QueueShare) -> None:
        """Claim a step's memory. A board runs one bulk question at a time, so the rest hold none.

        Only a question with no memory waits for that turn, so it can hold up no other's claim.
        """
        if step.is_bulk and self._claim.is_empty and not self._claim.covers(step.memory_bytes):
            await queue.claiming.acquire()
            self._turn = queue.claiming
        await self._claim.grow_to(step.memory_bytes, step.remedy)

    async def _work(self, work: Work) -> _Step:
        """Claim the memory for long work on the host, and do it on a thread."""
        queues = self._queues
        queue = queues.load if work.text_bytes else queues.bulk if work.is_bulk else queues.side
        with contextlib.nullcontext() if self._is_admitted else queue:
            await self._reserve(work, queue)
            return await queue.run(self._run_steps, work)

    async def _meet(self, need: Need[Any]) -> _Step:
        """Claim the memory for a need, and meet it on a thread that holds a resident."""
        served: ServedBoard = need.version.named
        lazy, queues = served.bulk if need.is_bulk else served.side, served.home.queues
        queue = queues.bulk if need.is_bulk else queues.side
        with contextlib.nullcontext() if self._is_admitted else queue:
            await self._reserve(need, queue)
            try:
                async with served.holding(lazy):
                    return await queue.run(served.life.run, self._run_steps, need, served, lazy)
            finally:
                self._runtime.memory.note_growth(served.home)

    def _run_steps(
        self, step: _Step, served: ServedBoard | None = None, lazy: LazyResident | None = None
    ) -> _Step:
        """Take steps on a thread, until one needs more memory or a resident other than `lazy`."""
        while not isinstance(step, _Reply) and self._claim.covers(step.memory_bytes):
            found = None
            if not isinstance(step, Work):
                if step.version.named is not served or not served or not lazy:
                    break
                if step.is_bulk and lazy is not served.bulk:
                    break
                self._watch.lap(PREPARE)
                found, _ = lazy.run(step.run)
                self._watch.lap(DEVICE)
            step = self._send(found)
        return step

    def _send(self, found: object) -> _Step:
        try:
            return self._steps.send(found)
        except StopIteration as end:
            return _Reply(end.value)
