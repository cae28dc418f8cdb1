"""The default store: one SQLite file in write-ahead mode.

A small event is committed right on the event loop, which takes less time than handing it to a
thread. All that may wait for the disk runs on one writing and one reading thread.
"""

import asyncio
import contextlib
import logging
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from jointrank.errors import StoreError
from jointrank.service.store import database
from jointrank.service.store.base import Entry, Log, LostRace, Piece, Portable, Snapshot, name_taken
from jointrank.service.store.database import Database, FileWatch, Syncing, failure
from jointrank.service.store.folder_shelf import FolderShelf

T = TypeVar("T")

_INLINE_BYTES = 4096
_TIDY_S = _WATCH_S = 0.25
_CHECKPOINT_PAGES = 4000  # written since the last checkpoint, by a rough count

log = logging.getLogger("jointrank")


def _position(version: int, exists: bool) -> int:
    return 2 * version - exists


def _head(position: int) -> tuple[int, bool]:
    return (position + 1) // 2, bool(position % 2)


class SqliteStore(Portable):
    """The store in `folder`. A `read_only` one may be opened beside a running server.

    A `scratch` one never syncs, so it is worth nothing after a crash.
    """

    def __init__(
        self,
        folder: Path,
        *,
        sync: bool = False,
        retain: int = 100_000,
        read_only: bool = False,
        scratch: bool = False,
    ) -> None:
        self._path, self._sync, self._retain = folder / database.FILE, sync, retain
        self._syncing: Syncing = "OFF" if scratch else "FULL" if sync else "NORMAL"
        if read_only and not self._path.exists():
            raise StoreError(f"there is no store in {folder}; name the server's folder with --data")
        try:
            with contextlib.ExitStack() as opened:
                self._open(opened, read_only)
                self._opened = opened.pop_all()
        except (sqlite3.Error, OSError) as error:
            raise failure(self._path, error) from error
        self.shelf = FolderShelf(folder)
        self._writes_under_way, self._damage = 0, ""
        self._changing: set[str] = set()
        self._pages = 0
        self._hashes: dict[str, tuple[int, str]] = {}  # of each board's last entry, until stored
        self._tidying: asyncio.Task[None] | None = None

    def _open(self, opened: contextlib.ExitStack, read_only: bool) -> None:
        def connect(writable: bool) -> Database:
            connection = Database(self._path, writable=writable, syncing=self._syncing)
            return opened.enter_context(contextlib.closing(connection))

        if not read_only:
            opened.callback(database.claim(self._path.parent).close)
            if not self._path.exists():
                database.create(self._path, self._syncing)
        with contextlib.closing(Database(self._path, writable=False)) as untouched:
            untouched.check()
            self._positions = {name: _position(*head) for name, head in untouched.heads().items()}
        self._reader, self._writer = connect(not read_only), connect(not read_only)
        self._files = None if read_only or self._syncing == "OFF" else FileWatch(self._path)
        self._reading = opened.enter_context(ThreadPoolExecutor(1, "store-read"))
        self._writing = opened.enter_context(ThreadPoolExecutor(1, "store-write"))

    @property
    def trouble(self) -> str:
        return self._damage

    async def watch(self) -> None:
        while self._files:
            await asyncio.sleep(_WATCH_S)
            self._check_files()

    def _check_files(self) -> None:
        """Damage lasts until a restart, since what was cut off cannot come back."""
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
        noted, digest = self._hashes.get(name, (0, ""))
        entries = await self._read(self._reader.entries, name, after, last, limit)
        return [e._replace(hash=digest) if e.version == noted else e for e in entries]

    async def append(self, name: str, after: int, entry: Entry) -> int:
        previous_hash = self._follow(name, after, entry.version)
        if self._writes_under_way or self._sync or len(entry.body) > _INLINE_BYTES:
            await self._change(self._writer.append, name, entry, previous_hash)
        else:
            try:
                self._writer.append(name, entry, previous_hash)
            except sqlite3.Error as error:
                raise failure(self._path, error) from error
        return self._wrote(name, 2 * entry.version - 1, len(entry.body))

    async def put(self, name: str, after: int, entry: Entry, snapshot: Snapshot) -> int:
        previous_hash = self._follow(name, after, entry.version)
        with self._changes(name):
            await self._add_parts(name, snapshot)
            await self._write(self._writer.put, name, entry, previous_hash, snapshot, self._retain)
        return self._wrote(name, _position(entry.version, True), len(snapshot.document))

    async def delete(self, name: str, after: int) -> int:
        version, _ = _head(after)
        self._follow(name, after, version)
        await self._change(self._writer.delete, name, version)
        return self._wrote(name, _position(version, False), 0)

    async def restore(self, name: str, version: int, pieces: Iterable[Piece]) -> None:
        if name in self._positions:
            raise name_taken(name)
        await self._change(self._writer.restore, name, version, pieces)
        exists = await self._read(self._reader.entries, name, version - 1, version)
        self._wrote(name, _position(version, bool(exists)), 0)

    def note_hash(self, name: str, version: int, digest: str) -> None:
        self._hashes[name] = (version, digest)
        if self._tidying is None:
            self._tidying = asyncio.create_task(self._tidy())

    async def save_snapshot(self, name: str, snapshot: Snapshot) -> None:
        await self._add_parts(name, snapshot)
        await self._write(self._writer.save_snapshot, name, snapshot, self._retain)
        self._pages += 16 + len(snapshot.document) // 4096

    async def close(self) -> None:
        if self._tidying:
            self._tidying.cancel()
        try:
            await self._save_hashes(dict(self._hashes))
        except StoreError as error:
            log.warning("The last hashes were not stored: %s", error)
        finally:
            self._opened.close()

    def _follow(self, name: str, after: int, version: int) -> str:
        """Check that `after` ends the log. Give the hash that is to be stored with `version`."""
        if self._damage:
            raise StoreError(self._damage)
        if self._positions.get(name, 0) != after or name in self._changing:
            raise LostRace(f"{name} has changed meanwhile; try again")
        noted, digest = self._hashes.get(name, (0, ""))
        return digest if noted == version - 1 else ""

    def _wrote(self, name: str, position: int, size: int) -> int:
        self._positions[name] = position
        self._pages += 1 + size // 4096
        if self._tidying is None:
            self._tidying = asyncio.create_task(self._tidy())
        return position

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

    async def _save_hashes(self, hashes: dict[str, tuple[int, str]]) -> None:
        if hashes:
            await self._write(self._writer.save_hashes, hashes)
            self._hashes = dict(self._hashes.items() - hashes.items())

    async def _read(self, work: Callable[..., T], *arguments: Any) -> T:
        self._check_files()
        try:
            return await asyncio.wrap_future(self._reading.submit(work, *arguments))
        except sqlite3.Error as error:
            raise failure(self._path, error) from error

    async def _add_parts(self, name: str, snapshot: Snapshot) -> None:
        """A large document goes a part at a time, so that other boards' events get in between."""
        document, size = memoryview(snapshot.document), database.PART_BYTES
        for place, first in enumerate(range(0, len(document), size) if document[size:] else ()):
            part = document[first : first + size]
            await self._write(self._writer.add_part, name, snapshot.version, place, part)

    async def _change(self, work: Callable[..., None], name: str, *arguments: Any) -> None:
        with self._changes(name):
            await self._write(work, name, *arguments)

    @contextlib.contextmanager
    def _changes(self, name: str) -> Iterator[None]:
        self._changing.add(name)
        try:
            yield
        finally:
            self._changing.remove(name)

    async def _write(self, work: Callable[..., None], *arguments: Any) -> None:
        def finished(_: object) -> None:
            self._writes_under_way -= 1

        self._check_files()
        future = asyncio.wrap_future(self._writing.submit(work, *arguments))
        self._writes_under_way += 1
        future.add_done_callback(finished)
        try:
            await asyncio.shield(future)
        except sqlite3.Error as error:
            raise failure(self._path, error) from error
