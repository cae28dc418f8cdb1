"""The interface of a store: for each board's name, a log that grows at one end.

A *position* marks the end of a name's log, and is 0 for a name never used. Every write says which
position it follows, so of several racing writers one wins. It is not the version, because a
DELETE moves the position and uses no version.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple, Self

from jointrank.board.compiled import Rank
from jointrank.board.table import Buffer
from jointrank.engine.protocol import ARITHMETIC
from jointrank.errors import Conflict, Unavailable

Ids = Sequence[tuple[str, int]]
"""Event ids, oldest first, each with the version that it made."""

DELETED_IDS = ""
"""Stands first in `Ids` for all the ids that a DELETE took away. No event has an empty id."""


class LostRace(Unavailable):
    """The log has moved past the given position. Nothing was written: catch up and retry."""


class Entry(NamedTuple):
    """The PUT or the event that made one version."""

    version: int
    time_us: int
    kind: Literal["put", "event"]
    body: bytes  # an event's JSON; empty for a PUT, whose board is in its snapshot
    event_id: str | None = None
    rank: Rank | None = None  # what `hash` was ranked with, unless by the board's own settings
    hash: str | None = None  # as `marked_hash` writes it


def marked_hash(digest: str) -> str:
    """Return the text to store for a hash that today's arithmetic made."""
    return f"{ARITHMETIC}:{digest}"


def read_hash(stored: str) -> tuple[int, str]:
    """Return the arithmetic that made a stored hash, and the hash. Arithmetic 1 left no mark."""
    arithmetic, _, digest = stored.rpartition(":")
    return int(arithmetic or 1), digest


class Snapshot(NamedTuple):
    """A whole board as it stood at one version."""

    version: int
    document: bytes
    ids: Ids  # the board's last thousand, and any others that it took since the snapshot before

    @property
    def pinned(self) -> list[int]:
        """List in order the versions that must be retained to answer these ids."""
        return sorted(version for event_id, version in self.ids if event_id != DELETED_IDS)


class Events(NamedTuple):
    """Events in a row, to be stored behind the position `after` of one board's log."""

    name: str
    after: int
    entries: Sequence[Entry]


class Log(NamedTuple):
    """The part of a board's log that brings a reader up to `version`."""

    position: int
    version: int  # the last that the name has used, even if the board is deleted
    exists: bool
    snapshot: Snapshot | None  # None if the reader's own state will do, or there is no board
    events: list[Entry]  # those after the snapshot, or after the reader's position
    deleted_at: int = 0  # the position of the DELETE before this board, in a shared store


class Piece(NamedTuple):
    """One retained version, with a snapshot if a replay can start there."""

    entry: Entry
    snapshot: Snapshot | None


class Shelf(ABC):
    """Holds uploaded tables by their ids, and notes about them. A note is only a name."""

    @abstractmethod
    async def save(self, table_id: str, data: Buffer) -> None:
        """Store a table over any earlier copy. A failure may leave parts, for `discard`."""

    @abstractmethod
    async def load(self, table_id: str, most_bytes: int | None = None) -> Buffer | None:
        """Return a table's bytes, or about its first `most_bytes`, or None if it is not there."""

    @abstractmethod
    async def discard(self, table_id: str) -> None:
        """Remove a table, or whatever part of it is there."""

    @abstractmethod
    async def tidy(self) -> None:
        """Remove what interrupted saves have left that belongs to no table's id."""

    @abstractmethod
    async def add_note(self, note: str) -> None:
        """Store a note: words with dots between, of which the first is a table's id."""

    @abstractmethod
    async def notes(self, table_id: str = "*") -> list[str]:
        """Return the notes that any process has added, about one table or about all."""

    @abstractmethod
    async def remove_note(self, note: str) -> None: ...


class Store(ABC):
    """Keeps boards' logs. Call it from the event loop.

    A failure is a `StoreError`, and a write is stored whole or not at all.
    """

    shelf: Shelf
    shared = False
    """Whether other processes write too. If so, a reader asks `is_current` before each read."""

    @property
    def trouble(self) -> str:
        """Say why no request can be served just now, or return "" if all seems well."""
        return ""

    async def watch(self) -> None:  # noqa: B027
        """Look out for trouble that no request would meet, until cancelled."""

    @abstractmethod
    async def boards(self) -> dict[str, int]:
        """Return the latest version of every board that exists."""

    async def most_boards(self) -> int:
        """Return an upper bound on the number of boards, which may be quicker than listing them."""
        return len(await self.boards())

    @abstractmethod
    async def is_current(self, name: str, position: int) -> bool:
        """Say whether the log ends at `position`, counting what any process has acknowledged."""

    @abstractmethod
    async def read(self, name: str, after: int = 0) -> Log:
        """Return the log beyond the position `after`, with a snapshot if events do not suffice."""

    @abstractmethod
    async def read_version(self, name: str, version: int) -> Log | None:
        """Return a snapshot and the events from it to `version`, or None if it is not retained."""

    @abstractmethod
    async def history(self, name: str, after: int, limit: int) -> list[Entry]:
        """Return retained entries beyond the version `after`. Large ones may shorten the page."""

    @abstractmethod
    async def append(self, name: str, after: int, entry: Entry) -> int:
        """Store an event behind the position `after`, and give the new position."""

    async def append_all(
        self, batch: Sequence[Events], meanwhile: Callable[[], None] = lambda: None
    ) -> list[int]:
        """Store all of these events or none, and give each board's new position.

        A store that makes the event loop wait may call `meanwhile` during that wait, before the
        events are durable, so `meanwhile` must not raise. A shared store is given only one event.
        """
        ((name, after, (entry,)),) = batch
        return [await self.append(name, after, entry)]

    @abstractmethod
    async def put(self, name: str, after: int, entry: Entry, snapshot: Snapshot) -> int:
        """Store a whole board behind the position `after`, and give the new position."""

    @abstractmethod
    async def delete(self, name: str, after: int) -> int:
        """Drop a board and its history but not its version, and give the new position."""

    async def drop_versions(self, name: str, before: int) -> int | None:
        """Drop a board's versions before `before`, and return the oldest that is left.

        Those since the last snapshot stay, so that the rest can be replayed. The result is None if
        the board has no version from `before` on, and nothing is dropped then.
        """
        for entry in await self.history(name, before - 1, 1):
            found = await self.read_version(name, entry.version)
            if found is None or found.snapshot is None:  # pruned a moment ago, so ask again
                return await self.drop_versions(name, before)
            await self.drop_before_snapshot(name, found.snapshot.version)
            return found.snapshot.version
        return None

    @abstractmethod
    async def drop_before_snapshot(self, name: str, version: int) -> None:
        """Drop everything of a board that is older than its snapshot at `version`."""

    @abstractmethod
    def note_hash(self, name: str, version: int, digest: str) -> None:
        """Give a stored entry its hash. It does not wait, and a crash may lose it."""

    @abstractmethod
    async def save_snapshot(self, name: str, snapshot: Snapshot) -> None:
        """Keep a snapshot, and drop what neither retention nor the snapshot's ids still need."""

    @abstractmethod
    async def close(self) -> None:
        """Finish the pending writes, and release the files or the connection."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class Portable(Store):
    """A store whose boards can be exported and imported."""

    @abstractmethod
    async def heads(self) -> dict[str, tuple[int, bool]]:
        """Return every used name's last version, and whether its board exists."""

    @abstractmethod
    async def snapshot_versions(self, name: str) -> list[int]:
        """List the versions that have a snapshot. Those of PUTs may be left out."""

    @abstractmethod
    async def restore(self, name: str, version: int, pieces: Iterable[Piece]) -> None:
        """Give an unused name its history up to `version`, or, with none, mark it deleted there.

        Nothing shows until `pieces` has ended, so it may raise to call the whole thing off.
        """


def name_taken(name: str) -> Conflict:
    return Conflict(
        f"{name} is or was a board in this store, and an import never overwrites; "
        "use --skip-existing, or import into an empty store"
    )
