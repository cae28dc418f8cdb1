"""One named board as it changes: its writes in one order, each stored before it is answered."""

import contextlib
import logging
from collections import deque
from collections.abc import Awaitable, Callable
from time import perf_counter, time_ns
from typing import Any, NoReturn, Protocol, TypeVar

import orjson

from jointrank.board.clock import check_times
from jointrank.board.compiled import CompiledBoard, Rank, State
from jointrank.board.models import Event
from jointrank.board.state import board_document
from jointrank.engine.protocol import Ranking, Resident
from jointrank.engine.sample import Values
from jointrank.engine.stopping import Stop
from jointrank.errors import BadInput, Conflict, DeviceFault, NotFound, OverBudget, Overloaded, show
from jointrank.operations import Operation
from jointrank.service.live import questions
from jointrank.service.live.cross_check import CrossCheck
from jointrank.service.live.failover import BRIEF_TOP
from jointrank.service.live.lock import TurnLock
from jointrank.service.live.memory import Usage
from jointrank.service.live.replay import EventIds, advance, rebuild, stored_event
from jointrank.service.live.runtime import Runtime
from jointrank.service.live.version import (
    Options,
    Outcome,
    ServedBoard,
    ServedVersion,
    changed,
    describe,
    finish,
    is_slow_to_apply,
    scan,
    scan_aside,
    scan_on_cpu,
)
from jointrank.service.metrics import DEVICE, PREPARE, STORE, Stopwatch
from jointrank.service.queues import Share
from jointrank.service.store import Entry, LostRace, Snapshot
from jointrank.service.store.base import marked_hash
from jointrank.service.store.tables import MissingTable
from jointrank.tickets.paths import Need

T = TypeVar("T")

INLINE_BYTES = 4096
"""A longer body is worked on by a thread, so that the event loop stays free."""

_RACES = 64
_RECENT = 8
_SNAPSHOT_BYTES = 8 * 2**20

log = logging.getLogger("jointrank")


Listener = Callable[[str, Outcome | None], None]
"""Called on the event loop with a board's name and each new version's outcome, before the reply.

It gets None when there is no answer to give: the board was deleted, or another replica changed
it. An outcome is ranked as its caller asked. A listener must return at once and never raise.
"""


class Precomputed(Protocol):
    hits: int

    def find(self, version: ServedVersion, event: Event) -> Ranking | None:
        """What a scan of `version` after `event` would give, at the board's own ranking."""


class LiveBoard:
    """A name's latest version. It is read from the store when first needed."""

    def __init__(
        self,
        runtime: Runtime,
        name: str,
        held: "dict[str, LiveBoard]",
        listeners: list[Listener],
        cross_check: CrossCheck,
    ) -> None:
        self.name = name
        self.current: ServedVersion | None = None
        self.last_number = 0  # outlives a DELETE
        self.precomputed: Precomputed | None = None
        self.lock, self.queues, self._life = TurnLock(), runtime.queues.of(name), Stop()
        self._runtime, self._store, self._held = runtime, runtime.store, held
        self._listeners, self._cross_check = listeners, cross_check
        self._position = 0
        self._ids = EventIds()
        self._recent = deque[tuple[int, State]](maxlen=_RECENT)  # so that a retry needs no replay
        self._before: tuple[ServedBoard, int, State] | None = None  # the last event
        self._snapshot_number = 0
        self._bytes_since_snapshot = 0

    async def version(self) -> ServedVersion:
        """The latest version: never older than one that has been acknowledged."""
        self._runtime.memory.used(self)
        behind = self._store.shared and not await self._store.is_current(self.name, self._position)
        if behind or self.current is None:  # in this order, since it may be unloaded meanwhile
            with self.queues.load:
                async with self.lock:
                    await self._catch_up()
        return self.current or self._missing()

    async def answer(self, version: ServedVersion, options: Options, watch: Stopwatch) -> Outcome:
        """Rank a version of this board, or a what-if on one."""
        rank, is_quiet = options.rank(version.named.board), not self.lock.locked()
        outcome = None if options.masks else questions.rank_briefly(version, rank, is_quiet, watch)
        if outcome is None:
            try:
                outcome = await scan_aside(version, rank, options.masks, watch)
            finally:
                self._runtime.memory.grown(self)
        self._cross_check.offer(outcome)
        return outcome

    async def perform(self, operation: Operation[Any, T], watch: Stopwatch) -> T:
        """The reply to any other question about a version of this board."""
        try:
            return await questions.perform(operation, not self.lock.locked(), watch)
        finally:
            self._runtime.memory.grown(self)

    async def perform_long(
        self, prepare: Callable[[ServedVersion], Operation[Any, bytes]], watch: Stopwatch
    ) -> bytes:
        """The same for a question that takes a thread to read. That thread answers it if it can."""
        latest, engines = await self.version(), self._runtime.engines

        def prepare_and_recall() -> Operation[Any, bytes] | bytes:
            operation, engine = prepare(latest), engines.current.name
            recall = operation.recall(engine)
            return finish(operation, lambda: (recall(), engine), watch) if recall else operation

        with self.queues.load as queue:
            done = await queue.run(prepare_and_recall)
        return done if isinstance(done, bytes) else await self.perform(done, watch)

    async def tried(self, latest: ServedVersion, event: Event, is_long: bool) -> ServedVersion:
        """`latest` with a what-if applied."""
        is_long = is_long or is_slow_to_apply(latest, event)
        return await self.queues.load.run_if(is_long, changed, latest, event)

    async def fetch(self, need: Need) -> Values:
        """Values of a version of this board, for tickets."""
        try:
            return await questions.fetch(need)
        finally:
            self._runtime.memory.grown(self)

    async def before(self, version: ServedVersion) -> ServedVersion | None:
        """What the event that made a stored version was applied to, if that is retained."""
        number = version.number - 1
        if self._before is None or self._before[1] != number:
            with self.queues.load:
                entries = await self._store.history(self.name, number - 1, 2)
                if [(e.version, e.kind) for e in entries[1:]] != [(version.number, "event")]:
                    return None
                self._before = (await self._past(number))[:3]
        served, _, state = self._before
        return (
            version.at(number, served.board, state)
            if served is version.named
            else served.version(number, state)
        )

    def remembers(self, event_id: str | None) -> bool:
        return event_id in self._ids

    async def apply(
        self,
        event: Event,
        body: bytes,
        options: Options,
        watch: Stopwatch,
        revise: Callable[[ServedVersion], tuple[Event, bytes]] | None = None,
    ) -> Outcome:
        """Apply `event`, whose JSON is `body`, or what `revise` makes of the version before."""
        self._runtime.memory.used(self)
        with self.queues.events:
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
                        if revise:
                            event, body = revise(self.current or self._missing())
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
        check: Callable[[int | None], None] | None = None,
    ) -> Outcome:
        """Store a board, whose JSON is `text`, and give its answer.

        `check` gets the version that it would replace, or None, and may raise.
        """
        served, rank = self._serve(board, len(text)), options.rank(board)

        async def attempt(replaced: int | None) -> Outcome:
            if check:
                check(replaced)
            replacing = self.current and (self.current.named.board, self.current.state)
            await self.queues.put.run(check_times, board, state, replacing)
            served.life = self._life
            version = served.version(self.last_number + 1, state)
            async with served.urgent.lock:
                asked = (version, rank, options.masks, watch)
                outcome = await self.queues.put.run(scan, served.urgent, *asked)
            if board.table and not (self.current and self.current.named.board.table is board.table):
                await self._runtime.tables.use(board.table.id, self.name, version.number)
            own = None if rank == board.rank else rank
            entry = Entry(
                version.number, time_ns() // 1000, "put", b"", None, own, marked_hash(outcome.hash)
            )
            snapshot = Snapshot(version.number, text, list(self._ids.items()))
            self._position = await self._store.put(self.name, self._position, entry, snapshot)
            watch.lap(STORE)
            self._become(version)
            self._publish(outcome)
            self._snapshot_number, self._bytes_since_snapshot = version.number, 0
            return outcome

        try:
            return await self._write(attempt)
        except BaseException:
            served.retire()
            raise

    async def delete(self, check: Callable[[int | None], None] | None = None) -> None:
        async def attempt(deleted: int | None) -> None:
            if deleted is None:
                self._missing()
            if check:
                check(deleted)
            self._position = await self._store.delete(self.name, self._position)
            self._end()
            self._publish(None)

        with self.queues.put:
            await self._write(attempt)

    @property
    def usage(self) -> Usage:
        if self.current is None:
            return Usage()
        served, _, _, sample = self.current
        return Usage(served.device_bytes, served.host_bytes + sample.memory_bytes)

    def shrink(self, *, host: bool) -> None:
        if self.current and not self.lock.locked():
            self.current.named.release()
            if host:
                self.unload()

    def unload(self) -> None:
        """Give all memory back. The next request reads the board from the store again."""
        self._position = 0
        self._become(None)

    async def _write(self, attempt: Callable[[int | None], Awaitable[T]]) -> T:
        """`attempt` gets the stored version, if any. A board that has lost its table has one."""
        async with self.lock:
            for _ in range(_RACES):
                try:
                    await self._catch_up()
                    stored = self.current and self.current.number
                except MissingTable:
                    stored = await self._pass_over()
                try:
                    return await attempt(stored)
                except LostRace:
                    continue
                finally:
                    if stored and self.current is None:
                        self.unload()
        raise self._contended()

    async def _pass_over(self) -> int | None:
        """Go to the end of the log without building its board."""
        self.unload()
        found = await self._store.read(self.name)
        self._position, self.last_number = found.position, found.version
        self._remember(found.snapshot, found.events)
        return found.version if found.exists else None

    def _remember(self, snapshot: Snapshot | None, events: list[Entry]) -> None:
        if snapshot is not None:
            self._ids, self._snapshot_number = EventIds(snapshot.ids), snapshot.version
        for entry in events:
            if entry.event_id is not None:
                self._ids.add(entry.event_id, entry.version)

    async def _apply(
        self, event: Event, body: bytes, options: Options, watch: Stopwatch
    ) -> Outcome:
        runtime, current = self._runtime, self.current or self._missing()
        edits = event.conditions or event.remove
        if len(body) > INLINE_BYTES or (edits and is_slow_to_apply(current, event)):
            version = await self.queues.events.run(changed, current, event, 1)
        else:
            version = changed(current, event, 1)
        served, number, state, sample = version
        rank = options.rank(served.board)
        own = None if rank == served.board.rank else rank
        entry = Entry(number, time_ns() // 1000, "event", body, event.id, own)
        ahead = self.precomputed
        if ahead and not (own or options.masks) and (ranking := ahead.find(current, event)):
            outcome = await self._store_hit(ahead, ranking, version, entry, watch)
        elif not options.masks and (resident := served.urgent.brief(state, rank, sample)):
            outcome = await self._overlap(resident, version, rank, entry, watch)
        else:
            outcome = await self._scan_then_store(version, rank, options.masks, entry, watch)
        runtime.metrics.events, self._before = runtime.metrics.events + 1, current[:3]
        self._publish(outcome)
        self._bytes_since_snapshot += len(body)
        due = number - self._snapshot_number >= runtime.settings.snapshot_every
        if due or self._bytes_since_snapshot > _SNAPSHOT_BYTES:
            self._start_snapshot(version)
        return outcome

    async def _store_hit(
        self,
        ahead: Precomputed,
        ranking: Ranking,
        version: ServedVersion,
        entry: Entry,
        watch: Stopwatch,
    ) -> Outcome:
        """Answer from a ranking that was computed ahead."""
        runtime = self._runtime
        watch.lap(PREPARE)
        found = (ranking, version.named.board.rank, runtime.engines.current.name, watch)
        if len(ranking.rows) > BRIEF_TOP:
            outcome = await self.queues.events.run(describe, version, *found)
        else:
            outcome = describe(version, *found)
        entry = entry._replace(hash=marked_hash(outcome.hash))
        self._stored(version, entry, await self._store.append(self.name, self._position, entry))
        watch.lap(STORE)
        watch.hit, watch.spent[DEVICE] = True, 0.0
        ahead.hits += 1
        runtime.metrics.precompute_hits += 1
        return outcome

    async def _overlap(
        self, resident: Resident, version: ServedVersion, rank: Rank, entry: Entry, watch: Stopwatch
    ) -> Outcome:
        """Commit while the device works. If it then fails, the CPU answers the stored event."""
        engines, engine = self._runtime.engines, version.named.urgent.engine
        watch.lap(PREPARE)
        try:
            resident.launch(version.state, rank, False, version.sample)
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
            outcome = describe(version, ranking, rank, engine.name, watch)
        else:
            outcome = await self.queues.events.run(scan_on_cpu, version, rank, False, watch)
        self._store.note_hash(self.name, entry.version, marked_hash(outcome.hash))
        return outcome

    async def _scan_then_store(
        self, version: ServedVersion, rank: Rank, masks: bool, entry: Entry, watch: Stopwatch
    ) -> Outcome:
        """A scan that may run out of memory comes first, so that a refused event is not stored."""
        served = version.named
        try:
            async with served.urgent.lock:
                asked = (served.urgent, version, rank, masks, watch)
                outcome = await self.queues.events.run(scan, *asked)
            entry = entry._replace(time_us=time_ns() // 1000, hash=marked_hash(outcome.hash))
            position = await self._store.append(self.name, self._position, entry)
        except BaseException:
            if served.is_retired:
                served.release()
            raise
        self._become(version)
        self._stored(version, entry, position)
        watch.lap(STORE)
        self._runtime.memory.grown(self)
        return outcome

    def _stored(self, version: ServedVersion, entry: Entry, position: int) -> None:
        self.current, self.last_number, self._position = version, entry.version, position
        if entry.event_id is not None:
            self._ids.add(entry.event_id, entry.version)
            self._recent.append((entry.version, version.state))

    def _publish(self, outcome: Outcome | None) -> None:
        if outcome:
            self._cross_check.offer(outcome)
        for listener in self._listeners:
            listener(self.name, outcome)

    async def _repeat(
        self, event: Event, number: int, options: Options, watch: Stopwatch
    ) -> Outcome:
        """Answer a repeated id by scanning its version again, which gives the same bytes."""
        with self.queues.events as queue:
            entries = await self._store.history(self.name, number - 1, 1)
            if not entries or entries[0].version != number:
                self._missing()
            if not await queue.run(_same_change, event, entries[0]):
                raise Conflict(
                    f"id: {show(event.id)} made version {number} with other content; "
                    "give each event an id of its own"
                )
            current, state = self.current, dict(self._recent).get(number)
            version = (
                current.at(number, current.named.board, state)
                if current and state
                else await self._past(number)
            )
        served = version.named
        asked = (served.urgent, version, options.rank(served.board), options.masks, watch)
        in_order = self.lock if state else contextlib.nullcontext()  # events use that resident too
        async with in_order, served.holding(served.urgent, queue):
            return await queue.run(scan, *asked)

    async def _past(self, number: int) -> ServedVersion:
        found = await self._store.read_version(self.name, number)
        if found is None or found.snapshot is None:
            self._missing()
        board, state = await self._rebuild(self.queues.events, found.snapshot, found.events)
        served = self._serve(board, 0)
        served.retire()
        return served.version(number, state)

    async def _rebuild(
        self, queue: Share, snapshot: Snapshot, events: list[Entry]
    ) -> tuple[CompiledBoard, State]:
        table = await self._runtime.tables.needed_by(self.name, snapshot)
        return await queue.run(rebuild, self.name, snapshot, table, events)

    def _serve(self, board: CompiledBoard, size: int) -> ServedBoard:
        return ServedBoard(self._runtime, self.name, board, size, self._life, self.queues)

    async def _catch_up(self) -> None:
        """Take in whatever the log holds beyond our position. Hold `lock`."""
        if await self._store.is_current(self.name, self._position):
            return
        position, number, exists, snapshot, events = await self._store.read(
            self.name, self._position
        )
        known, run = self.current, self.queues.load.run
        if snapshot is not None:
            board, state = await self._rebuild(self.queues.load, snapshot, events)
            served = self._serve(board, len(snapshot.document))
            self._become(served.version(number, state))
        elif exists and known:
            self._before = known[:3]
            replayed = (self.name, known.named.board, known.state, events)
            large = sum(len(entry.body) for entry in events) > INLINE_BYTES
            self._become(
                known.at(number, *(await run(advance, *replayed) if large else advance(*replayed)))
            )
        else:
            self._end()
        self._remember(snapshot, events)
        self._position, self.last_number = position, number
        if known:
            self._publish(None)

    def _end(self) -> None:
        """The board is gone, and so is any reason to work on questions about it."""
        self._life.reason = NotFound(f"the board {show(self.name)} has just been deleted")
        self._life = Stop()
        self._become(None)

    def _become(self, version: ServedVersion | None) -> None:
        """Change to a version, perhaps of another compiled board, or to none."""
        if version and self.current and version.named is self.current.named:
            self.current = version
            return
        if self.current:
            self.current.named.retire()
        self.current = version
        self._recent.clear()
        self._before = None
        self._cross_check.forget(self.name)
        if version:
            self.last_number, version.named.is_retired = version.number, False
            self._held[self.name] = self
            self._runtime.memory.add(self)
        else:
            self._ids = EventIds()
            self._held.pop(self.name, None)
            self._runtime.memory.remove(self)

    def _start_snapshot(self, version: ServedVersion) -> None:
        self._snapshot_number, self._bytes_since_snapshot = version.number, 0
        ids = list(self._ids.items())

        async def save() -> None:
            with self.queues.background:
                document = await self.queues.background.run(document_of, version)
                await self._store.save_snapshot(self.name, Snapshot(version.number, document, ids))

        self._runtime.spawn(save())

    def _missing(self) -> NoReturn:
        raise NotFound(
            f"there is no board {show(self.name)}; PUT it first, or list the names at /v1/boards"
        )

    def _contended(self) -> Overloaded:
        return Overloaded(f"other replicas changed {self.name} first {_RACES} times; try again")


def document_of(version: ServedVersion) -> bytes:
    """The board as it stands at `version`, as JSON that is fit to PUT."""
    return orjson.dumps(board_document(version.named.board, version.state))


def _same_change(event: Event, first: Entry) -> bool:
    stored, unconditional = stored_event(first), {"if_version": None, "if_inputs": None}
    if event.anchor is not None:  # a search need not find the same scales twice
        return event.anchor == stored.anchor
    return event.written() | unconditional == stored.written() | unconditional
