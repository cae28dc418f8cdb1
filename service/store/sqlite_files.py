"""The files around the SQLite database: its lock, its write-ahead log, and a watch for damage."""

import os
import sqlite3
from collections.abc import Callable
from pathlib import Path
from time import perf_counter

from jointrank.errors import StoreError
from jointrank.service.store.database_file import LOG_LIMIT_BYTES, NO_SYNCS, damaged, log_of
from jointrank.service.store.disk import PRIVATE_FOLDER, Disk, start_writing

_RESERVED_BYTES = 16 * 2**20  # about what a busy server writes between two checkpoints
_FILLER = b"\xff" * 2**12  # a compressing file system would turn zeros into holes
_QUICK_S = 0.002
_MOST_COUNTED_S = 0.01  # so that one stall is soon forgotten
_WEIGHT_OF_LATEST = 0.25


def claim(folder: Path) -> sqlite3.Connection:
    """Become the folder's only writer, until the result is closed or the process dies."""
    folder.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
    lock = sqlite3.connect(folder / "jointrank.lock", timeout=0, check_same_thread=False)
    try:
        lock.executescript(f"{NO_SYNCS} PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
    except sqlite3.OperationalError as error:
        lock.close()
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise
        raise StoreError(
            f"another jointrank process is using {folder}; stop it, or choose another --data"
        ) from None
    return lock


class WriteAheadLog:
    """Syncs the log after SQLite has committed to it.

    That is quicker than SQLite's own `synchronous = FULL`, which also syncs the file's times.
    """

    def __init__(self, database: Path, disk: Disk) -> None:
        self._file, self._disk = log_of(database).open("r+b", buffering=0), disk
        self._usual_s = _QUICK_S

    @property
    def syncs_quickly(self) -> bool:
        """Say whether the recent syncs were short enough to wait for on the event loop."""
        return self._usual_s < _QUICK_S

    def reserve(self) -> None:
        """Lengthen the log now, since a sync takes longer in a file that grows.

        SQLite ignores what follows its last commit, and writes over it.
        """
        size = self._file.seek(0, os.SEEK_END)
        try:
            for _ in range(size, _RESERVED_BYTES, len(_FILLER)):
                self._file.write(_FILLER)
        except OSError:  # the disk is nearly full, and events need what is left
            self._file.truncate(size)
        self._disk.sync(self._file.fileno())

    def sync(self, meanwhile: Callable[[], None] | None = None) -> None:
        """Return once the log is on the disk. `meanwhile` runs while the disk writes it."""
        descriptor, began = self._file.fileno(), perf_counter()
        if meanwhile:
            start_writing(descriptor)
            paused = perf_counter()
            meanwhile()
            began += perf_counter() - paused
        self._disk.sync(descriptor)
        taken_s = min(perf_counter() - began, _MOST_COUNTED_S)
        self._usual_s += _WEIGHT_OF_LATEST * (taken_s - self._usual_s)

    def close(self) -> None:
        self._file.close()


class FileWatch:
    """Notices files that were cut, moved or replaced, which SQLite would go on writing to."""

    def __init__(self, database: Path) -> None:
        self._path = database
        self._seen = {file: file.stat() for file in (database, log_of(database))}

    def check(self) -> None:
        """Raise on any damage. The files only grow, except that a long log is cut to its limit."""
        for file, before in self._seen.items():
            if not file.exists():
                raise damaged(self._path, f"{file.name} has gone")
            now = self._seen[file] = file.stat()
            if file == self._path:
                is_cut = now.st_size < before.st_size
            else:  # a busy log soon regains its length, but not what it held
                longest = max(before.st_size, now.st_size)
                is_cut = _unbroken_bytes(file) < min(longest, LOG_LIMIT_BYTES)
            if is_cut or not os.path.samestat(now, before):
                raise damaged(self._path, f"{file.name} was cut short or replaced")


def _unbroken_bytes(log: Path) -> int:
    """Return the length up to the first hole.

    Never open the database itself in this way, because closing it drops SQLite's locks.
    """
    try:
        with log.open("rb") as file:
            return os.lseek(file.fileno(), 0, getattr(os, "SEEK_HOLE", os.SEEK_END))
    except OSError:  # it is empty, or no more files can be opened
        return log.stat().st_size
