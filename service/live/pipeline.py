"""The one way from a prepared event to its reply.

Each event is prepared and launched as it arrives. The events that arrived together are committed
in one write while the GPU works, and those whose scans have ended are rendered while the disk
works. Then each is answered. Nobody sees a version before its commit has ended.
"""

import asyncio
import logging
from collections.abc import Callable
from typing import Protocol

from jointrank.board.compiled import Rank
from jointrank.engine.protocol import Ranking, Resident
from jointrank.errors import DeviceFault, OverBudget
from jointrank.service.eager import start_eagerly
from jointrank.service.live.journal import Journal
from jointrank.service.live.version import Outcome, ServedVersion, describe
from jointrank.service.metrics import DEVICE, PREPARE, STORE, Stopwatch
from jointrank.service.store import Entry, Events, Store
from jointrank.service.store.base import marked_hash

_MOST_GATHERED = 64

log = logging.getLogger("jointrank")


class Wait(asyncio.Future[None]):
    """A future that ends when an event has been stored or has failed."""

    wake: Callable[[], None] | None = None  # resumes a waiter that runs outside any task


class Change:
    """An event on its way to the store. `base` is the version that it follows."""

    entry: Entry

    def __init__(
        self, base: ServedVersion, version: ServedVersion, rank: Rank, watch: Stopwatch
    ) -> None:
        self.base, self.version, self.rank, self.watch = base, version, rank, watch
        self.outcome: Outcome | None = None  # stays None if the GPU gave no answer
        self.error: Exception | None = None
        self.has_ended = False
        self._wait: Wait | None = None
        self._engines, self._engine = version.named.runtime.engines, version.named.urgent.engine
        self._resident: Resident | None = None
        self._ranking: Ranking | None = None

    def wait(self) -> Wait:
        """Return a future for the end of this change, which must still be under way."""
        assert not self.has_ended
        self._wait = Wait()
        return self._wait

    def launch(self) -> bool:
        """Start the scan if it is brief, and say whether it began.

        A scan that may refuse the event is also finished here, so that its error stores nothing.
        """
        served, _, state, sample = version = self.version
        if (resident := served.urgent.for_brief_scan(self.rank)) is None:
            return False
        self.watch.lap(PREPARE)
        try:
            if not resident.launch_if_brief(state, self.rank, sample):
                return False
            if version.may_refuse(self.base.state):
                self._ranking = resident.collect()
            else:
                self._resident = resident
        except DeviceFault as fault:
            self._engines.fail(str(fault))
            return False
        return True

    def collect(self) -> None:
        """Wait for a launched scan, which frees the board's resident for the next."""
        if resident := self._resident:
            self._resident = None
            try:
                if self._engine is self._engines.current:
                    self._ranking = resident.collect()
            except DeviceFault as fault:
                self._engines.fail(str(fault))
            except Exception as error:
                self._leave_to_cpu(error)

    def render(self) -> None:
        """Turn a collected ranking into the outcome, unless its engine has failed since."""
        ranking, self._ranking, engine = self._ranking, None, self._engine
        if ranking and engine is self._engines.current:
            try:
                self.outcome = describe(self.version, ranking, self.rank, engine.name, self.watch)
            except Exception as error:
                self._leave_to_cpu(error)

    def finish_early(self) -> None:
        """Collect and render a scan during its commit, unless that would mean waiting for it."""
        if self._resident and self._resident.has_ended():
            self.watch.lap(STORE)
            self.collect()
            self.render()

    def abandon(self) -> None:
        """Free what was made for an event that will not be stored."""
        self.collect()
        if self.version.named.is_retired:
            self.version.named.release()

    def end(self) -> None:
        """Mark the change as stored or failed, and resume whoever waits for it."""
        self.has_ended = True
        if (wait := self._wait) and not wait.cancelled():
            wait.set_result(None)
            if wait.wake:
                wait.wake()

    def _leave_to_cpu(self, error: Exception) -> None:
        """Log an error and go on, since the event may be stored and its batch awaits answers."""
        name, trace = self.version.named.name, None if isinstance(error, OverBudget) else error
        log.warning("An event on %s is answered by the CPU: %s", name, error, exc_info=trace)


class Owner(Protocol):
    """A board, as its lane sees it."""

    journal: Journal

    def take_stored(self, change: Change) -> None: ...

    def take_answered(self, change: Change) -> None: ...


class Lane:
    """One board's changes that are not stored yet. Each builds on the one before it."""

    def __init__(self, pipeline: "Pipeline") -> None:
        self.pending: list[Change] = []
        self._pipeline = pipeline
        self._emptied: asyncio.Event | None = None

    def holds_id(self, event_id: str) -> bool:
        return any(change.entry.event_id == event_id for change in self.pending)

    def collect(self) -> None:
        """Wait for the board's running scan, if any, so that the next can start."""
        if self.pending:
            self.pending[-1].collect()

    def add(self, change: Change, owner: Owner) -> None:
        """Queue a change for the next commit."""
        if self.pending:
            assert change.base is self.pending[-1].version
            self.pending[-1].render()  # while the GPU scans the new one
        self.pending.append(change)
        self._pipeline.add(self, owner)

    async def drain(self) -> None:
        """Wait until every change is stored or has failed. The caller must keep new ones out."""
        if self.pending:
            self._emptied = self._emptied or asyncio.Event()
            await self._emptied.wait()

    def events(self, journal: Journal) -> Events:
        """Return what to store. An entry whose scan is still running gets its hash later."""
        entries = []
        for change in self.pending:
            if change.outcome:
                change.entry = change.entry._replace(hash=marked_hash(change.outcome.hash))
            else:
                change.watch.lap(DEVICE)
            entries.append(change.entry)
        return tuple.__new__(Events, (journal.name, journal.position, entries))

    def settle(self, owner: Owner, count: int, position: int) -> None:
        """Answer the first `count` changes, which are now stored."""
        owner.journal.position = position
        for _ in range(count):
            change = self.pending.pop(0)  # the board is not quiet until its last scan is collected
            owner.take_stored(change)
            change.watch.lap(STORE)
            if not change.outcome:
                change.collect()
                change.render()
            owner.take_answered(change)
            change.end()
        self._check_emptied()

    def fail(self, error: Exception) -> None:
        """Fail every change, since those that came after a failed commit build on it."""
        self.collect()
        failed, self.pending = self.pending, []
        for change in failed:
            change.abandon()
            change.error = error
            change.end()
        self._check_emptied()

    def _check_emptied(self) -> None:
        if self._emptied and not self.pending:
            self._emptied.set()
            self._emptied = None


class Pipeline:
    """Commits the changes of its lanes, one batch at a time.

    `more_may_come` says whether other events may be waiting to be read.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self.more_may_come: Callable[[], bool] = lambda: True
        self._waiting: dict[Lane, Owner] = {}
        self._arrivals = 0
        self._committing: asyncio.Task[None] | None = None

    def add(self, lane: Lane, owner: Owner) -> None:
        self._waiting[lane] = owner
        self._arrivals += 1
        if self._committing is None:
            if self.more_may_come():
                self._committing = asyncio.create_task(self._commit_all(gathers=True))
            else:
                self._committing = start_eagerly(self._commit_all(gathers=False))

    async def finish(self) -> None:
        """Wait for the changes that are under way."""
        if self._committing:
            await asyncio.wait([self._committing])

    async def _commit_all(self, *, gathers: bool) -> None:
        """Commit batches until none waits. With `gathers`, first let arriving events join in."""
        try:
            seen = 0
            while gathers and seen < self._arrivals < _MOST_GATHERED and self.more_may_come():
                seen = self._arrivals
                await asyncio.sleep(0)
            while self._waiting:
                lanes, self._waiting, self._arrivals = self._waiting, {}, 0
                await self._commit(lanes)
        finally:
            self._committing = None

    async def _commit(self, lanes: dict[Lane, Owner]) -> None:
        def finish_early() -> None:
            for lane in lanes:
                lane.pending[-1].finish_early()

        batch = [lane.events(owner.journal) for lane, owner in lanes.items()]
        try:
            positions = await self._store.append_all(batch, finish_early)
        except Exception as error:
            for lane in lanes:
                self._waiting.pop(lane, None)
                lane.fail(error)
            return
        for (lane, owner), events, position in zip(lanes.items(), batch, positions, strict=True):
            lane.settle(owner, len(events.entries), position)
