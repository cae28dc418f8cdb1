"""The export file: JSON Lines that hold boards with their history, whatever store they came from.

A header line is followed by each board, and then by a line that counts them. A board is a line that
names it, a line for each retained version, and a line with the SHA-256 of those.

Format 2 is format 1 with tables between the header and the boards. A table is a line with its id
and size, and then lines of its bytes. A file without tables is written as format 1.
"""

import base64
import binascii
import hashlib
from collections.abc import AsyncIterator, Iterable, Iterator
from typing import Annotated, Literal, TypeVar

import numpy as np
import orjson
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from jointrank.board.compiled import Rank
from jointrank.board.models import NAME_PATTERN, By
from jointrank.board.table import ID_PATTERN, MAX_UPLOAD_BYTES, DamagedTable, SampleTable
from jointrank.errors import BadInput, StoreError, show
from jointrank.service.store.base import Entry, Piece, Portable, Snapshot
from jointrank.service.store.table_sweeps import table_named_in
from jointrank.service.store.tables import Tables

FORMAT = 2

_KIND = "jointrank export"
_PAGE = 1000
_PART_BYTES = 3 * 2**18

Number = Annotated[int, Field(ge=1, le=2**53)]


class _Line(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    def encode(self) -> bytes:
        return self.model_dump_json(exclude_none=True).encode() + b"\n"


L = TypeVar("L", bound=_Line)


class Heading(_Line):
    board: Annotated[str, Field(pattern=f"^{NAME_PATTERN}$")]
    version: Number
    deleted: bool


class _TableHeading(_Line):
    table: Annotated[str, Field(pattern=f"^{ID_PATTERN}$")]
    size: Annotated[int, Field(ge=1, le=3 * MAX_UPLOAD_BYTES)]


class _Bytes(_Line):
    """Stored bytes, kept exactly: as text if they are UTF-8, and otherwise as Base64."""

    text: str | None = None
    base64: str | None = None

    @classmethod
    def of(cls, data: bytes) -> "_Bytes":
        try:
            return cls(text=data.decode())
        except UnicodeDecodeError:
            return cls(base64=base64.b64encode(data).decode())

    def data(self) -> bytes:
        return base64.b64decode(self.base64) if self.base64 else (self.text or "").encode()


class _Version(_Line):
    version: Number
    time_us: Annotated[int, Field(ge=0, lt=2**57)]
    kind: Literal["put", "event"]
    id: str | None = None
    rank: tuple[By, int, int] | None = None
    hash: str | None = None
    event: _Bytes | None = None
    snapshot: _Bytes | None = None
    ids: list[tuple[str, Number]] | None = None

    @classmethod
    def of(cls, piece: Piece) -> "_Version":
        (version, time_us, kind, body, event_id, rank, digest), snapshot = piece
        return cls(
            version=version,
            time_us=time_us,
            kind=kind,
            id=event_id,
            rank=(rank.by, rank.top, rank.caution_milli) if rank else None,
            hash=digest,
            event=_Bytes.of(body) if body else None,
            snapshot=snapshot and _Bytes.of(snapshot.document),
            ids=snapshot and list(snapshot.ids),
        )

    def piece(self) -> Piece:
        body, rank = self.event.data() if self.event else b"", self.rank and Rank(*self.rank)
        entry = Entry(self.version, self.time_us, self.kind, body, self.id, rank, self.hash)
        if self.snapshot is None:
            return Piece(entry, None)
        return Piece(entry, Snapshot(self.version, self.snapshot.data(), self.ids or []))


class _Seal(_Line):
    sha256: str


class _End(_Line):
    boards: int


class _Chain:
    """Checks that each version of a board can be replayed, and each remembered id answered.

    An id from before the first version needs no answer, since a user has dropped its version.
    """

    def __init__(self, heading: Heading) -> None:
        self._heading, self._first, self._last = heading, 0, 0
        self._with_ids: set[int] = set()
        self._remembered: list[int] = []

    def add(self, piece: Piece) -> None:
        entry, snapshot = piece
        if self._heading.deleted or not self._last < entry.version <= self._heading.version:
            raise ValueError(f"version {entry.version} is out of order")
        if snapshot:
            self._remembered = [version for _, version in snapshot.ids]
        elif entry.kind == "put" or not self._last or entry.version != self._last + 1:
            raise ValueError(f"version {entry.version} has no snapshot to start from")
        if entry.event_id is not None:
            self._with_ids.add(entry.version)
        self._first, self._last = self._first or entry.version, entry.version

    def finish(self) -> None:
        needed = {made for made in self._remembered if made >= self._first} - self._with_ids
        if not self._heading.deleted and self._last != self._heading.version:
            needed.add(self._heading.version)
        if needed:
            raise ValueError(f"version {min(needed)} is missing")


async def write(store: Portable, heads: dict[str, tuple[int, bool]]) -> AsyncIterator[bytes]:
    """Yield the lines of a file with these boards, each up to its version in `heads`."""
    tables = Tables(store)
    table_ids = await tables.used_by(heads)
    yield orjson.dumps({"kind": _KIND, "format": FORMAT if table_ids else 1}) + b"\n"
    for table_id, user in table_ids.items():
        data = (await tables.of_board(user, table_id)).data
        yield _TableHeading(table=table_id, size=len(data)).encode()
        for first in range(0, len(data), _PART_BYTES):
            yield _Bytes(base64=base64.b64encode(data[first:][:_PART_BYTES].data).decode()).encode()
    for name, (version, exists) in sorted(heads.items()):
        heading = Heading(board=name, version=version, deleted=not exists)
        chain, digest = _Chain(heading), hashlib.sha256(line := heading.encode())
        yield line
        try:
            async for piece in _pieces(store, name, version if exists else 0):
                chain.add(piece)
                if piece.snapshot and table_named_in(piece.snapshot) not in (None, *table_ids):
                    raise ValueError("a table that it uses has gone")
                digest.update(line := _Version.of(piece).encode())
                yield line
            chain.finish()
        except ValueError as error:
            raise StoreError(
                f"{name} was deleted or pruned while it was exported ({error}); export again"
            ) from None
        yield _Seal(sha256=digest.hexdigest()).encode()
    yield _End(boards=len(heads)).encode()


async def _pieces(store: Portable, name: str, last: int) -> AsyncIterator[Piece]:
    reached, snapshots = 0, set(await store.snapshot_versions(name) if last else ())
    while reached < last and (page := await store.history(name, reached, _PAGE)):
        for entry in page:
            if entry.version > last:
                return
            snapshot, version = None, entry.version
            if entry.kind == "put" or version in snapshots or version != reached + 1:
                found = await store.read_version(name, version)
                snapshot = found.snapshot if found and not found.events else None
            reached = version
            yield Piece(entry, snapshot)


class ArchiveReader:
    """Reads a file's boards in turn. A board's pieces end only once it has passed every check."""

    def __init__(self, lines: Iterable[bytes], source: str) -> None:
        self._lines, self._source, self._number = iter(lines), source, 0
        self._digest = hashlib.sha256()
        self._table_ids: set[str] = set()
        self._check_header()
        self._line = self._next()

    def tables(self) -> Iterator[SampleTable]:
        """Yield the file's tables, which come before its boards."""
        while self._line.startswith(b'{"table"'):
            heading = self._parse(_TableHeading, self._line)
            data = bytearray()
            try:
                while len(data) < heading.size:
                    data += self._parse(_Bytes, self._next()).data()
                table = SampleTable(np.frombuffer(data, np.uint8), heading.table)
            except (DamagedTable, binascii.Error):
                raise self._bad(f"the table {heading.table} fails its checksum") from None
            self._table_ids.add(table.id)
            self._line = self._next()
            yield table

    def __iter__(self) -> Iterator[tuple[Heading, Iterator[Piece]]]:
        for _ in self.tables():  # any that the caller has passed over
            pass
        names, line = set[str](), self._line
        while not line.startswith(b'{"boards"'):
            self._digest = hashlib.sha256(line)
            heading = self._parse(Heading, line)
            if heading.board in names:
                raise self._bad(f"{heading.board} is there twice")
            names.add(heading.board)
            pieces = self._pieces(heading)
            yield heading, pieces
            for _ in pieces:  # any that the caller has passed over
                pass
            line = self._next()
        if self._parse(_End, line).boards != len(names):
            raise self._bad("a board is missing")
        if any(rest.strip() for rest in self._lines):
            raise self._bad("more follows its end")

    def _check_header(self) -> None:
        self._number, line = 1, next(self._lines, b"")
        try:
            header = orjson.loads(line.removeprefix(b"\xef\xbb\xbf"))
        except ValueError:
            header = None
        if not isinstance(header, dict) or header.get("kind") != _KIND:
            raise BadInput(f"{self._source}: not an export; make one with `jointrank export`")
        if header.get("format") not in (1, FORMAT):
            raise BadInput(
                f"{self._source} has format {show(header.get('format'))} and this release reads "
                f"formats 1 to {FORMAT}; upgrade jointrank"
            )

    def _pieces(self, heading: Heading) -> Iterator[Piece]:
        chain = _Chain(heading)
        try:
            while not (line := self._next()).startswith(b'{"sha256"'):
                self._digest.update(line)
                chain.add(piece := self._parse(_Version, line).piece())
                if piece.snapshot and table_named_in(piece.snapshot) not in (
                    None,
                    *self._table_ids,
                ):
                    raise ValueError("a table that it uses is missing")
                yield piece
            if self._parse(_Seal, line).sha256 != self._digest.hexdigest():
                raise ValueError("it fails its checksum")
            chain.finish()
        except BadInput:
            raise
        except ValueError as error:
            raise self._bad(f"{heading.board}: {error}") from None

    def _next(self) -> bytes:
        self._number += 1
        if (line := next(self._lines, None)) is None:
            raise self._bad("it is cut short")
        return line.rstrip(b"\r\n") + b"\n"

    def _parse(self, kind: type[L], line: bytes) -> L:
        try:
            return kind.model_validate_json(line)
        except ValidationError as error:
            first = error.errors()[0]
            raise self._bad(f"{'.'.join(map(str, first['loc']))} {first['msg']}".strip()) from None

    def _bad(self, how: str) -> BadInput:
        return BadInput(f"{self._source} is damaged at line {self._number} ({how}); export again")
