"""The statements that read and write the SQLite file. Every call here blocks."""

import contextlib
import functools
import itertools
import zlib
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import orjson

from jointrank.board.compiled import Rank
from jointrank.errors import StoreError
from jointrank.service.store.base import Entry, Events, Piece, Snapshot
from jointrank.service.store.database_file import (
    APPLICATION_ID,
    FORMAT,
    LOG_LIMIT_BYTES,
    NO_SYNCS,
    UPGRADES,
    WITH_ARRIVALS,
    WITH_PARTS,
    connect,
    connect_to_read,
    damaged,
)

PART_BYTES = 2**20

_MOST_ARRIVED_BYTES = 48 * 2**10  # events wait while these are moved, which takes about 1 ms
_BYTES_BESIDE_BODY = 160
_HISTORY_PAGE_BYTES = 4 * 2**20
_COLUMNS, _MOST_ROWS_IN_A_STATEMENT = 10, 64
_SET_HASH = "UPDATE entries SET hash = ? WHERE board = ? AND version = ?"
_RUN = """
SELECT version, time_us, kind, body, crc, event_id, rank, hash, previous_hash
FROM {} WHERE board = :name AND version > :after AND version <= :last + 1
"""


class Database:
    """One connection, for one thread at a time. It syncs at checkpoints, and not at commits."""

    def __init__(self, path: Path, *, writable: bool, scratch: bool = False) -> None:
        self.path = path
        self._arrived_bytes = 0  # roughly what this connection has left in `arrivals`
        self._connection = connect(path, "mode=rw") if writable else connect_to_read(path)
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

    @contextlib.contextmanager
    def _change(self) -> Iterator[None]:
        """Begin a transaction, and first move any rows of `arrivals` into `entries`."""
        with self.transaction():
            if self._format >= WITH_ARRIVALS:
                self._execute("INSERT INTO entries SELECT * FROM arrivals")
                self._execute("DELETE FROM arrivals")
            yield
        self._arrived_bytes = 0

    def check(self) -> None:
        """Refuse a file that is damaged, foreign or from a later release."""
        if self._one("PRAGMA application_id") != APPLICATION_ID:
            raise damaged(self.path, "it is empty or not a jointrank store")
        if not 1 <= (found := self._format) <= FORMAT:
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
            kept = [
                head
                for table in self._tables_of_entries
                for head in self._execute(f"SELECT board, max(version) FROM {table} GROUP BY 1")
            ]
        kept.sort()  # so that a board in both tables ends with its later version
        return {name: (v, False) for name, v in gone} | {name: (v, True) for name, v in kept}

    def entries(self, name: str, after: int, last: int, limit: int = -1) -> list[Entry]:
        """Return the entries beyond `after`, up to `last`. Large ones cut a `limit` shorter."""
        statement = "UNION ALL".join(map(_RUN.format, self._tables_of_entries)) + "ORDER BY version"
        entries: list[Entry] = []
        size, wanted = 0, {"name": name, "after": after, "last": last}
        with contextlib.closing(self._execute(statement, wanted)) as rows:
            for version, time_us, kind, body, crc, event_id, rank, digest, previous_hash in rows:
                if previous_hash and entries and entries[-1].version == version - 1:
                    entries[-1] = entries[-1]._replace(hash=entries[-1].hash or previous_hash)
                is_full = len(entries) == limit or (limit > 0 and size > _HISTORY_PAGE_BYTES)
                if is_full or version > last:
                    break
                self._verify(name, version, crc, body)
                used = Rank(*orjson.loads(rank)) if rank else None
                entry = Entry(version, time_us, kind, body, event_id or None, used, digest or None)
                entries.append(entry)
                size += len(body)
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

    def append_all(self, batch: Sequence[Events], previous_hashes: Mapping[str, str]) -> None:
        """Append these events in one commit, with any hash that a board's last entry lacks."""
        rows, arrived_bytes = [], self._arrived_bytes
        for name, _, entries in batch:
            previous_hash = previous_hashes.get(name, "")
            for entry in entries:
                rows.append(_row(name, entry, previous_hash))
                previous_hash = ""
                arrived_bytes += _BYTES_BESIDE_BODY + len(entry.body)
        fits_a_statement = len(rows) <= _MOST_ROWS_IN_A_STATEMENT
        if fits_a_statement and len(batch) == 1:
            self._add_entries("entries", *rows)
        elif fits_a_statement and arrived_bytes <= _MOST_ARRIVED_BYTES:
            if not self._arrived_bytes:
                self._upgrade(WITH_ARRIVALS)
            self._add_entries("arrivals", *rows)
            self._arrived_bytes = arrived_bytes
        else:
            with self._change():
                for row in rows:
                    self._add_entries("entries", row)

    def put(self, name: str, entry: Entry, snapshot: Snapshot, retain: int) -> None:
        with self._change():
            self._add_entries("entries", _row(name, entry))
            self._add_snapshot(name, snapshot)
            self._prune(name, snapshot, retain)
            self._execute("DELETE FROM deleted WHERE board = ?", (name,))

    def add_part(self, name: str, version: int, place: int, data: memoryview) -> None:
        """Store one part of a large document. Readers ignore it until its snapshot is stored."""
        self._upgrade(WITH_PARTS)
        with self.transaction():
            if version not in self.snapshot_versions(name):
                self._execute(
                    "DELETE FROM parts WHERE board = ? AND version = ? AND place >= ?",
                    (name, version, place),
                )
                self._execute("INSERT INTO parts VALUES (?, ?, ?, ?)", (name, version, place, data))

    def delete(self, name: str, version: int) -> None:
        with self._change():
            self._drop(name, 0, version + 1)
            self._execute("INSERT OR REPLACE INTO deleted VALUES (?, ?)", (name, version))

    def drop_before(self, name: str, version: int) -> None:
        with self._change():
            self._drop(name, 0, version)

    def restore(self, name: str, version: int, pieces: Iterable[Piece]) -> None:
        with self._change():
            for entry, snapshot in pieces:
                self._add_entries("entries", _row(name, entry))
                if snapshot:
                    self._add_snapshot(name, snapshot, has_parts=False)
            if not self.entries(name, version - 1, version):
                self._execute("INSERT INTO deleted VALUES (?, ?)", (name, version))

    def snapshot_versions(self, name: str) -> list[int]:
        rows = self._execute("SELECT version FROM snapshots WHERE board = ?", (name,))
        return [version for (version,) in rows]

    def save_snapshot(self, name: str, snapshot: Snapshot, retain: int) -> None:
        with self._change():
            if self.entries(name, snapshot.version - 1, snapshot.version):  # else deleted meanwhile
                self._add_snapshot(name, snapshot)
                self._prune(name, snapshot, retain)

    def save_hashes(self, hashes: Mapping[tuple[str, int], str]) -> None:
        with self._change():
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

    @property
    def _tables_of_entries(self) -> list[str]:
        return ["entries", "arrivals"] if self._format >= WITH_ARRIVALS else ["entries"]

    def _add_entries(self, table: str, *rows: tuple[object, ...]) -> None:
        """Insert entries with one statement, which commits sooner than a transaction does."""
        self._insert(_insertion(table, len(rows)), [*itertools.chain(*rows)])

    def _upgrade(self, wanted: int) -> None:
        """Bring the file to the format `wanted`, unless it has that or a later one."""
        for number in range(self._format + 1, wanted + 1):
            with self.transaction():
                self._execute(UPGRADES[number])
                self._execute(f"PRAGMA user_version = {number}")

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
        for table in ("entries", "snapshots", *(["parts"] if self._format >= WITH_PARTS else [])):
            statement = f"DELETE FROM {table} WHERE board = ? AND version >= ? AND version < ?"
            self._execute(statement, (name, first, end))

    def _verify(self, name: str, version: int, crc: int, *parts: object) -> None:
        if zlib.crc32(b"".join(part for part in parts if isinstance(part, bytes))) != crc:
            raise damaged(self.path, f"version {version} of {name} fails its checksum")

    def _one(self, statement: str) -> Any:
        return self._execute(statement).fetchall()[0][0]


def _row(name: str, entry: Entry, previous_hash: str = "") -> tuple[object, ...]:
    """Return an entry's columns. Absent ones are empty text, as None and bytes are slow to bind."""
    version, time_us, kind, body, event_id, rank, digest = entry
    return (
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
    )


@functools.cache
def _insertion(table: str, rows: int) -> str:
    return f"INSERT INTO {table} VALUES " + ",".join([f"({','.join('?' * _COLUMNS)})"] * rows)
