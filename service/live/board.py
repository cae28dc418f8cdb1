"""One named board as it changes: its writes in one order, each stored before it is answered."""

import logging
from collections import deque
from collections.abc import Awaitable, Callable
from time import perf_counter, time_ns
from typing import NoReturn, TypeVar

import orjson

from jointrank.board.compiled import CompiledBoard, Rank, State
from jointrank.board.models import Event
from jointrank.board.state import board_document
from jointrank.engine.protocol import Ranking, Resident
from jointrank.errors import BadInput, Conflict, DeviceFault, NotFound, OverBudget, Overloaded, show
from jointrank.service.live.ahead import Followups
from jointrank.service.live.failover import BRIEF_TOP
from jointrank.service.live.lock import TurnLock
from jointrank.service.live.replay import EventIds, advance, rebuild, stored_event
from jointrank.service.live.runtime import Runtime
from jointrank.service.live.version import Options, Outcome, ServedBoard, Version
from jointrank.service.metrics import DEVICE, PREPARE, STORE, Stopwatch
from jointrank.service.store import Entry, LostRace, Snapshot

T = TypeVar("T")

INLINE_BYTES = 4096
"""A longer body is worked on by a thread, so that the event loop stays free."""

_RACES = 64
_RECENT = 8
_SNAPSHOT_BYTES = 8 * 2**20

log = logging.getLogger("jointrank")


class LiveBoard:
    """A name's latest version. It is read from the store when first needed."""

    def __init__(self, runtime: Runtime, name: str, held: "dict[str, LiveBoard]") -> None:
        self.name = name
        self.current: Version | None = None
        self.last_number = 0  # outlives a DELETE
        self.used_at = 0.0
        self.lock = TurnLock()
        self._runtime, self._store, self._held = runtime, runtime.store, held
        self._position = 0
        self._ids = EventIds()
        self._recent: deque[Version] = deque(maxlen=_RECENT)  # so that a retry needs no replay
        self._snapshot_number = 0
        self._bytes_since_snapshot = 0

    async def version(self) -> Version:
        """The latest version: never older than one that has been acknowledged."""
        self.used_at = perf_counter()
        behind = self._store.shared and not await self._store.is_current(self.name, self._position)
        if behind or self.current is None:  # in this order, since it may be unloaded meanwhile
            with self._runtime.queues.load:
                async with self.lock:
                    await self._catch_up()
        return self.current or self._missing()

    async def apply(self, event: Event, body: bytes, options: Options, watch: Stopwatch) -> bytes:
        """Apply `event`, whose JSON is `body`, and give its answer."""
        self.used_at = watch.began
        with self._runtime.queues.events:
            await self.lock.acquire()
            try:
                for attempt in range(_RACES):
                    # A replica may be behind. The log refuses what is then stale, but a repeat or
                    # a refusal writes nothing, so it counts only after catching up.
                    if caught_up := attempt or self.current is None:
                        await self._catch_up()
                    if event.id is not None and event.id in self._ids:
                        if not caught_up and self._store.shared:
                            continue
                        first = self._ids[event.id]
                        break
                    try:
                        return await self._apply(event, body, options, watch)
                    except LostRace:
                        continue
                    except (BadInput, Conflict):
                        if caught_up or not self._store.shared:
                            raise
                else:
                    raise self._contended()
            finally:
                self.lock.release()
        return await self._repeat(event, first, options, watch)

    async def put(
        self,
        board: CompiledBoard,
        state: State,
        text: bytes,
        options: Options,
        watch: Stopwatch,
        over: int | None = None,
    ) -> bytes:
        """Store a board, whose JSON is `text`, and give its answer.

        With `over`, that must still be the last version used.
        """
        runtime = self._runtime
        loaded, rank = ServedBoard(runtime, self.name, board, len(text)), options.rank(board)

        async def attempt() -> Outcome:
            if over not in (None, self.last_number):
                raise Conflict(f"another replica has just stored {self.name}")
            version = Version(loaded, self.last_number + 1, state)
            async with loaded.urgent.lock:
                scan = (loaded.urgent, rank, options.masks, watch)
                outcome = await runtime.queues.put.run(version.scan, *scan)
            own = None if rank == board.rank else rank
            entry = Entry(version.number, time_ns() // 1000, "put", b"", None, own, outcome.hash)
            snapshot = Snapshot(version.number, text, list(self._ids.items()))
            self._position = await self._store.put(self.name, self._position, entry, snapshot)
            watch.lap(STORE)
            self._become(version)
            self._publish(outcome)
            self._snapshot_number, self._bytes_since_snapshot = version.number, 0
            return outcome

        try:
            return (await self._write(attempt)).answer
        except BaseException:
            loaded.retire()
            raise

    async def delete(self) -> None:
        async def attempt() -> None:
            if self.current is None:
                self._missing()
            self._position = await self._store.delete(self.name, self._position)
            self._become(None)
            self._publish(None)

        with self._runtime.queues.put:
            await self._write(attempt)

    def unload(self) -> None:
        """Give all memory back. The next request reads the board from the store again."""
        self._position = 0
        self._become(None)

    async def _write(self, attempt: Callable[[], Awaitable[T]]) -> T:
        async with self.lock:
            for _ in range(_RACES):
                await self._catch_up()
                try:
                    return await attempt()
                except LostRace:
                    continue
        raise self._contended()

    async def _apply(self, event: Event, body: bytes, options: Options, watch: Stopwatch) -> bytes:
        runtime, current = self._runtime, self.current or self._missing()
        if len(body) > INLINE_BYTES:
            version = await runtime.queues.events.run(current.after, event, 1)
        else:
            version = current.after(event, 1)
        loaded, number, state = version
        seat, rank = loaded.urgent, options.rank(loaded.board)
        own = None if rank == loaded.board.rank else rank
        entry = Entry(number, time_ns() // 1000, "event", body, event.id, own)
        ahead = runtime.ahead.get(self.name)
        if ahead and not (own or options.masks) and (ranking := ahead.find(current, event)):
            outcome = await self._store_hit(ahead, ranking, version, entry, watch)
        elif not options.masks and (resident := seat.brief(state, rank)):
            outcome = await self._overlap(resident, version, rank, entry, watch)
        else:
            outcome = await self._scan_then_store(version, rank, options.masks, entry, watch)
        runtime.metrics.events += 1
        self._publish(outcome)
        self._bytes_since_snapshot += len(body)
        due = number - self._snapshot_number >= runtime.settings.snapshot_every
        if due or self._bytes_since_snapshot > _SNAPSHOT_BYTES:
            self._start_snapshot(version)
        return outcome.answer

    async def _store_hit(
        self, ahead: Followups, ranking: Ranking, version: Version, entry: Entry, watch: Stopwatch
    ) -> Outcome:
        """Answer from a ranking that was computed ahead."""
        runtime = self._runtime
        watch.lap(PREPARE)
        found = (ranking, version.loaded.board.rank, runtime.engines.current.name, watch)
        if len(ranking.rows) > BRIEF_TOP:
            outcome = await runtime.queues.events.run(version.describe, *found)
        else:
            outcome = version.describe(*found)
        entry = entry._replace(hash=outcome.hash)
        self._stored(version, entry, await self._store.append(self.name, self._position, entry))
        watch.lap(STORE)
        watch.hit, watch.spent[DEVICE] = True, 0.0
        ahead.hits += 1
        runtime.metrics.precompute_hits += 1
        return outcome

    async def _overlap(
        self, resident: Resident, version: Version, rank: Rank, entry: Entry, watch: Stopwatch
    ) -> Outcome:
        """Commit while the device works. If it then fails, the CPU answers the stored event."""
        engines, engine = self._runtime.engines, version.loaded.urgent.engine
        watch.lap(PREPARE)
        try:
            resident.launch(version.state, rank)
        except DeviceFault as fault:
            engines.fail(str(fault))
            return await self._scan_then_store(version, rank, False, entry, watch)
        ranking, began = None, perf_counter()
        try:
            position = await self._store.append(self.name, self._position, entry)
            watch.spent[STORE] += perf_counter() - began
            self._stored(version, entry, position)
        finally:
            try:
                ranking = resident.collect()
            except DeviceFault as fault:
                engines.fail(str(fault))
            except OverBudget as error:
                log.warning("An event on %s is answered by the CPU: %s", self.name, error)
        if ranking is not None and engine is engines.current:
            outcome = version.describe(ranking, rank, engine.name, watch)
        else:
            outcome = await self._runtime.queues.events.run(version.scan_on_cpu, rank, False, watch)
        self._store.note_hash(self.name, entry.version, outcome.hash)
        return outcome

    async def _scan_then_store(
        self, version: Version, rank: Rank, masks: bool, entry: Entry, watch: Stopwatch
    ) -> Outcome:
        """A scan that may run out of memory comes first, so that a refused event is not stored."""
        seat = version.loaded.urgent
        async with seat.lock:
            outcome = await self._runtime.queues.events.run(version.scan, seat, rank, masks, watch)
        entry = entry._replace(time_us=time_ns() // 1000, hash=outcome.hash)
        self._stored(version, entry, await self._store.append(self.name, self._position, entry))
        watch.lap(STORE)
        self._runtime.memory_changed()
        return outcome

    def _stored(self, version: Version, entry: Entry, position: int) -> None:
        self.current, self.last_number, self._position = version, entry.version, position
        if entry.event_id is not None:
            self._ids.add(entry.event_id, entry.version)
            self._recent.append(version)

    def _publish(self, outcome: Outcome | None) -> None:
        if outcome:
            self._runtime.sample(outcome)
        for listener in self._runtime.listeners:
            listener(self.name, outcome)

    async def _repeat(self, event: Event, number: int, options: Options, watch: Stopwatch) -> bytes:
        """Answer a repeated id by scanning its version again, which gives the same bytes."""
        queue = self._runtime.queues.side
        with queue:
            entries = await self._store.history(self.name, number - 1, 1)
            if not entries or entries[0].version != number:
                self._missing()
            if not await queue.run(_same_change, event, entries[0]):
                raise Conflict(
                    f"id: {show(event.id)} made version {number} with other content; "
                    "give each event an id of its own"
                )
            version = next((v for v in self._recent if v.number == number), None)
            version = version or await self._past(number)
        return (await version.scan_aside(options, watch)).answer

    async def _past(self, number: int) -> Version:
        found = await self._store.read_version(self.name, number)
        if found is None or found.snapshot is None:
            self._missing()
        run = self._runtime.queues.side.run
        board, state = await run(rebuild, self.name, found.snapshot, found.events)
        loaded = ServedBoard(self._runtime, self.name, board, 0)
        loaded.retire()
        return Version(loaded, number, state)

    async def _catch_up(self) -> None:
        """Take in whatever the log holds beyond our position. Hold `lock`."""
        if await self._store.is_current(self.name, self._position):
            return
        position, number, exists, snapshot, events = await self._store.read(
            self.name, self._position
        )
        known, run = self.current, self._runtime.queues.load.run
        if snapshot is not None:
            board, state = await run(rebuild, self.name, snapshot, events)
            loaded = ServedBoard(self._runtime, self.name, board, len(snapshot.document))
            self._become(Version(loaded, number, state))
            self._ids, self._snapshot_number = EventIds(snapshot.ids), snapshot.version
        elif exists and known:
            replayed = (self.name, known.loaded.board, known.state, events)
            large = sum(len(entry.body) for entry in events) > INLINE_BYTES
            state = await run(advance, *replayed) if large else advance(*replayed)
            self.current = Version(known.loaded, number, state)
        else:
            self._become(None)
        for entry in events:
            if entry.event_id is not None:
                self._ids.add(entry.event_id, entry.version)
        self._position, self.last_number = position, number
        if known:
            self._publish(None)

    def _become(self, version: Version | None) -> None:
        """Change to another compiled board, or to none."""
        if self.current:
            self.current.loaded.retire()
        self.current = version
        self._recent.clear()
        self._runtime.unchecked.pop(self.name, None)
        if version:
            self.last_number, self.used_at = version.number, perf_counter()
            self._held[self.name] = self
            self._runtime.memory_changed()
        else:
            self._ids = EventIds()
            self._held.pop(self.name, None)

    def _start_snapshot(self, version: Version) -> None:
        self._snapshot_number, self._bytes_since_snapshot = version.number, 0
        ids = list(self._ids.items())

        async def save() -> None:
            with self._runtime.queues.background:
                document = await self._runtime.queues.background.run(document_of, version)
                await self._store.save_snapshot(self.name, Snapshot(version.number, document, ids))

        self._runtime.spawn(save())

    def _missing(self) -> NoReturn:
        raise NotFound(
            f"there is no board {show(self.name)}; PUT it first, or list the names at /v1/boards"
        )

    def _contended(self) -> Overloaded:
        return Overloaded(f"other replicas changed {self.name} first {_RACES} times; try again")


def document_of(version: Version) -> bytes:
    """The board as it stands at `version`, as JSON that is fit to PUT."""
    return orjson.dumps(board_document(version.loaded.board, version.state))


def _same_change(event: Event, first: Entry) -> bool:
    unconditional = {"if_version": None}
    return event.written() | unconditional == stored_event(first).written() | unconditional
