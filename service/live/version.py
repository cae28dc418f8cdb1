"""The work that can be done on one version of a board without changing it."""

import contextlib
from collections.abc import AsyncIterator, Callable
from typing import NamedTuple, TypeVar

import orjson

from jointrank.board.compiled import CompiledBoard, Rank, State
from jointrank.board.compiler import rank_with
from jointrank.board.edits import reshapes
from jointrank.board.models import Event
from jointrank.board.state import board_document, has_value
from jointrank.engine.protocol import Ranking
from jointrank.engine.sample import Sample
from jointrank.engine.stopping import Stop
from jointrank.errors import Conflict, show
from jointrank.render.describe import ranking_hash
from jointrank.service.live.failover import LazyResident
from jointrank.service.live.runtime import Runtime
from jointrank.service.metrics import DESCRIBE, DEVICE, PREPARE, Stopwatch
from jointrank.service.queues import BoardQueues, QueueShare
from jointrank.version import NamedBoard, Operation, Version

T = TypeVar("T")
R = TypeVar("R")

INLINE_BYTES = 4096
"""A longer body is worked on by a thread, so that the event loop stays free."""

_BRIEF_QUOTES = 1000
_HOST_BYTES_PER_BYTE = 25  # a compiled board's memory, per byte of its JSON
_CPU_BYTES_PER_SLOT = 40  # the CPU engine lists its candidates, for each resident


class Options(NamedTuple):
    """What one call asks of its answer."""

    by: str | None = None
    top: int | None = None
    caution: float | None = None
    masks: bool = False
    movers: int = 0
    depth: int = 2
    age_s: float | None = None  # of a retry: the time since its first attempt

    def rank(self, board: CompiledBoard) -> Rank:
        return board.rank if self is PLAIN else rank_with(board.rank, *self[:3])


PLAIN = Options()


class ServedBoard(NamedBoard):
    """A compiled board, with a resident for events, one for questions and one for bulk work.

    `life` stops the questions when the board is deleted.
    """

    def __init__(
        self,
        runtime: Runtime,
        name: str,
        board: CompiledBoard,
        size: int,
        life: Stop,
        queues: BoardQueues,
    ) -> None:
        super().__init__(name, board, runtime.budgets)
        self.runtime, self.queues, self.life, self._size = (
            runtime,
            queues,
            life,
            size,
        )
        self.urgent = LazyResident(runtime.engines, board, urgent=True)
        self.side = LazyResident(runtime.engines, board, urgent=False)
        self.bulk = LazyResident(runtime.engines, board, urgent=False)
        self.is_retired = False

    def reshaped(self, board: CompiledBoard) -> "ServedBoard":
        """It counts as retired until an event that made it is stored."""
        served = ServedBoard(self.runtime, self.name, board, self._size, self.life, self.queues)
        served.is_retired = served.urgent.is_hurried = True
        return served

    def version(self, number: int, state: State) -> "ServedVersion":
        return Version(self, number, state, Sample())

    @property
    def host_bytes(self) -> int:
        """An estimate."""
        listed = 0 if self.runtime.engines.gpu else self.board.slots
        table = len(kept.data) if (kept := self.board.source.table) else 0
        return self._size * _HOST_BYTES_PER_BYTE + listed * _CPU_BYTES_PER_SLOT + table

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

    async def aside(self, work: Callable[[LazyResident], T], *, bulk: bool = False) -> T:
        """Call `work` with the side or the bulk resident, on a thread. Events overtake it."""
        lazy, queue = (self.bulk, self.queues.bulk) if bulk else (self.side, self.queues.side)
        async with self.holding(lazy, queue):
            return await queue.run(self.life.run, work, lazy)

    @contextlib.asynccontextmanager
    async def holding(self, lazy: LazyResident, queue: QueueShare) -> AsyncIterator[LazyResident]:
        with queue:
            try:
                async with lazy.lock:
                    yield lazy
            finally:
                if self.is_retired:
                    self.release()


ServedVersion = Version[ServedBoard]


class Outcome(NamedTuple):
    """A version's answer as JSON, and how it was ranked."""

    version: ServedVersion
    rank: Rank
    engine: str
    hash: str
    answer: bytes

    @property
    def has_masks(self) -> bool:
        return not self.answer.endswith(b"]}")  # `masks_hash` follows the results


def document_of(version: ServedVersion) -> bytes:
    """Return the board as it stands at `version`, as JSON that is fit to PUT."""
    return orjson.dumps(board_document(version.named.board, version.state))


def is_slow_to_apply(version: ServedVersion, event: Event) -> bool:
    """Whether it compiles conditions, or may have many quotes to look through."""
    named, _, state, _ = version
    has_many = bool(event.conditions) and len(state.prices.quotes) > _BRIEF_QUOTES
    return has_many or reshapes(named.board, state, event)


def changed(version: ServedVersion, event: Event, step: int = 0) -> ServedVersion:
    """`Version.after`, if the event's `if_version` and `if_inputs` allow it."""
    if event.if_version is not None and event.if_version != version.number:
        raise Conflict(
            f"if_version: the board is at version {version.number}, not {event.if_version}; "
            "read it again and decide anew"
        )
    for name, value in event.if_inputs.items() if event.if_inputs else ():
        if not has_value(version.named.board, version.state, name, value):
            raise Conflict(
                f"if_inputs: {show(name)} is not {show(value)} at version {version.number}; "
                "read the board again and decide anew"
            )
    return version.after(event, step)


def scan(
    lazy: LazyResident, version: ServedVersion, rank: Rank, masks: bool, watch: Stopwatch
) -> Outcome:
    """Scan on a resident whose lock is held. It blocks."""
    _, _, state, sample = version
    watch.lap(PREPARE)
    ranking, engine = lazy.run(lambda resident: resident.scan(state, rank, masks, sample))
    return describe(version, ranking, rank, engine, watch)


async def scan_aside(version: ServedVersion, rank: Rank, masks: bool, watch: Stopwatch) -> Outcome:
    return await version.named.aside(lambda side: scan(side, version, rank, masks, watch))


def scan_on_cpu(version: ServedVersion, rank: Rank, masks: bool, watch: Stopwatch) -> Outcome:
    """Simulate afresh on the CPU engine, whichever is current. It blocks, and needs no lock."""
    cpu = version.named.runtime.engines.cpu
    with contextlib.closing(cpu.load(version.named.board, urgent=False)) as resident:
        watch.lap(PREPARE)
        return describe(version, resident.scan(version.state, rank, masks), rank, cpu.name, watch)


def describe(
    version: ServedVersion, ranking: Ranking, rank: Rank, engine: str, watch: Stopwatch
) -> Outcome:
    watch.lap(DEVICE)
    digest = ranking_hash(ranking)
    named, number, state, _ = version
    answer = named.describer.answer(ranking, rank, state, number, engine, digest)
    watch.lap(DESCRIBE)
    return tuple.__new__(Outcome, (version, rank, engine, digest, answer))


def finish(operation: Operation[T, R], run: Callable[[], tuple[T, str]], watch: Stopwatch) -> R:
    """The reply, from what `run` gives and the engine that it names. It blocks."""
    watch.lap(PREPARE)
    result, engine = run()
    watch.lap(DEVICE)
    reply = operation.describe(result, engine)
    watch.lap(DESCRIBE)
    return reply
