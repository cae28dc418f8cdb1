"""One board's log in the store: how far it goes, which ids it holds, and when to snapshot it."""

import asyncio
from collections.abc import Sequence
from time import time
from typing import NamedTuple

from jointrank.board.compiled import CompiledBoard, State
from jointrank.errors import Conflict, Overloaded, show
from jointrank.service.live import event_ids
from jointrank.service.live.event_ids import EventIds
from jointrank.service.live.memory import HOST_BYTES_PER_BYTE, Claim
from jointrank.service.live.replay import advance, rebuild
from jointrank.service.live.runtime import Runtime
from jointrank.service.live.thresholds import INLINE_BYTES
from jointrank.service.live.version import ServedVersion, document_of
from jointrank.service.queues import BoardQueues, QueueShare
from jointrank.service.store import Entry, Log, Snapshot
from jointrank.service.store.base import DELETED_IDS, Ids

RACES = range(64)
"""Numbers the attempts at one write. Each is lost if another replica writes first."""

_SNAPSHOT_BYTES = 8 * 2**20


class Replayed(NamedTuple):
    """A board as the log has it."""

    board: CompiledBoard
    state: State
    document_bytes: int = 0  # above 0 if the board was built anew, from a snapshot


class Journal:
    """Tracks how far this process has read or written a name's log. It has one writer at a time."""

    def __init__(self, runtime: Runtime, name: str, queues: BoardQueues) -> None:
        self.name, self.position = name, 0
        self.last_number = 0  # outlives a DELETE
        self.deleted_at = 0  # the position of the last DELETE, as a shared store reports it
        self.ids = EventIds()
        self._runtime, self._store, self._queues = runtime, runtime.store, queues
        self._snapshot_number = self._bytes_since_snapshot = 0
        self._indexing = asyncio.Lock()

    async def is_current(self) -> bool:
        """Say whether the log still ends where this process last saw it end."""
        return await self._store.is_current(self.name, self.position)

    def rewind(self) -> None:
        """Forget all that was read, so that the next catch-up starts from a snapshot."""
        self.position, self.ids = 0, EventIds()

    async def catch_up(self, known: ServedVersion | None) -> Replayed | None:
        """Go from `known` to the end of the log, and return the board there, if there is one."""
        found = await self._store.read(self.name, self.position)
        load, replayed = self._queues.load, None
        if found.snapshot:
            replayed = await self._rebuild(load, found.snapshot, found.events)
        elif found.exists and known:
            later = (self.name, known.board, known.state, found.events)
            is_long = _bytes_of(found.events) > INLINE_BYTES
            replayed = Replayed(*(await load.run(advance, *later) if is_long else advance(*later)))
        await self._take_in(found)
        return replayed

    async def skip_to_end(self) -> bool:
        """Go to the end of the log without building its board, and say whether there is one."""
        await self._take_in(found := await self._store.read(self.name))
        return found.exists

    async def past(self, number: int) -> Replayed | None:
        """Build an earlier version, if it is retained."""
        found = await self._store.read_version(self.name, number)
        if found is None or found.snapshot is None:
            return None
        return await self._rebuild(self._queues.events, found.snapshot, found.events)

    async def entry_of(self, event_id: str) -> Entry | None:
        """Return the retained entry that has this id. Refuse a recent id whose entry is dropped."""
        if (number := self.ids.find(event_id)) is None:
            return None
        entries = await self._store.history(self.name, number - 1, 1)
        found = next((entry for entry in entries if entry.event_id == event_id), None)
        if found is None and self.ids.is_always_remembered(event_id):
            raise Conflict(
                f"id: {show(event_id)} made version {number}, which has been dropped, so nothing "
                "was changed; give a new event an id of its own"
            )
        return found

    async def check_not_forgotten(self, event_id: str, age_s: float) -> None:
        """Refuse an unknown id that the board may have taken within `age_s` and then forgotten.

        The board forgets ids in order, so each one that has gone is older than its oldest entry.
        The snapshot there lists the ids that came just before it, or else the mark of a DELETE.
        """
        first_sent_us = (time() - age_s) * 1e6
        for oldest in await self._store.history(self.name, 0, 1):
            if oldest.time_us < first_sent_us:
                return
            if oldest.kind == "put" and oldest.version > 1:  # older releases marked no DELETE
                raise forgotten(event_id)
            found = await self._store.read_version(self.name, oldest.version)
            if not found or any(made < oldest.version for _, made in _ids_in(found)):
                raise forgotten(event_id)

    async def put(self, entry: Entry, document: bytes, *, replaces: bool) -> None:
        """Store a whole board as a new version, which is also a snapshot."""
        follows_delete = self.last_number and not replaces
        ids = EventIds([(DELETED_IDS, self.last_number)]) if follows_delete else self.ids
        snapshot = Snapshot(entry.version, document, ids.for_snapshot(self._snapshot_number))
        self.position = await self._store.put(self.name, self.position, entry, snapshot)
        self.ids = ids
        self.last_number = self._snapshot_number = entry.version
        self._bytes_since_snapshot = 0
        self._runtime.spawn(self._index_older_ids(entry.version))

    async def delete(self) -> None:
        self.position = await self._store.delete(self.name, self.position)
        self.ids = EventIds()

    def note_stored(self, entry: Entry, version: ServedVersion) -> None:
        """Take in an event that has just been committed, and start a snapshot if one is due."""
        assert entry.version == self.last_number + 1
        self.last_number = entry.version
        if entry.event_id is not None:
            self.ids.add(entry.event_id, entry.version)
        self._bytes_since_snapshot += len(entry.body)
        is_due = entry.version - self._snapshot_number >= self._runtime.settings.snapshot_every
        if is_due or self._bytes_since_snapshot > _SNAPSHOT_BYTES:
            ids = self.ids.for_snapshot(self._snapshot_number)
            self._snapshot_number, self._bytes_since_snapshot = entry.version, 0
            self._runtime.spawn(self._save_snapshot(version, ids))

    def contended(self) -> Overloaded:
        """Return the error for a write that has lost all its races."""
        return Overloaded(f"other replicas changed {self.name} first {len(RACES)} times; try again")

    async def _rebuild(
        self, queue: QueueShare, snapshot: Snapshot, events: list[Entry]
    ) -> Replayed:
        table = await self._runtime.tables.needed_by(self.name, snapshot)
        memory, longest = self._runtime.memory, max((len(each.body) for each in events), default=0)
        size = HOST_BYTES_PER_BYTE * (len(snapshot.document) + longest)
        with Claim(memory, "board") as claim:
            await claim.grow_to(min(size, memory.most_claim_bytes))  # a stored board must open
            asked = (self.name, snapshot, table, events, self._runtime.budgets.steps)
            board, state = await queue.run(rebuild, *asked)
        return Replayed(board, state, len(snapshot.document))

    async def _take_in(self, found: Log) -> None:
        """Move to the end of what was read from the log, and remember its ids."""
        if found.snapshot:
            self.ids = await self._ids_at(found.snapshot)
            self._snapshot_number, self._bytes_since_snapshot = found.snapshot.version, 0
        elif not found.exists:
            self.ids = EventIds()
        for event_id, made in _ids_of(found.events):
            self.ids.add(event_id, made)
        self._bytes_since_snapshot += _bytes_of(found.events)
        self.position, self.last_number = found.position, found.version
        self.deleted_at = found.deleted_at

    async def _ids_at(self, snapshot: Snapshot) -> EventIds:
        """Gather every retained id up to a snapshot, from the earlier snapshots that list them."""
        if len(snapshot.ids) < event_ids.ALWAYS_REMEMBERED:
            return EventIds(snapshot.ids)
        index, known = self.ids.older, list(self.ids.latest.items())
        known_up_to, first = self.last_number if self.position else 0, snapshot.ids[0][1]
        older: list[tuple[str, int]] = []
        while first - 1 > known_up_to:
            found = await self._store.read_version(self.name, first - 1)
            if not (ids := found and _ids_in(found)):
                break
            older[:0], first = ids, ids[0][1]
        index = await self._queues.load.run(index.merged, known + older)
        return EventIds(snapshot.ids, index)

    async def _save_snapshot(self, version: ServedVersion, ids: Ids) -> None:
        with self._queues.background as queue:
            document = await queue.run(document_of, version)
            await self._store.save_snapshot(self.name, Snapshot(version.number, document, ids))
        await self._index_older_ids(version.number)

    async def _index_older_ids(self, snapshot_number: int) -> None:
        """Turn the ids that no later snapshot needs as text into hashes, which are smaller."""
        async with self._indexing:
            ids = self.ids
            if moving := ids.indexable(snapshot_number):
                for oldest in await self._store.history(self.name, 0, 1):
                    run = self._queues.background.run
                    ids.move_to_index(moving, await run(ids.older.merged, moving, oldest.version))


def forgotten(event_id: str | None) -> Conflict:
    """Return the error for a retry that comes too late to be recognised."""
    return Conflict(
        f"id: {show(event_id)} may have been applied and since forgotten, so nothing was changed; "
        "read the board and decide anew, or raise --retain so that ids last longer"
    )


def _ids_of(events: Sequence[Entry]) -> list[tuple[str, int]]:
    return [(entry.event_id, entry.version) for entry in events if entry.event_id is not None]


def _ids_in(log: Log) -> Ids:
    return [*(log.snapshot.ids if log.snapshot else ()), *_ids_of(log.events)]


def _bytes_of(events: Sequence[Entry]) -> int:
    return sum(len(entry.body) for entry in events)
