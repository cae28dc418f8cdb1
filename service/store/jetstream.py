"""The shared store: every board's log in one replicated NATS JetStream stream.

A position is the stream's sequence of a name's last entry. Each record names the position that it
follows, and the first to follow one wins, so the stream's order is all the agreement replicas need.
"""

import asyncio
import contextlib
import functools
import logging
from collections.abc import Awaitable, Callable, Iterable
from typing import Self, TypeVar

import orjson

from jointrank.errors import StoreError
from jointrank.service.settings import NatsSettings
from jointrank.service.store.base import Entry, Log, Piece, Portable, Snapshot, name_taken
from jointrank.service.store.jetstream_link import Link
from jointrank.service.store.jetstream_log import BoardLog, Gap
from jointrank.service.store.jetstream_prune import drop_before, prune
from jointrank.service.store.jetstream_records import Record, record_of
from jointrank.service.store.jetstream_shelf import JetStreamShelf

T = TypeVar("T")

_AT_ONCE = 64
_CACHED_NAMES = 10_000
_GAP_TRIES = 3
_HASH_DELAY_S = 0.1
_HISTORY_PAGE_BYTES = 4 * 2**20
_PUT_MARKS = 50  # of a board that only gets PUTs, within its retention
_SEE_ENTRY = Record(kind="snapshot")  # the mark of an entry that holds its own snapshot
_TOP_UP = 8

log = logging.getLogger("jointrank")


class JetStreamStore(Portable):
    shared = True

    def __init__(self, link: Link, retain: int) -> None:
        self._link, self._retain, self.shelf = link, retain, JetStreamShelf(link)
        self._log = functools.lru_cache(_CACHED_NAMES)(functools.partial(BoardLog, link))
        self._hashes: dict[str, dict[int, str]] = {}  # until they are stored
        self._sending: asyncio.Task[None] | None = None

    @classmethod
    async def open(
        cls, settings: NatsSettings, *, retain: int = 100_000, create: bool = True
    ) -> Self:
        link = Link(settings)
        try:
            await link.open(create=create)
        except BaseException:
            await link.close()
            raise
        return cls(link, retain)

    @property
    def trouble(self) -> str:
        return self._link.trouble

    async def boards(self) -> dict[str, int]:
        return {name: version for name, (version, exists) in (await self.heads()).items() if exists}

    async def most_boards(self) -> int:
        return len(await self._names())

    async def heads(self) -> dict[str, tuple[int, bool]]:
        names, heads = await self._names(), list[Record]()
        for at in range(0, len(names), _AT_ONCE):
            heads += await asyncio.gather(*(self._log(n).peek() for n in names[at : at + _AT_ONCE]))
        found = zip(names, heads, strict=True)
        return {name: (head.version, head.exists) for name, head in found if head.used_version}

    async def is_current(self, name: str, position: int) -> bool:
        board = self._log(name)
        return board.head.sequence <= position and (await board.latest()).sequence == position

    async def read(self, name: str, after: int = 0) -> Log:
        async def read(board: BoardLog, head: Record) -> Log:
            if head.sequence == after or not head.exists:
                return Log(head.sequence, head.used_version, head.exists, None, [], head.floor)
            snapshot, events = await board.trace(head, after)
            # Take what has come meanwhile, or a busy replica would win every race with this one.
            for _ in range(_TOP_UP):
                later = await board.successor(head.sequence)
                if not later or later.kind != "event" or later.previous != head.sequence:
                    break
                events.append(later.entry(await board.payload(head := later)))
            return Log(head.sequence, head.version, True, snapshot, events, head.floor)

        return await self._reading(name, read)

    async def read_version(self, name: str, version: int) -> Log | None:
        async def read(board: BoardLog, head: Record) -> Log | None:
            found = await _find(board, head, version)
            return found and Log(found.sequence, version, True, *await board.trace(found))

        return await self._reading(name, read)

    async def history(self, name: str, after: int, limit: int) -> list[Entry]:
        async def read(board: BoardLog, head: Record) -> list[Entry]:
            if (first := await board.seek(head, after + 1)) is None:
                return []
            hashes, entries, size = dict(self._hashes.get(name, ())), list[Entry](), 0
            async for record in board.between(first.previous, head.sequence):
                entries.append(
                    record.entry(await board.payload(record) if record.body_bytes else b"")
                )
                size += record.body_bytes
                if len(entries) == limit or size > _HISTORY_PAGE_BYTES:
                    break
            if late := {entry.version for entry in entries if not entry.hash} - hashes.keys():
                hashes |= await board.late_hashes(first.sequence, late)
            return [e._replace(hash=e.hash or hashes.get(e.version)) for e in entries]

        return await self._reading(name, read)

    async def snapshot_versions(self, name: str) -> list[int]:
        board = self._log(name)
        return list((await board.marks((await board.latest()).floor)).values())

    async def append(self, name: str, after: int, entry: Entry) -> int:
        return (await self._log(name).add(after, record_of(entry, None))).sequence

    async def put(self, name: str, after: int, entry: Entry, snapshot: Snapshot) -> int:
        async def tidy(board: BoardLog, head: Record) -> None:
            if stored.floor == after > 0:  # an import or a DELETE may have been cut short
                await drop_before(board, stored)
            marks = await board.marks(head.floor)
            if entry.version - max(marks.values(), default=0) > self._retain // _PUT_MARKS:
                await self._keep(board, marks, stored, _SEE_ENTRY, snapshot)

        stored = await self._log(name).add(after, record_of(entry, snapshot))
        await self._tidying(name, tidy)
        return stored.sequence

    async def delete(self, name: str, after: int) -> int:
        board = self._log(name)
        head = board.head if board.head.sequence >= after else await board.peek()
        stored = await board.add(after, Record(kind="delete", version=head.used_version))
        await self._tidying(name, lambda board, _: drop_before(board, stored))
        return stored.sequence

    async def drop_before_snapshot(self, name: str, version: int) -> None:
        async def drop(board: BoardLog, head: Record) -> None:
            if found := await _find(board, head, version):  # else deleted or pruned meanwhile
                await drop_before(board, await board.at(found.sequence))

        await self._reading(name, drop)

    async def restore(self, name: str, version: int, pieces: Iterable[Piece]) -> None:
        board = self._log(name)
        before = last = await board.latest()
        if before.used_version:
            raise name_taken(name)

        async def add(record: Record) -> None:
            nonlocal last
            importing = last is not before
            last = await board.add(last.sequence, record, importing=importing)
            if before.staged and not importing:
                await self._tidying(name, lambda board, _: drop_before(board, last))
            if record.document_bytes:
                mark = board.mark(last.sequence, last.version)
                with contextlib.suppress(StoreError):  # only pruning needs it
                    await self._link.publish(mark, _SEE_ENTRY.encode())

        held = None
        for piece in pieces:
            if held:
                await add(held._replace(staged=True))
            held = record_of(*piece)
        await add(held or Record(kind="delete", version=version))

    def note_hash(self, name: str, version: int, digest: str) -> None:
        self._hashes.setdefault(name, {})[version] = digest
        if self._sending is None:
            self._sending = asyncio.create_task(self._send_hashes_soon())

    async def save_snapshot(self, name: str, snapshot: Snapshot) -> None:
        async def save(board: BoardLog, head: Record) -> None:
            if entry := await _find(board, head, snapshot.version):  # else deleted meanwhile
                record = await board.split(record_of(None, snapshot))
                await self._keep(board, await board.marks(head.floor), entry, record, snapshot)

        await self._reading(name, save)

    async def close(self) -> None:
        if self._sending:
            self._sending.cancel()
        try:
            await self._send_hashes()
        except StoreError as error:
            log.warning("The last hashes were not stored: %s", error)
        finally:
            await self._link.close()

    async def _names(self) -> list[str]:
        subjects = await self._link.subjects(f"{self._link.stream}.log.*.entry", fresh=True)
        return [subject.split(".")[2] for subject in subjects]

    async def _keep(
        self, board: BoardLog, marks: dict[int, int], entry: Record, mark: Record, latest: Snapshot
    ) -> None:
        await self._link.publish(board.mark(entry.sequence, entry.version), mark.encode())
        marks = dict(sorted((marks | {entry.sequence: entry.version}).items()))
        await prune(board, marks, latest, self._retain)

    async def _reading(self, name: str, work: Callable[[BoardLog, Record], Awaitable[T]]) -> T:
        """Run `work` from the log's last entry, and again if another replica prunes meanwhile."""
        board = self._log(name)
        for _ in range(_GAP_TRIES - 1):
            try:
                return await work(board, await board.latest())
            except Gap:
                continue
        return await work(board, await board.latest())

    async def _tidying(
        self, name: str, work: Callable[[BoardLog, Record], Awaitable[None]]
    ) -> None:
        """Run clean-up `work`, and only log a failure, since the write before it has succeeded."""
        try:
            await self._reading(name, work)
        except StoreError as error:
            log.warning("Old versions of %s were not dropped: %s", name, error)

    async def _send_hashes_soon(self) -> None:
        try:
            while self._hashes:
                await asyncio.sleep(_HASH_DELAY_S)
                try:
                    await self._send_hashes()
                except StoreError:  # no events are stored meanwhile, so these do not pile up
                    continue
        finally:
            self._sending = None

    async def _send_hashes(self) -> None:
        async def send(name: str) -> None:
            waiting = self._hashes[name]
            pairs, step = list(waiting.items()), self._link.part_bytes // 100
            for at in range(0, len(pairs), step):
                await self._link.publish(
                    self._log(name).hashes, orjson.dumps(pairs[at : at + step])
                )
            for version, _ in pairs:
                waiting.pop(version, None)
            if not waiting and self._hashes.get(name) is waiting:
                del self._hashes[name]

        names = list(self._hashes)
        for at in range(0, len(names), _AT_ONCE):
            await asyncio.gather(*map(send, names[at : at + _AT_ONCE]))


async def _find(board: BoardLog, head: Record, version: int) -> Record | None:
    found = await board.seek(head, version)
    return found if found and found.version == version else None
