"""The SQLite file itself: its tables in each format, how it is opened, and how it fails."""

import contextlib
import os
import sqlite3
from pathlib import Path

from jointrank.errors import StoreError
from jointrank.service.store.disk import PRIVATE_FILE

FILE = "jointrank.db"
APPLICATION_ID = int.from_bytes(b"JRNK")
LOG_LIMIT_BYTES = 64 * 2**20
NO_SYNCS = "PRAGMA synchronous = OFF;"

_RESTORE = "restore it from a backup, or move it away to start empty"

# An entry is committed while its scan runs, so its hash usually arrives with the next entry, as
# `previous_hash`. `crc` covers the text beside it. A PUT's board is the snapshot of its version.
_ENTRY = """
    board TEXT NOT NULL, version INTEGER NOT NULL, time_us INTEGER NOT NULL, kind TEXT NOT NULL,
    body BLOB NOT NULL, crc INTEGER NOT NULL, event_id TEXT NOT NULL, rank TEXT NOT NULL,
    hash TEXT NOT NULL, previous_hash TEXT NOT NULL
"""
_SCHEMA = f"""
PRAGMA page_size = 2048;  -- a commit writes whole pages
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = 1;
CREATE TABLE entries ({_ENTRY}, PRIMARY KEY (board, version)) WITHOUT ROWID;
CREATE TABLE snapshots (
    board TEXT NOT NULL, version INTEGER NOT NULL, crc INTEGER NOT NULL,
    document BLOB NOT NULL, ids BLOB NOT NULL,
    UNIQUE (board, version)
);
CREATE TABLE deleted (board TEXT PRIMARY KEY, version INTEGER NOT NULL) WITHOUT ROWID;
PRAGMA journal_mode = WAL;
"""

WITH_PARTS, WITH_ARRIVALS = 2, 3
UPGRADES = {
    # A snapshot whose `document` is empty has it here, so that no one commit is long.
    WITH_PARTS: """
        CREATE TABLE parts (
            board TEXT NOT NULL, version INTEGER NOT NULL, place INTEGER NOT NULL,
            data BLOB NOT NULL, UNIQUE (board, version, place)
        )
    """,
    # In `entries`, each board's latest events lie on pages of their own. So a commit for several
    # boards adds its events to the end of this table. They move to `entries` later, many at once.
    WITH_ARRIVALS: f"CREATE TABLE arrivals ({_ENTRY})",
}
"""Gives the table that each format adds. A store stays in its format until it needs a later one."""

FORMAT = max(UPGRADES)


def failure(path: Path, error: Exception) -> StoreError:
    """Say what went wrong with the file, and what to do about it."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
        return damaged(path, str(error))
    if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
        remedy = "the disk is full or failing; free some space and try again"
    else:
        remedy = "check the folder and its permissions, or choose another with --data"
    return StoreError(f"the store {path} failed ({error}) and nothing was changed; {remedy}")


def damaged(path: Path, how: str) -> StoreError:
    return StoreError(f"the store {path} is damaged ({how}); {_RESTORE}")


def log_of(path: Path) -> Path:
    """Return the write-ahead log of the database at `path`."""
    return Path(f"{path}-wal")


def create(path: Path, *, scratch: bool) -> None:
    """Make an empty store. It appears whole, so that an empty file can count as damage."""
    if log_of(path).exists():
        raise damaged(path, f"it is missing but {FILE}-wal is still there")
    draft = path.with_suffix(".new")
    draft.unlink(missing_ok=True)
    draft.touch(PRIVATE_FILE)  # SQLite gives the same rights to the files beside it
    with contextlib.closing(sqlite3.connect(draft)) as connection:
        connection.executescript(NO_SYNCS + _SCHEMA if scratch else _SCHEMA)
    draft.replace(path)


def connect(path: Path, options: str) -> sqlite3.Connection:
    address = f"{path.absolute().as_uri()}?{options}"
    return sqlite3.connect(
        address, uri=True, timeout=1, isolation_level=None, check_same_thread=False
    )


def connect_to_read(path: Path) -> sqlite3.Connection:
    """Connect without writing, even on a read-only mount.

    A reader shares a `-shm` file with the writer. Where none can be made, there is no writer.
    """
    if os.access(path.parent, os.W_OK) or Path(f"{path}-shm").exists():
        return connect(path, "mode=ro")
    if not log_of(path).exists():
        return connect(path, "immutable=1")
    connection = connect(path, "mode=ro&vfs=unix-none")
    connection.execute("PRAGMA locking_mode = EXCLUSIVE")  # keeps the log's index in memory
    return connection
