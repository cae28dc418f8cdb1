"""The SQLite file: its format, its guards and its statements. Every call here blocks."""

import contextlib
import itertools
import os
import sqlite3
import zlib
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import orjson

from jointrank.board.compiled import Rank
from jointrank.errors import StoreError
from jointrank.service.store.base import Entry, Piece, Snapshot
from jointrank.service.store.disk import PRIVATE_FILE

FILE = "jointrank.db"
FORMAT = 2
"""Format 1 lacks the table `parts`. A store stays in it until it first needs that."""

PART_BYTES = 2**20
LOG_LIMIT_BYTES = 64 * 2**20
NO_SYNCS = "PRAGMA synchronous = OFF;"

Row = tuple[str, Entry, str]
"""A board's name, an entry, and the hash of the entry before it if that is not stored yet."""

_APPLICATION_ID = int.from_bytes(b"JRNK")
_HISTORY_PAGE_BYTES = 4 * 2**20
_RESTORE = "restore it from a backup, or move it away to start empty"

# An entry is committed while its scan runs, so its hash usually arrives with the next entry, as
# `previous_hash`. `crc` covers the text beside it. A PUT's board is the snapshot of its version.
_SCHEMA = f"""
PRAGMA page_size = 2048;  -- a commit writes whole pages
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = 1;
CREATE TABLE entries (
    board TEXT NOT NULL, version INTEGER NOT NULL, time_us INTEGER NOT NULL, kind TEXT NOT NULL,
    body BLOB NOT NULL, crc INTEGER NOT NULL, event_id TEXT NOT NULL, rank TEXT NOT NULL,
    hash TEXT NOT NULL, previous_hash TEXT NOT NULL,
    PRIMARY KEY (board, version)
) WITHOUT ROWID;
CREATE TABLE snapshots (
    board TEXT NOT NULL, version INTEGER NOT NULL, crc INTEGER NOT NULL,
    document BLOB NOT NULL, ids BLOB NOT NULL,
    UNIQUE (board, version)
);
CREATE TABLE deleted (board TEXT PRIMARY KEY, version INTEGER NOT NULL) WITHOUT ROWID;
PRAGMA journal_mode = WAL;
"""
# A snapshot whose `document` is empty has it here, so that no one commit is long.
_PARTS = """
CREATE TABLE parts (
    board TEXT NOT NULL, version INTEGER NOT NULL, place INTEGER NOT NULL, data BLOB NOT NULL,
    UNIQUE (board, version, place)
)
"""
_SET_HASH = "UPDATE entries SET hash = ? WHERE board = ? AND version = ?"
_ENTRIES = """
SELECT version, time_us, kind, body, crc, event_id, rank, coalesce(nullif(hash, ''), (
    SELECT previous_hash FROM entries WHERE board = this.board AND version = this.version + 1
))
FROM entries AS this WHERE board = ? AND version > ? AND version <= ? ORDER BY version LIMIT ?
"""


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


def _connect(path: Path, options: str) -> sqlite3.Connection:
    address = f"{path.absolute().as_uri()}?{options}"
    return sqlite3.connect(
        address, uri=True, timeout=1, isolation_level=None, check_same_thread=False
    )


def _connect_to_read(path: Path) -> sqlite3.Connection:
    """Connect without writing, even on a read-only mount.

    A reader shares a `-shm` file with the writer. Where none can be made, there is no writer.
    """
    if os.access(path.parent, os.W_OK) or Path(f"{path}-shm").exists():
        return _connect(path, "mode=ro")
    if not log_of(path).exists():
        return _connect(path, "immutable=1")
    connection = _connect(path, "mode=ro&vfs=unix-none")
    connection.execute("PRAGMA locking_mode = EXCLUSIVE")  # keeps the log's index in memory
    return connection


class Database:
    """One connection, for one thread at a time. It syncs at checkpoints, and not at commits."""

    def __init__(self, path: Path, *, writable: bool, scratch: bool = False) -> None:
        self.path = path
        self._connection = _connect(path, "mode=rw") if writable else _connect_to_read(path)
        self._execute = self._connection.execute
        self._insert = self._connection.cursor().execute
        if writable:
            self._one("PRAGMA journal_mode = WAL")  # a restored backup may be in another mode
            self._execute(NO_SYNCS if scratch else "PRAGMA synchronous = NORMAL")
            self._execute("PRAGMA wal_autocheckpoint = 0")
            self._execute(f"PRAGMA journal_size_limit = {LOG_LIMIT_BYTES}")

    def close(self) -> None:
        self._connection.close()

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        self._execute("BEGIN")
        with self._connection:
            yield

    def check(self) -> None:
        """Refuse a file that is damaged, foreign or from a later release."""
        if self._one("PRAGMA application_id") != _APPLICATION_ID:
            raise damaged(self.path, "it is empty or not a jointrank store")
        if (found := self._format) not in (1, FORMAT):
            raise StoreError(
                f"the store {self.path} has format {found} and this release reads formats "
                f"1 to {FORMAT}; upgrade jointrank"
            )
        if (verdict := self._one("PRAGMA quick_check(1)")) != "ok":
            raise damaged(self.path, " ".join(verdict.split()))

    def heads(self) -> dict[str, tuple[int, bool]]:
        """Return every name's last version, and whether its board exists."""
        with self.transaction():
            gone = self._execute("SELECT board, version FROM deleted").fetchall()
            kept = self._execute("SELECT board, max(version) FROM entries GROUP BY 1").fetchall()
        return {name: (v, False) for name, v in gone} | {name: (v, True) for name, v in kept}

    def entries(self, name: str, after: int, last: int, limit: int = -1) -> list[Entry]:
        """Return the entries beyond `after`, up to `last`. Large ones cut a `limit` shorter."""
        entries, size = [], 0
        with contextlib.closing(self._execute(_ENTRIES, (name, after, last, limit))) as rows:
            for version, time_us, kind, body, crc, event_id, rank, digest in rows:
                self._verify(name, version, crc, body)
                used = Rank(*orjson.loads(rank)) if rank else None
                entry = Entry(version, time_us, kind, body, event_id or None, used, digest or None)
                entries.append(entry)
                size += len(body)
                if limit > 0 and size > _HISTORY_PAGE_BYTES:
                    break
        return entries

    def replay(self, name: str, version: int) -> tuple[Snapshot, list[Entry]] | None:
        """Return the nearest snapshot and the events from it to `version`, if that is retained."""
        with self.transaction():
            if not self.entries(name, version - 1, version):
                return None
            row = self._execute(
                "SELECT version, crc, document, ids FROM snapshots WHERE board = ? AND version <= ?"
                " ORDER BY version DESC LIMIT 1",
                (name, version),
            ).fetchone()
            events = self.entries(name, row[0], version) if row else []
            parts = self._parts(name, row[0]) if row and not row[2] else []
        if not row or sum(entry.kind == "event" for entry in events) != version - row[0]:
            raise damaged(self.path, f"the log of {name} has a gap before version {version}")
        first, crc, document, ids = row
        document = document or b"".join(parts)
        self._verify(name, first, crc, document, ids)
        return Snapshot(first, document, [(i, made) for i, made in orjson.loads(ids)]), events

    def append(self, name: str, entry: Entry, previous_hash: str) -> None:
        # Absent values are empty text, because Python binds None and bytes slowly.
        version, time_us, kind, body, event_id, rank, digest = entry
        self._insert(
            "INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                name,
                version,
                time_us,
                kind,
                bytearray(body),
                zlib.crc32(body),
                event_id or "",
                orjson.dumps(tuple(rank)).decode() if rank else "",
                digest or "",
                previous_hash,
            ),
        )

    def append_all(self, rows: Sequence[Row]) -> None:
        """Append these entries in one commit."""
        if len(rows) == 1:  # a lone statement commits by itself, and sooner
            return self.append(*rows[0])
        with self.transaction():
            for row in rows:
                self.append(*row)
        return None

    def put(self, name: str, entry: Entry, snapshot: Snapshot, retain: int) -> None:
        with self.transaction():
            self.append(name, entry, "")
            self._add_snapshot(name, snapshot)
            self._prune(name, snapshot, retain)
            self._execute("DELETE FROM deleted WHERE board = ?", (name,))

    def add_part(self, name: str, version: int, place: int, data: memoryview) -> None:
        """Store one part of a large document. Readers ignore it until its snapshot is stored."""
        with self.transaction():
            if self._format == 1:
                self._execute(_PARTS)
                self._execute(f"PRAGMA user_version = {FORMAT}")
            if version not in self.snapshot_versions(name):
                self._execute(
                    "DELETE FROM parts WHERE board = ? AND version = ? AND place >= ?",
                    (name, version, place),
                )
                self._execute("INSERT INTO parts VALUES (?, ?, ?, ?)", (name, version, place, data))

    def delete(self, name: str, version: int) -> None:
        with self.transaction():
            self._drop(name, 0, version + 1)
            self._execute("INSERT OR REPLACE INTO deleted VALUES (?, ?)", (name, version))

    def drop_before(self, name: str, version: int) -> None:
        with self.transaction():
            self._drop(name, 0, version)

    def restore(self, name: str, version: int, pieces: Iterable[Piece]) -> None:
        with self.transaction():
            for entry, snapshot in pieces:
                self.append(name, entry, "")
                if snapshot:
                    self._add_snapshot(name, snapshot, has_parts=False)
            if not self.entries(name, version - 1, version):
                self._execute("INSERT INTO deleted VALUES (?, ?)", (name, version))

    def snapshot_versions(self, name: str) -> list[int]:
        rows = self._execute("SELECT version FROM snapshots WHERE board = ?", (name,))
        return [version for (version,) in rows]

    def save_snapshot(self, name: str, snapshot: Snapshot, retain: int) -> None:
        with self.transaction():
            if self.entries(name, snapshot.version - 1, snapshot.version):  # else deleted meanwhile
                self._add_snapshot(name, snapshot)
                self._prune(name, snapshot, retain)

    def save_hashes(self, hashes: Mapping[tuple[str, int], str]) -> None:
        with self.transaction():
            self._connection.executemany(
                _SET_HASH,
                [(digest, name, version) for (name, version), digest in hashes.items()],
            )

    def checkpoint(self) -> None:
        """Copy the write-ahead log into the file. Writers go on meanwhile."""
        self._one("PRAGMA wal_checkpoint(PASSIVE)")

    def rewind(self) -> None:
        """Start the write-ahead log over. The first write after that syncs, so it is made here."""
        self.checkpoint()
        self._execute(f"PRAGMA user_version = {self._format}")

    @property
    def _format(self) -> int:
        return int(self._one("PRAGMA user_version"))

    def _parts(self, name: str, version: int) -> list[bytes]:
        statement = "SELECT data FROM parts WHERE board = ? AND version = ? ORDER BY place"
        return [data for (data,) in self._execute(statement, (name, version))]

    def _add_snapshot(self, name: str, snapshot: Snapshot, *, has_parts: bool = True) -> None:
        """Insert a snapshot. With `has_parts`, a large document has already been added as parts."""
        ids = orjson.dumps(snapshot.ids)
        crc = zlib.crc32(ids, zlib.crc32(snapshot.document))
        is_apart = has_parts and len(snapshot.document) > PART_BYTES
        row = (name, snapshot.version, crc, b"" if is_apart else snapshot.document, ids)
        self._execute("INSERT OR IGNORE INTO snapshots VALUES (?, ?, ?, ?, ?)", row)

    def _prune(self, name: str, latest: Snapshot, retain: int) -> None:
        """Drop the versions that neither `retain` nor the latest snapshot's ids need.

        They go in whole runs from one snapshot to the next, so that the rest can be replayed.
        """
        pinned = latest.pinned
        starts = self._execute(
            "SELECT version FROM snapshots WHERE board = ? AND version <= ? ORDER BY version",
            (name, latest.version - retain + 1),
        )
        for (first,), (end,) in itertools.pairwise(starts.fetchall()):
            if bisect_left(pinned, first) == bisect_left(pinned, end):
                for kept in self.entries(name, first - 2, first - 1):  # its hash may lie in the run
                    self._execute(_SET_HASH, (kept.hash or "", name, kept.version))
                self._drop(name, first, end)

    def _drop(self, name: str, first: int, end: int) -> None:
        for table in ("entries", "snapshots", "parts")[: 1 + self._format]:
            statement = f"DELETE FROM {table} WHERE board = ? AND version >= ? AND version < ?"
            self._execute(statement, (name, first, end))

    def _verify(self, name: str, version: int, crc: int, *parts: object) -> None:
        if zlib.crc32(b"".join(part for part in parts if isinstance(part, bytes))) != crc:
            raise damaged(self.path, f"version {version} of {name} fails its checksum")

    def _one(self, statement: str) -> Any:
        return self._execute(statement).fetchall()[0][0]
