"""What a board's messages hold: format 1 of the JetStream store.

    STREAM.log.NAME.entry               a record for each PUT, event and DELETE, and a few losers
    STREAM.log.NAME.fence               one empty message, replaced by each read
    STREAM.snapshot.NAME.SEQ.VERSION    a record with the board as it stood at the entry SEQ
    STREAM.part.NAME                    pieces of payloads that are too large for one message
    STREAM.hashes.NAME                  [[version, hash], ...] of entries stored before their hash
    STREAM.table.NOTE                   one empty message for each note about a table
    STREAM.probe                        one empty message, replaced by each check for a quorum

A record is one line of JSON and then its payload: an event's body, a board and its ids, end to end.
"""

import zlib
from typing import Literal, NamedTuple

import orjson

from jointrank.board.compiled import Rank
from jointrank.service.store.base import Entry, Snapshot


class Record(NamedTuple):
    sequence: int = 0  # where JetStream put it; not stored
    payload: bytes = b""  # empty if it is in `parts`

    kind: Literal["put", "event", "delete", "snapshot"] = "delete"
    version: int = 0
    previous: int = 0  # the sequence of the entry before, which shows any gap
    floor: int = 0  # entries up to this sequence belong to a board that is gone
    staged: bool = False  # part of an import, and nothing until an entry without this follows
    token: str = ""  # random, so that a writer knows its own record
    time_us: int = 0
    event_id: str | None = None
    rank: tuple[str, int, int] | None = None
    hash: str | None = None
    body_bytes: int = 0
    document_bytes: int = 0  # above 0 if it holds a snapshot
    crc: int = 0
    parts: tuple[int, ...] = ()

    @property
    def exists(self) -> bool:
        """Say whether there is a board, given that this is the last entry."""
        return self.kind != "delete" and not self.staged

    @property
    def used_version(self) -> int:
        return 0 if self.staged else self.version

    def encode(self) -> bytes:
        defaults = self._field_defaults
        fields = zip(self._fields[2:], self[2:], strict=True)
        header = {key: value for key, value in fields if value != defaults[key]}
        return orjson.dumps(header) + b"\n" + self.payload

    def entry(self, payload: bytes) -> Entry:
        rank = Rank(*self.rank) if self.rank else None  # type: ignore[arg-type]
        kind: Literal["put", "event"] = "put" if self.kind == "put" else "event"
        body = payload[: self.body_bytes]
        return Entry(self.version, self.time_us, kind, body, self.event_id, rank, self.hash)

    def snapshot(self, payload: bytes) -> Snapshot:
        end = self.body_bytes + self.document_bytes
        ids = [(event_id, made) for event_id, made in orjson.loads(payload[end:])]
        return Snapshot(self.version, payload[self.body_bytes : end], ids)


NEVER_USED = Record()


def decode(sequence: int, data: bytes) -> Record:
    header, _, payload = data.partition(b"\n")
    return Record(sequence, payload, **orjson.loads(header))


def record_of(entry: Entry | None, snapshot: Snapshot | None) -> Record:
    """Make the record for an entry, a snapshot, or both."""
    record, payload = Record(kind="snapshot"), b""
    if entry:
        version, time_us, kind, payload, event_id, rank, digest = entry
        record = Record(
            kind=kind,
            version=version,
            time_us=time_us,
            event_id=event_id,
            rank=(rank[0], rank[1], rank[2]) if rank else None,
            hash=digest,
            body_bytes=len(payload),
        )
    if snapshot:
        payload += snapshot.document + orjson.dumps(snapshot.ids)
        record = record._replace(version=snapshot.version, document_bytes=len(snapshot.document))
    return record._replace(payload=payload, crc=zlib.crc32(payload))
