"""Spend idle time on the follow-ups of chosen boards, without getting in an event's way.

A whole cascade would hold the GPU for a millisecond, and a worker thread competes for the GIL. So
the process scans one follow-up at a time, and a brief one is launched from the event loop, which
goes on serving while the GPU works.
"""

import asyncio
import logging
from collections.abc import Sequence
from time import perf_counter

from jointrank.answers import Precompute
from jointrank.board.models import Event
from jointrank.engine.protocol import RANKED_COLUMNS, Engine, Ranking, Resident, followups
from jointrank.engine.resolving import other_inputs
from jointrank.errors import DeviceFault, JointrankError, NotFound, OverBudget, Overloaded, show
from jointrank.service.live.board import LiveBoard
from jointrank.service.live.registry import Registry
from jointrank.service.live.runtime import Runtime
from jointrank.service.live.version import Outcome, ServedVersion

MAX_BOARDS = 64
MAX_BYTES = 4 * 2**20

_OVERHEAD_BYTES = 512  # a ranking's Python objects and its key
_QUIET_S = 0.001  # after a change, since more often follow; also the shortest sleep
_MOST_OVERLAP_S = 0.0007
_OVERLAP_KEPT = 0.9

log = logging.getLogger("jointrank")


class Followups:
    """Rankings scanned ahead. They hold for one version on one engine, so none needs clearing."""

    def __init__(self) -> None:
        self.hits = self.scans = 0
        self._number = 0
        self._engine: Engine | None = None
        self._rankings: dict[frozenset[str], Ranking] = {}

    def begin(self, version: ServedVersion) -> None:
        self._number, self._engine = version.number, version.named.runtime.engines.current
        self._rankings = {}

    def keep(self, out: frozenset[str], ranking: Ranking) -> None:
        self._rankings[out] = ranking

    def holds_for(self, version: ServedVersion) -> bool:
        engine = version.named.runtime.engines.current
        return version.number == self._number and engine is self._engine

    def ready(self, version: ServedVersion) -> int:
        return len(self._rankings) if self.holds_for(version) else 0

    def find(self, version: ServedVersion, event: Event) -> Ranking | None:
        if (
            event.inputs
            and all(value == "out" for value in event.inputs.values())
            and not (event.odds or event.scales or event.conditions or event.remove)
            and event.quotes is None
            and event.start is None
            and self.holds_for(version)
        ):
            return self._rankings.get(frozenset(event.inputs))
        return None


def _worth_keeping(version: ServedVersion) -> Sequence[tuple[int, ...]]:
    """Each input out and then each pair, for as many as fit in `MAX_BYTES`."""
    board = version.named.board
    each_bytes = min(board.rank.top, board.slots) * RANKED_COLUMNS * 8 + _OVERHEAD_BYTES
    return followups(other_inputs(board, version.state, Event()))[1 : 1 + MAX_BYTES // each_bytes]


class _Worker:
    """Keeps one board's `Followups` filled."""

    def __init__(self, runtime: Runtime, live: LiveBoard, turn: asyncio.Lock) -> None:
        self.ahead = Followups()
        self._runtime, self.live, self._turn = runtime, live, turn
        self._changed = asyncio.Event()
        self._overlap_s = 0.0
        self.wake()
        self.task = runtime.spawn(self._work())

    def wake(self) -> None:
        self._quiet_at = perf_counter() + _QUIET_S
        self._changed.set()

    async def _work(self) -> None:
        while await self._changed.wait():
            while perf_counter() < self._quiet_at:
                await asyncio.sleep(_QUIET_S)
            self._changed.clear()
            try:
                await self._fill()
            except Overloaded:
                self.wake()
            except (JointrankError, MemoryError) as error:
                log.warning("Precompute of %s waits for its next change: %s", self.live.name, error)

    async def _fill(self) -> None:
        version, ahead = self.live.current, self.ahead
        if version is None:
            return
        ahead.begin(version)
        names = version.named.board.inputs.names
        for numbers in _worth_keeping(version):
            async with self._turn:
                await asyncio.sleep(0)
                if self._changed.is_set() or self.live.current is None:
                    return
                out = frozenset(names[number] for number in numbers)
                ahead.scans += 1
                self._runtime.metrics.precompute_scans += 1
                ranking = await self._scan(version.after(Event(inputs=dict.fromkeys(out, "out"))))
            if ranking is None or not ahead.holds_for(version):  # the GPU has failed
                self.wake()
                return
            ahead.keep(out, ranking)

    async def _scan(self, version: ServedVersion) -> Ranking | None:
        served, _, state, sample = version
        rank = served.board.rank
        async with served.holding(served.side, served.queues.side) as side:
            if resident := side.brief(state, rank, sample):
                try:
                    return await self._scan_briefly(resident, version)
                except DeviceFault as fault:
                    self._runtime.engines.fail(str(fault))
                    return None
            run = served.queues.side.run
            ranking: Ranking
            ranking, _ = await run(side.run, lambda resident: resident.scan(state, rank))
            self._runtime.memory.grown(self.live)
            return ranking

    async def _scan_briefly(self, resident: Resident, version: ServedVersion) -> Ranking | None:
        """Collecting blocks, so first serve others for about as long as the last scans took."""
        engines, engine = self._runtime.engines, version.named.side.engine
        resident.launch(version.state, version.named.board.rank)
        due = perf_counter() + self._overlap_s
        try:
            while perf_counter() < due:
                await asyncio.sleep(0)
        finally:
            began = perf_counter()
            ranking = resident.collect() if engine is engines.current else None
        blocked_s = perf_counter() - began
        self._overlap_s = min(self._overlap_s * _OVERLAP_KEPT + blocked_s, _MOST_OVERLAP_S)
        return ranking


class Precomputer:
    """Which boards are computed ahead. The choice lives in this process alone."""

    def __init__(self, runtime: Runtime, boards: Registry) -> None:
        self._runtime, self._boards = runtime, boards
        self._workers: dict[str, _Worker] = {}
        self._turn = asyncio.Lock()
        boards.listeners.append(self._changed)

    async def start(self) -> None:
        """Begin on the boards that the settings name."""
        for name in self._runtime.settings.precompute:
            try:
                await self._boards[name].version()
            except NotFound:
                log.warning("--precompute: there is no board %s yet", show(name))
            self.enable(name)

    def enable(self, name: str) -> None:
        if name not in self._workers:
            if len(self._workers) >= MAX_BOARDS:
                raise OverBudget(
                    f"name: {show(name)} would be one more than the {MAX_BOARDS} boards that can "
                    "be computed ahead; turn precompute off for another"
                )
            worker = self._workers[name] = _Worker(self._runtime, self._boards[name], self._turn)
            worker.live.precomputed = worker.ahead

    def disable(self, name: str) -> None:
        if worker := self._workers.pop(name, None):
            worker.task.cancel()
            worker.live.precomputed = None

    def status(self, version: ServedVersion) -> Precompute:
        name = version.named.name
        enabled = name in self._workers
        ahead = self._workers[name].ahead if enabled else Followups()
        return Precompute(
            board=name,
            version=version.number,
            enabled=enabled,
            followups=len(_worth_keeping(version)) if enabled else 0,
            ready=ahead.ready(version),
            scans=ahead.scans,
            hits=ahead.hits,
        )

    def _changed(self, name: str, outcome: Outcome | None) -> None:
        if worker := self._workers.get(name):
            worker.wake()
            deleted = outcome is None and self._boards[name].current is None
            if deleted and name not in self._runtime.settings.precompute:
                self.disable(name)
