"""What the local store asks of the file system: syncs that can be trusted, and private files."""

import contextlib
import ctypes
import errno
import os
import stat
import sys
from collections.abc import Iterable
from pathlib import Path

from jointrank.errors import StoreError

PRIVATE_FILE, PRIVATE_FOLDER = 0o600, 0o700

_OTHERS = stat.S_IRWXG | stat.S_IRWXO
_OWN_NAMES = ("jointrank.", "samples", "cache", "rehearsal-", "lost+found")
_SYNC_FILE_RANGE_WRITE = 2

_sync_file_range = sys.platform == "linux" and getattr(ctypes.CDLL(None), "sync_file_range", None)
_WHOLE_FILE = ctypes.c_int64(0), ctypes.c_int64(0)


class Disk:
    """The syncs of one data folder. After one has failed, `failure` says so until a restart.

    The kernel may drop the pages that it could not write, so a later sync that succeeds proves
    nothing about them.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self.failure = folder, ""

    def check(self) -> None:
        """Refuse a write if a sync has failed."""
        if self.failure:
            raise StoreError(self.failure)

    def sync(self, descriptor: int) -> None:
        """Return once an open file's contents are on the disk."""
        try:
            sync_data(descriptor)
        except OSError as error:
            raise self.fail(error) from error

    def sync_names(self, folder: Path) -> None:
        """Return once the names of a folder's files are on the disk."""
        try:
            sync_names(folder)
        except OSError as error:
            if error.filename:  # the folder could not be opened, so nothing has been lost
                raise
            raise self.fail(error) from error

    def fail(self, error: Exception) -> StoreError:
        """Record that a sync has failed, and return the error to raise."""
        self.failure = (
            f"the disk of {self.folder} failed to sync ({error}), so the last writes may or may "
            "not be stored and no more are taken; check the disk and restart the server"
        )
        return StoreError(self.failure)


def start_writing(descriptor: int) -> None:
    """Have Linux begin to write a file's changes, so that the next sync has less to wait for.

    This makes nothing durable, and leaves any failure for that sync to report.
    """
    if _sync_file_range:
        _sync_file_range(descriptor, *_WHOLE_FILE, _SYNC_FILE_RANGE_WRITE)


def sync_data(descriptor: int) -> None:
    """Sync a file's contents. Where the system allows, skip its times, which cost a write."""
    getattr(os, "fdatasync", os.fsync)(descriptor)


def sync_names(folder: Path) -> None:
    """Sync a folder, so that the files made or renamed in it outlast a power cut."""
    with contextlib.suppress(PermissionError):  # Windows opens no folder
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some mounts sync no folder
                raise
        finally:
            os.close(descriptor)


def open_private(path: str, flags: int) -> int:
    """Open a file that only its owner may read. Pass this to `open` as its `opener`."""
    return os.open(path, flags, PRIVATE_FILE)


def make_data_private(folder: Path) -> None:
    """Take other users' rights away from the store and its tables.

    The folder itself keeps its rights if it also holds the files of other programs.
    """
    entries = list(folder.iterdir())
    own = [entry for entry in entries if entry.name.startswith(_OWN_NAMES)]
    tables = [*folder.glob("samples/*.table"), *folder.glob("samples/*.note")]
    _make_private([*folder.glob("jointrank.*"), *tables, *{table.parent for table in tables}])
    if own == entries:
        _make_private([folder])


def _make_private(paths: Iterable[Path]) -> None:
    for path in paths:
        with contextlib.suppress(PermissionError):  # a mounted volume may have another owner
            path.chmod(stat.S_IMODE(path.stat().st_mode) & ~_OTHERS)
