"""How long uploaded tables last: for a day, and then while a retained version uses them.

Notes beside the tables say what is known, as `ID.KIND.UNIX_TIME` and for some kinds more:

    uploaded.BYTES          written before the table
    used.BOARD.VERSION      written before the PUT of that version; the board's name is in hex
    dropping                written before a last look at the others

Whoever needs a table writes a note and then looks for `dropping`, and a sweep does the reverse, so
one of the two always sees the other.
"""

import asyncio
import itertools
import logging
import time
import weakref
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from jointrank.board.reading import read_json
from jointrank.board.table import DamagedTable, SampleTable
from jointrank.errors import NotFound, OverBudget, StoreError, Unavailable
from jointrank.service.settings import MIB
from jointrank.service.store.base import Snapshot, Store

DAY_S = 24 * 3600

_UNDER_WAY_S = 600  # a PUT or a sweep has ended by then
_SWEEP_S = 3600

log = logging.getLogger("jointrank")


class MissingTable(StoreError):
    """Only the boards that use it are affected."""


class _Note(NamedTuple):
    text: str
    table_id: str
    kind: str
    time_s: int
    details: list[str]

    @property
    def age_s(self) -> float:
        return time.time() - self.time_s

    @property
    def board(self) -> str:
        return bytes.fromhex(self.details[0]).decode()


def table_named_in(snapshot: Snapshot) -> str | None:
    """It blocks."""
    has_word = b'"samples"' in snapshot.document
    return read_json(snapshot.document).get("samples") if has_word else None


class Tables:
    def __init__(self, store: Store, limit_bytes: int | None = None) -> None:
        self._store, self._limit_bytes = store, limit_bytes
        self._in_memory = weakref.WeakValueDictionary[str, SampleTable]()
        self._loading, self._adding = asyncio.Lock(), asyncio.Lock()

    async def add(self, table: SampleTable) -> None:
        async with self._adding:
            if not await self._has_room_for(table):
                await self.sweep()
            if not await self._has_room_for(table):
                raise OverBudget(
                    f"samples: with these {len(table.data):,} bytes, the stored tables would pass "
                    f"their limit of {(self._limit_bytes or 0) // MIB:,} MiB; raise --samples-mib, "
                    "or delete boards and wait until their tables are a day old"
                )
            earlier = await self._announce(table.id, "uploaded", len(table.data))
            await self._store.shelf.save(table.id, table.data)
            await self._remove(note for note in earlier if note.kind == "uploaded")

    async def get(self, table_id: str) -> SampleTable:
        if table := self._in_memory.get(table_id):
            return table
        async with self._loading:
            if table := self._in_memory.get(table_id):
                return table
            if (data := await self._store.shelf.load(table_id)) is None:
                raise _missing(table_id)
            table = self._in_memory[table_id] = await asyncio.to_thread(SampleTable, data, table_id)
            return table

    async def needed_by(self, name: str, snapshot: Snapshot) -> SampleTable | None:
        table_id = await asyncio.to_thread(table_named_in, snapshot)
        return await self.of_board(name, table_id) if table_id else None

    async def of_board(self, name: str, table_id: str) -> SampleTable:
        try:
            return await self.get(table_id)
        except (NotFound, DamagedTable):
            raise MissingTable(
                f"the table {table_id} of {name} is missing or damaged; upload it again, or delete "
                "the board"
            ) from None

    async def use(self, table_id: str, name: str, version: int) -> None:
        """Call it before storing a version that begins to use the table."""
        earlier = await self._announce(table_id, "used", name.encode().hex(), version)
        if not any(note.kind == "uploaded" for note in earlier):
            raise _missing(table_id)

    async def used_by(self, names: Collection[str]) -> dict[str, str]:
        """Their tables, each with one board that uses it."""
        uses = [note for note in await self._notes() if note.kind == "used" and note.board in names]
        found = dict[str, str]()
        for note in uses:
            if note.table_id not in found and await self._is_retained(note):
                found[note.table_id] = note.board
        return dict(sorted(found.items()))

    async def keep_tidy(self) -> None:
        for pause_s in itertools.chain([_UNDER_WAY_S], itertools.repeat(_SWEEP_S)):
            await asyncio.sleep(pause_s)
            try:
                await self.sweep()
            except StoreError as error:
                log.warning("Unused tables were not removed: %s", error)

    async def sweep(self) -> None:
        by_table = defaultdict[str, list[_Note]](list)
        for note in await self._notes():
            by_table[note.table_id].append(note)
        for table_id, notes in by_table.items():
            if await self._is_needed(notes):
                continue
            own = await self._write(table_id, "dropping")
            now = [note for note in await self._notes(table_id) if note.text != own]
            if {note.text for note in now} <= {note.text for note in notes}:
                await self._store.shelf.discard(table_id)
                await self._remove(now)
            await self._store.shelf.remove_note(own)

    async def _is_needed(self, notes: list[_Note]) -> bool:
        if any(n.age_s < (DAY_S if n.kind == "uploaded" else _UNDER_WAY_S) for n in notes):
            return True
        for note in sorted(notes, key=lambda note: note.time_s):
            if note.kind == "used":
                if await self._is_retained(note):
                    return True
                await self._remove([note])
        return False

    async def _is_retained(self, use: _Note) -> bool:
        """The versions that use it run on from the noted one, so the first that is left tells."""
        for entry in await self._store.history(use.board, int(use.details[1]) - 1, 1):
            found = await self._store.read_version(use.board, entry.version)
            if found is None or found.snapshot is None:  # pruned a moment ago, so ask again
                return await self._is_retained(use)
            return await asyncio.to_thread(table_named_in, found.snapshot) == use.table_id
        return False

    async def _has_room_for(self, table: SampleTable) -> bool:
        sizes = {n.table_id: int(n.details[0]) for n in await self._notes() if n.kind == "uploaded"}
        total = sum((sizes | {table.id: len(table.data)}).values())
        return self._limit_bytes is None or table.id in sizes or total <= self._limit_bytes

    async def _announce(self, table_id: str, kind: str, *details: object) -> list[_Note]:
        """Write a note, and give the table's others."""
        own = await self._write(table_id, kind, *details)
        others = [note for note in await self._notes(table_id) if note.text != own]
        if any(note.kind == "dropping" and note.age_s < _UNDER_WAY_S for note in others):
            raise Unavailable(f"samples: the table {table_id} is being removed; upload it again")
        return others

    async def _write(self, table_id: str, kind: str, *details: object) -> str:
        text = ".".join(map(str, (table_id, kind, int(time.time()), *details)))
        await self._store.shelf.add_note(text)
        return text

    async def _notes(self, table_id: str = "*") -> list[_Note]:
        parted = ((text, *text.split(".")) for text in await self._store.shelf.notes(table_id))
        return [_Note(text, of, kind, int(at), rest) for text, of, kind, at, *rest in parted]

    async def _remove(self, notes: Iterable[_Note]) -> None:
        for note in notes:
            await self._store.shelf.remove_note(note.text)


def _missing(table_id: str) -> NotFound:
    return NotFound(
        f"samples: there is no table {table_id}; POST it to /v1/samples. "
        "One that no board uses lasts for a day"
    )
