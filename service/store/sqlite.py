"""The default store: one SQLite file in write-ahead mode.

Small events are committed right on the event loop, which takes less time than handing them to a
thread. They are synced there too, while the disk is quick. All other work runs on one writing and
one reading thread.
"""

import asyncio
import contextlib
import logging
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from jointrank.errors import StoreError
from jointrank.service.store import database, database_file
from jointrank.service.store.base import (
    Entry,
    Events,
    Log,
    LostRace,
    Piece,
    Portable,
    Snapshot,
    name_taken,
)
from jointrank.service.store.database import Database
from jointrank.service.store.database_file import failure
from jointrank.service.store.disk import Disk, make_data_private
from jointrank.service.store.folder_shelf import FolderShelf
from jointrank.service.store.sqlite_files import FileWatch, WriteAheadLog, claim

T = TypeVar("T")

_INLINE_BYTES = 4096
_ROW_BYTES = 1024  # about what an entry adds to the write-ahead log, beside its body
_TIDY_S = _WATCH_S = 0.25
_LATE_SYNC_S = 0.5
_CHECKPOINT_PAGES = 4000  # written since the last checkpoint, by a rough count
_FAILED_SYNCS = (sqlite3.SQLITE_IOERR_FSYNC, sqlite3.SQLITE_IOERR_DIR_FSYNC)

log = logging.getLogger("jointrank")


def _position(version: int, exists: bool) -> int:
    """Return a log's position. A DELETE uses no version, so each version has two positions."""
    return 2 * version - exists


def _head(position: int) -> tuple[int, bool]:
    """Return the last version at a position, and whether the board exists there."""
    return (position + 1) // 2, bool(position % 2)


class SqliteStore(Portable):
    """The store in `folder`. A `read_only` one may be opened beside a running server.

    With `sync`, a write returns once it is on the disk; without, it gets there within a second.
    A `scratch` store never syncs, so it is worth nothing after a crash.
    """

    def __init__(
        self,
        folder: Path,
        *,
        sync: bool = True,
        retain: int = 100_000,
        read_only: bool = False,
        scratch: bool = False,
    ) -> None:
        self._path, self._retain, self._disk = folder / database_file.FILE, retain, Disk(folder)
        if read_only and not self._path.exists():
            raise StoreError(f"there is no store in {folder}; name the server's folder with --data")
        self._log: WriteAheadLog | None = None
        self._files: FileWatch | None = None
        try:
            with contextlib.ExitStack() as opened:
                self._open(opened, writable=not read_only, scratch=scratch)
                if not (read_only or scratch):
                    self._open_log(opened, sync=sync)
                self._opened = opened.pop_all()
        except (sqlite3.Error, OSError) as error:
            raise failure(self._path, error) from error
        self._synced_log = self._log if sync else None
        self.shelf = FolderShelf(self._disk)
        self._writes_under_way, self._damage = 0, ""
        self._changing: set[str] = set()
        self._pages = 0
        self._hashes: dict[tuple[str, int], str] = {}  # by board and version, until stored
        self._tidying: asyncio.Task[None] | None = None
        self._late_sync: asyncio.TimerHandle | None = None

    def _open(self, opened: contextlib.ExitStack, *, writable: bool, scratch: bool) -> None:
        def connect() -> Database:
            connection = Database(self._path, writable=writable, scratch=scratch)
            return opened.enter_context(contextlib.closing(connection))

        if writable:
            opened.callback(claim(self._path.parent).close)
            make_data_private(self._path.parent)
            if not self._path.exists():
                database_file.create(self._path, scratch=scratch)
        with contextlib.closing(Database(self._path, writable=False)) as untouched:
            untouched.check()
            self._positions = {name: _position(*head) for name, head in untouched.heads().items()}
        self._reader, self._writer = connect(), connect()
        self._reading = opened.enter_context(ThreadPoolExecutor(1, "store-read"))
        self._writing = opened.enter_context(ThreadPoolExecutor(1, "store-write"))

    def _open_log(self, opened: contextlib.ExitStack, *, sync: bool) -> None:
        self._writer.rewind()  # the last process may have left commits that were never synced
        self._log = opened.enter_context(contextlib.closing(WriteAheadLog(self._path, self._disk)))
        self._syncing = opened.enter_context(ThreadPoolExecutor(1, "store-sync"))
        if sync:
            self._log.reserve()
        for folder in self._path.absolute().parents[:2]:
            self._disk.sync_names(folder)
        self._files = FileWatch(self._path)

    @property
    def trouble(self) -> str:
        return self._damage or self._disk.failure

    async def watch(self) -> None:
        while self._files:
            await asyncio.sleep(_WATCH_S)
            self._check_files()

    def _check_files(self) -> None:
        """Raise if the files are damaged. That lasts until a restart, since nothing comes back."""
        if self._files and not self._damage:
            try:
                self._files.check()
            except StoreError as error:
                self._damage = str(error)
        if self._damage:
            raise StoreError(self._damage)

    async def boards(self) -> dict[str, int]:
        heads = ((name, *_head(position)) for name, position in self._positions.items())
        return {name: version for name, version, exists in heads if exists}

    async def heads(self) -> dict[str, tuple[int, bool]]:
        return {name: _head(position) for name, position in self._positions.items()}

    async def snapshot_versions(self, name: str) -> list[int]:
        return await self._read(self._reader.snapshot_versions, name)

    async def is_current(self, name: str, position: int) -> bool:
        return self._positions.get(name, 0) == position

    async def read(self, name: str, after: int = 0) -> Log:
        position = self._positions.get(name, 0)
        version, exists = _head(position)
        if position == after or not exists:
            return Log(position, version, exists, None, [])
        whole = await self.read_version(name, version)
        if whole is None or whole.snapshot is None:
            raise StoreError(f"{name} changed while it was being read; try again")
        known, existed = _head(after)
        if existed and known >= whole.snapshot.version:
            return whole._replace(snapshot=None, events=whole.events[known - version :])
        return whole

    async def read_version(self, name: str, version: int) -> Log | None:
        found = await self._read(self._reader.replay, name, version)
        return Log(_position(version, True), version, True, *found) if found else None

    async def history(self, name: str, after: int, limit: int) -> list[Entry]:
        last, _ = _head(self._positions.get(name, 0))
        noted = {version: digest for (of, version), digest in self._hashes.items() if of == name}
        entries = await self._read(self._reader.entries, name, after, last, limit)
        if not entries and name in self._changing:  # a DELETE must not show before it is synced
            await asyncio.wrap_future(self._writing.submit(lambda: None))
        return [e._replace(hash=noted[e.version]) if e.version in noted else e for e in entries]

    async def append(self, name: str, after: int, entry: Entry) -> int:
        (position,) = await self.append_all([Events(name, after, [entry])])
        return position

    async def append_all(
        self, batch: Sequence[Events], meanwhile: Callable[[], None] = lambda: None
    ) -> list[int]:
        writer, previous_hashes, size, is_long = self._writer, {}, 0, False
        for name, after, entries in batch:
            self._check_position(name, after)
            if digest := self._hashes.get((name, entries[0].version - 1)):
                previous_hashes[name] = digest
            for entry in entries:
                size += _ROW_BYTES + (length := len(entry.body))
                is_long |= length > _INLINE_BYTES
        is_slow = self._synced_log and not self._synced_log.syncs_quickly
        if is_slow or is_long or self._writes_under_way:
            with self._changes(*(name for name, _, _ in batch)):
                await self._write(writer.append_all, batch, previous_hashes)
        else:
            self._commit(writer.append_all, batch, previous_hashes, meanwhile=meanwhile)
        positions = []
        for name, _, entries in batch:
            self._positions[name] = position = _position(entries[-1].version, True)
            positions.append(position)
            if name in previous_hashes:
                self._hashes.pop((name, entries[0].version - 1), None)
        self._wrote(size)
        return positions

    async def put(self, name: str, after: int, entry: Entry, snapshot: Snapshot) -> int:
        self._check_position(name, after)
        with self._changes(name):
            await self._add_parts(name, snapshot)
            await self._write(self._writer.put, name, entry, snapshot, self._retain)
        return self._move(name, _position(entry.version, True), len(snapshot.document))

    async def delete(self, name: str, after: int) -> int:
        version, _ = _head(after)
        self._check_position(name, after)
        await self._change(self._writer.delete, name, version)
        return self._move(name, _position(version, False))

    async def drop_before_snapshot(self, name: str, version: int) -> None:
        await self._write(self._writer.drop_before, name, version)
        self._wrote(0)

    async def restore(self, name: str, version: int, pieces: Iterable[Piece]) -> None:
        if name in self._positions:
            raise name_taken(name)
        await self._change(self._writer.restore, name, version, pieces)
        exists = await self._read(self._reader.entries, name, version - 1, version)
        self._move(name, _position(version, bool(exists)))

    def note_hash(self, name: str, version: int, digest: str) -> None:
        self._hashes[name, version] = digest
        if self._tidying is None:
            self._tidying = asyncio.create_task(self._tidy())

    async def save_snapshot(self, name: str, snapshot: Snapshot) -> None:
        await self._add_parts(name, snapshot)
        await self._write(self._writer.save_snapshot, name, snapshot, self._retain)
        self._pages += 16 + len(snapshot.document) // 4096

    async def close(self) -> None:
        for pending in (self._tidying, self._late_sync):
            if pending:
                pending.cancel()
        try:
            await self._save_hashes(dict(self._hashes))
            if self._late_sync and self._log:
                self._log.sync()
        except StoreError as error:
            log.warning("The store was not closed cleanly: %s", error)
        finally:
            self._opened.close()

    def _check_position(self, name: str, after: int) -> None:
        """Check that a write may follow the position `after`."""
        if self._damage:
            raise StoreError(self._damage)
        if self._positions.get(name, 0) != after or name in self._changing:
            raise LostRace(f"{name} has changed meanwhile; try again")

    def _move(self, name: str, position: int, size: int = 0) -> int:
        """Note that a committed write has taken a log to `position`, and return that."""
        self._positions[name] = position
        self._wrote(size)
        return position

    def _wrote(self, size: int) -> None:
        """Schedule the upkeep that follows a commit of about `size` bytes."""
        self._pages += 1 + size // 4096
        if self._tidying is None:
            self._tidying = asyncio.create_task(self._tidy())
        if self._late_sync is None and self._log and not self._synced_log:
            loop = asyncio.get_running_loop()
            self._late_sync = loop.call_later(_LATE_SYNC_S, self._sync_late, self._log)

    def _sync_late(self, unsynced: WriteAheadLog) -> None:
        """Sync beside the writer. A failure shows at the next write, and in `trouble`."""
        self._late_sync = None
        self._syncing.submit(unsynced.sync)

    async def _tidy(self) -> None:
        """While writes come, keep the write-ahead log short and store quiet boards' hashes."""
        try:
            while self._hashes or self._pages >= _CHECKPOINT_PAGES:
                before = dict(self._hashes)
                await asyncio.sleep(_TIDY_S)
                if self._pages >= _CHECKPOINT_PAGES:
                    await self._checkpoint()
                await self._save_hashes(dict(before.items() & self._hashes.items()))
        except StoreError as error:
            log.warning("The store could not be tidied: %s", error)
        finally:
            self._tidying = None

    async def _checkpoint(self) -> None:
        # One pass does the bulk beside the writer, so writes wait only for what came meanwhile.
        # Before SQLite 3.51.3, a second pass here can race a commit and corrupt the file.
        await self._read(self._reader.checkpoint)
        self._pages = 0
        await self._write(self._writer.rewind)

    async def _save_hashes(self, hashes: dict[tuple[str, int], str]) -> None:
        if hashes:
            await self._write(self._writer.save_hashes, hashes)
            self._hashes = dict(self._hashes.items() - hashes.items())

    async def _read(self, work: Callable[..., T], *arguments: Any) -> T:
        self._check_files()
        try:
            return await asyncio.wrap_future(self._reading.submit(work, *arguments))
        except sqlite3.Error as error:
            raise self._failure(error) from error

    async def _add_parts(self, name: str, snapshot: Snapshot) -> None:
        """Store a large document a part at a time, so that other boards' events get in between."""
        document, size = memoryview(snapshot.document), database.PART_BYTES
        for place, first in enumerate(range(0, len(document), size) if document[size:] else ()):
            part = document[first : first + size]
            await self._write(self._writer.add_part, name, snapshot.version, place, part)

    async def _change(self, work: Callable[..., None], name: str, *arguments: Any) -> None:
        with self._changes(name):
            await self._write(work, name, *arguments)

    @contextlib.contextmanager
    def _changes(self, *names: str) -> Iterator[None]:
        """Refuse other writes to these boards until this one has ended."""
        self._changing.update(names)
        try:
            yield
        except asyncio.CancelledError:  # the thread goes on, so their positions are now unknown
            names = ()
            raise
        finally:
            self._changing.difference_update(names)

    async def _write(self, work: Callable[..., None], *arguments: Any) -> None:
        def finished(_: object) -> None:
            self._writes_under_way -= 1

        self._check_files()
        future = asyncio.wrap_future(self._writing.submit(self._commit, work, *arguments))
        self._writes_under_way += 1
        future.add_done_callback(finished)
        await asyncio.shield(future)

    def _commit(
        self,
        work: Callable[..., None],
        *arguments: Any,
        meanwhile: Callable[[], None] | None = None,
    ) -> None:
        """Call `work`, which writes to the database, and wait until what it wrote is synced."""
        self._disk.check()
        try:
            work(*arguments)
        except sqlite3.Error as error:
            raise self._failure(error) from error
        if self._synced_log:
            self._synced_log.sync(meanwhile)

    def _failure(self, error: sqlite3.Error) -> StoreError:
        if getattr(error, "sqlite_errorcode", None) in _FAILED_SYNCS:
            return self._disk.fail(error)
        return failure(self._path, error)
