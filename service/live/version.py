"""A compiled board as the server holds it, and the scans that events make of its versions."""

import contextlib
from collections.abc import AsyncIterator
from typing import Protocol

import orjson

from jointrank.board.compiled import CompiledBoard, Rank, State
from jointrank.board.models import Event
from jointrank.board.state import board_document, has_value
from jointrank.engine.protocol import Ranking
from jointrank.engine.sample import Sample
from jointrank.engine.stopping import Stop
from jointrank.errors import Conflict, show
from jointrank.questions import ranking
from jointrank.questions.needs import Scan
from jointrank.service.live.failover import LazyResident
from jointrank.service.live.memory import HOST_BYTES_PER_BYTE, Claim, Holder, Purpose
from jointrank.service.live.runtime import Runtime
from jointrank.service.metrics import DESCRIBE, DEVICE, PREPARE, Stopwatch
from jointrank.service.queues import BoardQueues
from jointrank.version import NamedBoard, Version

_CPU_BYTES_PER_SLOT = 40  # the CPU engine lists its candidates, for each resident


class Home(Holder, Protocol):
    """A `LiveBoard`, as the compiled board that it holds and its questions see it."""

    name: str
    runtime: Runtime
    queues: BoardQueues
    life: Stop  # stops the questions when the board is deleted

    @property
    def is_quiet(self) -> bool: ...


class ServedBoard(NamedBoard):
    """A compiled board, with a resident for events, one for questions and one for bulk work.

    `size` is the length of its JSON, from which its memory is estimated.
    """

    def __init__(self, home: Home, board: CompiledBoard, size: int) -> None:
        runtime = home.runtime
        super().__init__(home.name, board, runtime.budgets, runtime.engines.current.name)
        self.home, self.runtime, self.life, self._size = home, runtime, home.life, size
        self.urgent = LazyResident(runtime.engines, board, urgent=True)
        self.side = LazyResident(runtime.engines, board, urgent=False)
        self.bulk = LazyResident(runtime.engines, board, urgent=False)
        self.is_retired = False

    @property
    def engine(self) -> str:
        return self.runtime.engines.current.name

    def reshaped(self, board: CompiledBoard) -> "ServedBoard":
        """Return a board that counts as retired until the event that made it is stored."""
        served = ServedBoard(self.home, board, self._size)
        served.life = self.life
        served.is_retired = served.urgent.is_hurried = True
        return served

    def check_guards(self, version: "ServedVersion", event: Event) -> None:
        if event.if_version is not None and event.if_version != version.number:
            raise Conflict(
                f"if_version: the board is at version {version.number}, not {event.if_version}; "
                "read it again and decide anew"
            )
        for name, value in (event.if_inputs or {}).items():
            if not has_value(self.board, version.state, name, value):
                raise Conflict(
                    f"if_inputs: {show(name)} is not {show(value)} at version {version.number}; "
                    "read the board again and decide anew"
                )

    def version(self, number: int, state: State) -> "ServedVersion":
        """Return a version of this board with nothing simulated yet."""
        return Version(self, number, state, Sample(self.runtime.memory.sample_room_bytes))

    @property
    def host_bytes(self) -> int:
        """Estimate the host memory of the compiled board, its table and its residents."""
        listed = 0 if self.runtime.engines.gpu else self.board.slots
        table = len(kept.data) if (kept := self.board.source.table) else 0
        return self._size * HOST_BYTES_PER_BYTE + listed * _CPU_BYTES_PER_SLOT + table

    @property
    def device_bytes(self) -> int:
        return self.urgent.memory_bytes + self.side.memory_bytes + self.bulk.memory_bytes

    def release(self) -> None:
        """Close the residents that are not in use. They load again when needed."""
        for lazy in (self.urgent, self.side, self.bulk):
            if lazy.resident and not lazy.lock.locked():
                self.runtime.queues.background.start(lazy.release())

    def retire(self) -> None:
        """From now on, hold a resident only while work is under way."""
        self.is_retired = True
        self.release()

    @contextlib.asynccontextmanager
    async def holding(self, lazy: LazyResident) -> AsyncIterator[None]:
        """Hold the lock of one of the board's residents."""
        try:
            async with lazy.lock:
                yield
        finally:
            if self.is_retired:
                self.release()


ServedVersion = Version[ServedBoard]
Outcome = ranking.Outcome[ServedBoard]


def document_of(version: ServedVersion) -> bytes:
    """Return the board as it stands at `version`, as JSON that is fit to PUT."""
    return orjson.dumps(board_document(version.board, version.state))


@contextlib.asynccontextmanager
async def room_to_scan(
    version: ServedVersion, purpose: Purpose = "board", *, may_refuse: bool = True
) -> AsyncIterator[None]:
    """Reserve the memory for a scan that is not a step of a question.

    Only a scan under a `given` or weights needs any, since the others go in small batches.
    """
    memory = version.named.runtime.memory
    with Claim(memory, purpose) as claim:
        if version.has_mass:
            size = Scan(version, version.board.rank).memory_bytes
            await claim.grow_to(size if may_refuse else min(size, memory.most_claim_bytes))
        yield


def scan_urgently(version: ServedVersion, rank: Rank, masks: bool, watch: Stopwatch) -> Outcome:
    """Scan on the resident for events. Call it off the event loop."""
    urgent, asked = version.named.urgent, (version.state, rank, masks, version.sample)
    watch.lap(PREPARE)
    found, engine = urgent.run(lambda resident: resident.scan(*asked))
    return describe(version, found, rank, engine, watch)


def scan_on_cpu(version: ServedVersion, rank: Rank, masks: bool, watch: Stopwatch) -> Outcome:
    """Simulate afresh on the CPU engine, even beside a GPU. Call it off the event loop."""
    cpu = version.named.runtime.engines.cpu
    with contextlib.closing(cpu.load(version.board, urgent=False)) as resident:
        watch.lap(PREPARE)
        found = resident.scan(version.state, rank, masks, version.afresh().sample)
        return describe(version, found, rank, cpu.name, watch)


def describe(
    version: ServedVersion, found: Ranking, rank: Rank, engine: str, watch: Stopwatch
) -> Outcome:
    """Write the answer of a scan that has just ended, and time both."""
    watch.lap(DEVICE)
    outcome = ranking.outcome_of(version, found, rank, engine)
    watch.lap(DESCRIBE)
    return outcome
