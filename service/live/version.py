"""One version of a board, and the work that can be done on it without changing it."""

import contextlib
from collections.abc import AsyncIterator, Callable
from typing import NamedTuple, TypeVar

from jointrank.board.compiled import CompiledBoard, Rank, State
from jointrank.board.compiler import rank_with
from jointrank.board.models import Event
from jointrank.board.state import apply_event
from jointrank.engine.protocol import Ranking, Resident
from jointrank.errors import Conflict
from jointrank.render.describe import Describer, ranking_hash
from jointrank.service.live.failover import LazyResident
from jointrank.service.live.runtime import Runtime
from jointrank.service.metrics import DESCRIBE, DEVICE, PREPARE, Stopwatch

T = TypeVar("T")

_HOST_BYTES_PER_BYTE = 25  # a compiled board's memory, per byte of its JSON
_CPU_BYTES_PER_SLOT = 40  # the CPU engine lists its candidates, for each seat


class Options(NamedTuple):
    """What one call asks of its answer."""

    by: str | None = None
    top: int | None = None
    caution: float | None = None
    masks: bool = False

    def rank(self, board: CompiledBoard) -> Rank:
        return board.rank if self is PLAIN else rank_with(board.rank, *self[:3])


PLAIN = Options()


class ServedBoard:
    """A compiled board, with a seat for its events and a seat for all other work."""

    def __init__(self, runtime: Runtime, name: str, board: CompiledBoard, size: int) -> None:
        self.runtime, self.name, self.board = runtime, name, board
        self._size = size
        self.describer = Describer(board, name)
        self.urgent = LazyResident(runtime.engines, board, urgent=True)
        self.side = LazyResident(runtime.engines, board, urgent=False)
        self._retired = False

    @property
    def host_bytes(self) -> int:
        """An estimate."""
        listed = 0 if self.runtime.engines.gpu else self.board.slots
        return self._size * _HOST_BYTES_PER_BYTE + listed * _CPU_BYTES_PER_SLOT

    @property
    def device_bytes(self) -> int:
        return self.urgent.memory_bytes + self.side.memory_bytes

    def vacate(self) -> None:
        """Empty the seats that are not in use. They fill again when needed."""
        for seat in (self.urgent, self.side):
            if seat.resident and not seat.lock.locked():
                self.runtime.queues.background.start(seat.vacate())

    def retire(self) -> None:
        """From now on, hold a seat only while work is under way."""
        self._retired = True
        self.vacate()

    async def aside(self, work: Callable[[LazyResident], T]) -> T:
        """Call `work` with the side seat on a worker thread. Events overtake it."""
        async with self.side_seat() as seat:
            return await self.runtime.queues.side.run(work, seat)

    @contextlib.asynccontextmanager
    async def side_seat(self) -> AsyncIterator[LazyResident]:
        """Queue for the side seat, and hold it."""
        with self.runtime.queues.side:
            try:
                async with self.side.lock:
                    yield self.side
            finally:
                if self._retired:
                    self.vacate()
                self.runtime.memory_changed()


class Version(NamedTuple):
    """A board at one moment. Later events do not change it, so any work may take its time."""

    loaded: ServedBoard
    number: int
    state: State

    def after(self, event: Event, step: int = 0) -> "Version":
        """This version with `event` applied and `step` added to its number, if within budget."""
        loaded, number, state = self
        if event.if_version is not None and event.if_version != number:
            raise Conflict(
                f"if_version: the board is at version {number}, not {event.if_version}; "
                "read it again and decide anew"
            )
        state = apply_event(loaded.board, state, event)
        loaded.runtime.budgets.check(loaded.board, state)
        return Version(loaded, number + step, state)

    async def compute(
        self, job: Callable[[Resident], T], describe: Callable[[T], bytes], watch: Stopwatch
    ) -> bytes:
        """Do any job on the side seat and describe its result, both off the event loop."""

        def work(seat: LazyResident) -> bytes:
            watch.lap(PREPARE)
            result, _ = seat.run(job)
            watch.lap(DEVICE)
            reply = describe(result)
            watch.lap(DESCRIBE)
            return reply

        return await self.loaded.aside(work)

    async def scan_aside(self, options: Options, watch: Stopwatch) -> "Outcome":
        """This version's answer, from the side seat."""
        rank = options.rank(self.loaded.board)
        outcome = await self.loaded.aside(lambda seat: self.scan(seat, rank, options.masks, watch))
        self.loaded.runtime.sample(outcome)
        return outcome

    def scan(self, seat: LazyResident, rank: Rank, masks: bool, watch: Stopwatch) -> "Outcome":
        """Scan on a seat whose lock is held. It blocks."""
        watch.lap(PREPARE)
        ranking, engine = seat.run(lambda resident: resident.scan(self.state, rank, masks))
        return self.describe(ranking, rank, engine, watch)

    def scan_on_cpu(self, rank: Rank, masks: bool, watch: Stopwatch) -> "Outcome":
        """Scan on the CPU engine, whichever is current. It blocks, and needs no seat."""
        cpu = self.loaded.runtime.engines.cpu
        resident = cpu.load(self.loaded.board, urgent=False)
        try:
            watch.lap(PREPARE)
            return self.describe(resident.scan(self.state, rank, masks), rank, cpu.name, watch)
        finally:
            resident.close()

    def describe(self, ranking: Ranking, rank: Rank, engine: str, watch: Stopwatch) -> "Outcome":
        watch.lap(DEVICE)
        digest = ranking_hash(ranking)
        answer = self.loaded.describer.answer(ranking, rank, self.number, engine, digest)
        watch.lap(DESCRIBE)
        return Outcome(self, rank, engine, digest, answer)


class Outcome(NamedTuple):
    """A version's answer as JSON, and how it was ranked."""

    version: Version
    rank: Rank
    engine: str
    hash: str
    answer: bytes

    @property
    def has_masks(self) -> bool:
        return not self.answer.endswith(b"]}")  # `masks_hash` follows the results
