"""One named board as it changes: its writes in one order, each stored before it is answered."""

import asyncio
import contextlib
from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial
from time import perf_counter, time_ns
from typing import NamedTuple, NoReturn, Protocol, TypeVar

from jointrank.board.compiled import CompiledBoard, State
from jointrank.board.models import Event
from jointrank.board.state import check_faults
from jointrank.engine.protocol import Ranking
from jointrank.engine.sample import Sample
from jointrank.engine.stopping import Stop
from jointrank.errors import BadInput, Conflict, NotFound, show
from jointrank.questions.needs import Steps, work_of
from jointrank.service.live import questions
from jointrank.service.live.cross_check import CrossCheck
from jointrank.service.live.journal import RACES, Journal, forgotten
from jointrank.service.live.lock import TurnLock
from jointrank.service.live.memory import Usage
from jointrank.service.live.options import Options
from jointrank.service.live.pipeline import Change, Lane, Pipeline
from jointrank.service.live.replay import stored_event
from jointrank.service.live.runtime import Runtime
from jointrank.service.live.thresholds import BRIEF_TOP, INLINE_BYTES, is_long
from jointrank.service.live.version import (
    Outcome,
    ServedBoard,
    ServedVersion,
    describe,
    room_to_scan,
    scan_on_cpu,
    scan_urgently,
)
from jointrank.service.metrics import DEVICE, PREPARE, STORE, Stopwatch
from jointrank.service.store import Entry, LostRace
from jointrank.service.store.base import marked_hash
from jointrank.service.store.tables import MissingTable

T = TypeVar("T")

_RECENT = 8
_BYTES_PER_QUOTE = 800
_MOST_RECENT_QUOTES = 1000  # beyond this, keeping the states that had them costs too much

Revise = Callable[[ServedVersion], tuple[Event, bytes]]
"""Makes an event and its JSON from the version that it will follow."""

Listener = Callable[[Outcome | None], None]
"""Called on the event loop with the outcome of each new version of a board, before the reply.

It gets None when there is no answer to give: the board was deleted, another replica changed it, or
the GPU failed. An outcome is ranked as its caller asked. A listener must return at once and must
never raise.
"""


class _Base(NamedTuple):
    """The version that the last event followed, without its sample, which may be large."""

    served: ServedBoard
    number: int
    state: State

    @classmethod
    def of(cls, version: ServedVersion) -> "_Base":
        return tuple.__new__(cls, version[:3])  # in half the time of its constructor


class Precomputed(Protocol):
    """A cache of rankings that were computed ahead, as a board sees it."""

    hits: int

    def find(self, base: ServedVersion, version: ServedVersion) -> Ranking | None:
        """Return the ranking of a version that follows `base`, if it was computed ahead."""


class LiveBoard:
    """Holds a name's latest version, which is read from the store when first needed."""

    def __init__(
        self,
        runtime: Runtime,
        name: str,
        loaded: "dict[str, LiveBoard]",
        cross_check: CrossCheck,
        pipeline: Pipeline,
    ) -> None:
        self.name = name
        self.current: ServedVersion | None = None  # always a stored one
        self.precomputed: Precomputed | None = None
        self.listeners: frozenset[Listener] = frozenset()  # immutable, so one may remove itself
        self.queues, self._lock, self.life = runtime.queues.of(name), TurnLock(), Stop()
        self.anchoring = asyncio.Lock()  # so that a retry waits for the search that it repeats
        self.journal = Journal(runtime, name, self.queues)
        self.runtime, self._store, self._loaded = runtime, runtime.store, loaded
        self.cross_check = cross_check
        # A shared store commits each board's events apart, and so several boards' at once.
        self._lane = Lane(Pipeline(self._store) if self._store.shared else pipeline)
        self._recent = deque[tuple[int, State]](maxlen=_RECENT)  # so that a retry needs no replay
        self._before: _Base | None = None  # so that movers need no replay

    @property
    def is_quiet(self) -> bool:
        """Say whether no write is under way, so that the resident for events is free."""
        return not (self._lane.pending or self._lock.locked())

    async def version(self) -> ServedVersion:
        """Return the latest version, which is never older than an acknowledged one."""
        self.runtime.memory.used(self)
        behind = self._store.shared and not await self.journal.is_current()
        if behind or self.current is None:  # in this order, since it may be unloaded meanwhile
            with self.queues.load:
                async with self._lock:
                    await self._catch_up()
        return self.current or self._missing()

    async def ask(self, question: Callable[[ServedVersion], Steps[T]], watch: Stopwatch) -> T:
        """Answer a question about the latest version."""
        return await questions.ask(self, partial(question, await self.version()), watch)

    async def before(self, version: ServedVersion) -> ServedVersion | None:
        """Return the version that a stored one's event was applied to, if that is retained."""
        number = version.number - 1
        if self._before is None or self._before.number != number:
            with self.queues.load:
                entries = await self._store.history(self.name, number - 1, 2)
                if [(e.version, e.kind) for e in entries[1:]] != [(version.number, "event")]:
                    return None
                self._before = _Base.of(await self._past(number) or self._missing())
        served, state = self._before.served, self._before.state
        if served is version.named:
            return version.at(number, served.board, state)
        return served.version(number, state)

    async def apply(
        self,
        event: Event,
        body: bytes,
        options: Options,
        watch: Stopwatch,
        revise: Revise | None = None,
    ) -> Outcome:
        """Apply `event`, whose JSON is `body`, or what `revise` makes of the version before."""
        self.runtime.memory.used(self)
        with self.queues.events:
            await self._lock.acquire()
            try:
                change = await self._take_event(event, body, options, watch, revise)
            finally:
                self._lock.release()
            if isinstance(change, Entry):
                return await self._repeat(event, change, options, watch)
            if not change.has_ended:
                await change.wait()
            if change.error:
                raise change.error
            outcome = change.outcome or await self._answer_on_cpu(change)
        self._before = _Base.of(change.base)
        return outcome

    async def first_attempt(
        self, event_id: str, options: Options, watch: Stopwatch
    ) -> Entry | None:
        """Return the stored entry with this id, if any. Refuse a retry that is too late to tell."""
        first = await self.journal.entry_of(event_id)
        if first is None and options.age_s is not None:
            age_s = options.age_s + perf_counter() - watch.began
            await self.journal.check_not_forgotten(event_id, age_s)
        return first

    async def put(
        self,
        board: CompiledBoard,
        state: State,
        text: bytes,
        options: Options,
        watch: Stopwatch,
        check: Callable[[int | None], None] | None = None,
    ) -> Outcome:
        """Store a board, whose JSON is `text`, and return its answer.

        `check` gets the number of the version that would be replaced, or None, and may raise.
        """
        served, rank = ServedBoard(self, board, len(text)), options.rank(board)

        async def attempt(replaced: int | None) -> Outcome:
            if check:
                check(replaced)
            replacing = self.current and (self.current.board, self.current.state)
            await self.queues.put.run(check_faults, board, state, replacing)
            served.life = self.life
            version = served.version(self.journal.last_number + 1, state)
            async with served.urgent.lock, room_to_scan(version):
                asked = (version, rank, options.masks, watch)
                outcome = await self.queues.put.run(scan_urgently, *asked)
            table = board.source.table
            if table and not (replacing and replacing[0].source.table is table):
                await self.runtime.tables.use(table.id, self.name, version.number)
            own, digest = None if rank == board.rank else rank, marked_hash(outcome.hash)
            entry = Entry(version.number, time_ns() // 1000, "put", b"", None, own, digest)
            await self.journal.put(entry, text, replaces=replaced is not None)
            watch.lap(STORE)
            self._set_current(version)
            self._publish(outcome)
            return outcome

        try:
            return await self._write(attempt)
        except BaseException:
            served.retire()
            raise

    async def delete(self, check: Callable[[int | None], None] | None = None) -> None:
        """Delete the board and its history. `check` gets its version number, and may raise."""

        async def attempt(deleted: int | None) -> None:
            if deleted is None:
                self._missing()
            if check:
                check(deleted)
            await self.journal.delete()
            self._end()
            self._publish(None)

        with self.queues.put:
            await self._write(attempt)

    async def drop_versions(self, before: int | None) -> int:
        """Drop the versions before `before`, or before the latest, and return the oldest left."""

        async def attempt(latest: int | None) -> int:
            if latest is None:
                self._missing()
            if (before or 0) > latest:
                raise BadInput(f"before: the latest version is {latest}; give that or less")
            return await self._store.drop_versions(self.name, before or latest) or self._missing()

        with self.queues.put:
            oldest = await self._write(attempt)
            await self.runtime.tables.release(self.name, oldest)
        return oldest

    @property
    def usage(self) -> Usage:
        if self.current is None:
            return Usage()
        served, state, sample = self.current.named, self.current.state, self.current.sample
        host_bytes = served.host_bytes + sample.memory_bytes + self.journal.ids.memory_bytes
        host_bytes += 2 * _BYTES_PER_QUOTE * len(state.prices.quotes)  # `_before` has others
        return Usage(served.device_bytes, host_bytes)

    def shrink(self, *, host: bool) -> None:
        """Give back device memory, and with `host` all the rest, unless a write is under way."""
        if self.current and self.is_quiet:
            self.current.named.release()
            if host:
                Sample.shrink([self.current.sample], 0)  # a question may still hold the version
                self.unload()

    def unload(self) -> None:
        """Give all memory back. The next request reads the board from the store again."""
        self.journal.rewind()
        self._set_current(None)

    def take_stored(self, change: Change) -> None:
        """Make an event's version visible, now that it is stored."""
        version, entry = change.version, change.entry
        self._set_current(version)
        self.journal.note_stored(entry, version)
        prices = change.base.state.prices
        if version.state.prices is not prices and len(prices.quotes) > _MOST_RECENT_QUOTES:
            self._recent.clear()
        if entry.event_id is not None:
            self._recent.append((version.number, version.state))
        self.runtime.metrics.events += 1
        if change.watch.hit and self.precomputed:
            self.precomputed.hits += 1
            self.runtime.metrics.precompute_hits += 1

    def take_answered(self, change: Change) -> None:
        """Pass on a stored event's outcome, now that its scan has ended."""
        entry, outcome = change.entry, change.outcome
        if outcome and entry.hash is None:
            self._store.note_hash(self.name, entry.version, marked_hash(outcome.hash))
        self._publish(outcome)

    async def _take_event(
        self, event: Event, body: bytes, options: Options, watch: Stopwatch, revise: Revise | None
    ) -> Change | Entry:
        """Put an event into the pipeline, or return the entry that has its id.

        The first attempt builds on what this process knows, which may be behind the log or not
        stored yet. The log refuses an event that is stale. But a repeat or a refusal writes
        nothing, so it counts only after catching up.
        """
        assert self._lock.is_held
        lane, journal, is_shared = self._lane, self.journal, self._store.shared
        for attempt in RACES:
            if attempt or self.current is None:
                await self._catch_up()
            is_sure = attempt or not (is_shared or lane.pending)
            if event.id is not None and (
                options.age_s is not None or journal.ids.find(event.id) or lane.holds_id(event.id)
            ):
                if not is_sure:
                    continue
                if first := await self.first_attempt(event.id, options, watch):
                    return first
            try:
                if revise:
                    event, body = revise(self._last_accepted())
                change = await self._prepare(event, body, options, watch)
            except LostRace:
                continue
            except (BadInput, Conflict):
                if is_sure:
                    raise
                continue
            lane.add(change, self)
            if is_shared:
                await lane.drain()
            if not isinstance(change.error, LostRace):
                return change
        raise journal.contended()

    def _last_accepted(self) -> ServedVersion:
        """Return the version that the next event follows."""
        pending = self._lane.pending
        return pending[-1].version if pending else self.current or self._missing()

    async def _prepare(
        self, event: Event, body: bytes, options: Options, watch: Stopwatch
    ) -> Change:
        """Apply an event and launch its scan. A scan that may refuse the event is finished here."""
        base, run = self._last_accepted(), self.queues.events.run
        edits = event.edits_board or event.given
        if len(body) > INLINE_BYTES or (edits and is_long(work_of(base, event))):
            version = await run(base.after, event, 1)
            self.runtime.memory.note_growth(self)
        else:
            version = base.after(event, 1)
        served, masks = version.named, options.masks
        rank = options.rank(served.board)
        own = None if rank == served.board.rank else rank
        change = Change(base, version, rank, watch)
        watch.hit = False  # an attempt that lost its race may have been a hit
        self._lane.collect()
        ahead = self.precomputed
        try:
            if ahead and not (own or masks) and (ranking := ahead.find(base, version)):
                watch.lap(PREPARE)
                found = (version, ranking, rank, self.runtime.engines.current.name, watch)
                is_brief = len(ranking.rows) <= BRIEF_TOP
                change.outcome = describe(*found) if is_brief else await run(describe, *found)
                watch.hit, watch.spent[DEVICE] = True, 0.0
            elif masks or not change.launch():
                async with served.urgent.lock, room_to_scan(version):
                    change.outcome = await run(scan_urgently, version, rank, masks, watch)
                self.runtime.memory.note_growth(self)
            if base is not self._last_accepted():
                raise LostRace("the event before this one was not stored")
        except BaseException:
            change.abandon()
            raise
        fields = (version.number, time_ns() // 1000, "event", body, event.id, own, None)
        change.entry = tuple.__new__(Entry, fields)  # in half the time of its constructor
        return change

    async def _answer_on_cpu(self, change: Change) -> Outcome:
        """Answer an event that was stored while its scan failed."""
        asked = (change.version, change.rank, False, change.watch)
        async with room_to_scan(change.version, may_refuse=False):
            outcome = await self.queues.events.run(scan_on_cpu, *asked)
        self._store.note_hash(self.name, change.entry.version, marked_hash(outcome.hash))
        return outcome

    async def _repeat(
        self, event: Event, first: Entry, options: Options, watch: Stopwatch
    ) -> Outcome:
        """Answer a repeated id by scanning its version again, which gives the same bytes."""
        if not await self.queues.events.run(_same_change, event, first):
            raise Conflict(
                f"id: {show(event.id)} made version {first.version} with other content; "
                "give each event an id of its own"
            )
        current, state = self.current, dict(self._recent).get(first.version)
        if current and state:
            version = current.at(first.version, current.board, state)
        elif past := await self._past(first.version):
            version = past
        else:
            raise forgotten(event.id)
        served, queue = version.named, self.queues.events
        asked = (version, options.rank(served.board), options.masks, watch)
        async with self._lock if state else contextlib.nullcontext():
            if state:  # events use that resident too
                self._lane.collect()
            async with served.holding(served.urgent), room_to_scan(version, may_refuse=False):
                return await queue.run(scan_urgently, *asked)

    async def _write(self, attempt: Callable[[int | None], Awaitable[T]]) -> T:
        """Make a write other than an event, again after each lost race.

        `attempt` gets the stored version's number, if any, even where the board has lost its table.
        """
        async with self._lock:
            for _ in RACES:
                try:
                    await self._catch_up()
                    stored = self.current and self.current.number
                except MissingTable:
                    self.unload()
                    stored = self.journal.last_number if await self.journal.skip_to_end() else None
                try:
                    return await attempt(stored)
                except LostRace:
                    continue
                finally:
                    if stored and self.current is None:
                        self.unload()
        raise self.journal.contended()

    async def _past(self, number: int) -> ServedVersion | None:
        """Rebuild an earlier version from the log, if it is retained."""
        if (past := await self.journal.past(number)) is None:
            return None
        served = ServedBoard(self, past.board, 0)
        served.retire()
        return served.version(number, past.state)

    async def _catch_up(self) -> None:
        """Make `current` the end of the log, with no event under way."""
        assert self._lock.is_held
        await self._lane.drain()
        if await self.journal.is_current():
            return
        known, position = self.current, self.journal.position
        found, number = await self.journal.catch_up(known), self.journal.last_number
        if found and known and self.journal.deleted_at > position:  # and then stored anew
            self._end()
        if found is None:
            self._end()
        elif known and not found.document_bytes:
            self._before = _Base.of(known)
            self._set_current(known.at(number, found.board, found.state))
        else:
            served = ServedBoard(self, found.board, found.document_bytes)
            self._set_current(served.version(number, found.state))
        if known:
            self._publish(None)

    def _end(self) -> None:
        """Forget a board that has been deleted, and stop the questions about it."""
        self.life.reason = NotFound(f"the board {show(self.name)} has just been deleted")
        self.life = Stop()
        self._set_current(None)

    def _set_current(self, version: ServedVersion | None) -> None:
        """Change to a version, perhaps of another compiled board, or to none."""
        before, self.current = self.current, version
        if version and before and version.named is before.named:
            return
        if before:
            before.named.retire()
        self._recent.clear()
        self._before = None
        self.cross_check.forget(self.name)
        if version:
            version.named.is_retired = False
            self._loaded[self.name] = self
            self.runtime.memory.add(self)
        else:
            self._loaded.pop(self.name, None)
            self.runtime.memory.remove(self)

    def _publish(self, outcome: Outcome | None) -> None:
        if outcome:
            self.cross_check.offer(outcome)
        for listener in self.listeners:
            listener(outcome)

    def _missing(self) -> NoReturn:
        raise NotFound(
            f"there is no board {show(self.name)}; PUT it first, or list the names at /v1/boards"
        )


def _same_change(event: Event, first: Entry) -> bool:
    """Say whether a retry asks for what the stored entry did, whatever its guards say."""
    stored, unconditional = stored_event(first), {"if_version": None, "if_inputs": None}
    if event.anchor is not None:  # a search need not find the same scales twice
        return event.anchor == stored.anchor
    return event.written() | unconditional == stored.written() | unconditional
