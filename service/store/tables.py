"""Add uploaded tables to a store within its limit, load them, and note which boards use them."""

import asyncio
import itertools
import logging
import secrets
import weakref
from collections import Counter
from collections.abc import Collection

from jointrank.board.table import MAX_HEADER_BYTES, DamagedTable, Header, SampleTable
from jointrank.errors import NotFound, OverBudget, StoreError, Unavailable
from jointrank.service.settings import MIB
from jointrank.service.store.base import Snapshot, Store
from jointrank.service.store.table_notes import UNDER_WAY_S, Note, Notes, of_kind
from jointrank.service.store.table_sweeps import Sweeper, is_retained, table_named_in

_SWEEP_S = 3600

log = logging.getLogger("jointrank")


class MissingTable(StoreError):
    """A board's table is lost or damaged. Other boards are not affected."""


class Tables:
    """A store's tables. Boards that use the same one share it in memory."""

    def __init__(self, store: Store, limit_bytes: int | None = None) -> None:
        self._store, self._limit_bytes = store, limit_bytes
        self._in_memory = weakref.WeakValueDictionary[str, SampleTable]()
        self._loading = weakref.WeakValueDictionary[str, asyncio.Lock]()
        self._adding = asyncio.Lock()

    @property
    def _notes(self) -> Notes:
        return Notes(self._store.shelf)

    async def add(self, table: SampleTable) -> None:
        """Store a table whole or not at all. A stored copy is written over, which repairs it."""
        async with self._adding:
            await self._make_room(table)
            size, token = len(table.data), secrets.token_hex(4)
            arriving = await self._notes.write(table.id, "arriving", size, token)
            try:
                others = await self._check_not_dropping(table.id)
                await self._store.shelf.save(table.id, table.data)
                await self._make_room(table)  # another replica may have taken it meanwhile
                own = await self._notes.write(table.id, "uploaded", size)
            except BaseException:
                await asyncio.shield(Sweeper(self._store).abandon(arriving))
                raise
            # Only older notes go, so two replicas never remove each other's.
            older = [note for note in of_kind("uploaded", others) if note.time_s < own.time_s]
            failed = [note for note in of_kind("arriving", others) if not note.is_fresh]
            await self._notes.remove([arriving, *older, *failed, *of_kind("abandoned", others)])

    async def get(self, table_id: str) -> SampleTable:
        """Return a table, which is loaded unless something already holds it."""
        async with self._loading.setdefault(table_id, asyncio.Lock()):
            if table := self._in_memory.get(table_id):
                return table
            if (data := await self._store.shelf.load(table_id)) is None:
                raise _missing(table_id)
            table = self._in_memory[table_id] = await asyncio.to_thread(SampleTable, data, table_id)
            return table

    async def describe(self, table_id: str) -> Header:
        """Return a stored table's header, without loading the table."""
        if (start := await self._store.shelf.load(table_id, MAX_HEADER_BYTES)) is None:
            raise _missing(table_id)
        return Header.read(start, table_id)

    async def needed_by(self, name: str, snapshot: Snapshot) -> SampleTable | None:
        """Return the table of a board's snapshot, if it has one."""
        table_id = await asyncio.to_thread(table_named_in, snapshot)
        return await self.of_board(name, table_id) if table_id else None

    async def of_board(self, name: str, table_id: str) -> SampleTable:
        """Return a table that a stored board names, or raise `MissingTable`."""
        try:
            return await self.get(table_id)
        except (NotFound, DamagedTable):
            raise MissingTable(
                f"the table {table_id} of {name} is missing or damaged; upload it again, or delete "
                "the board"
            ) from None

    async def use(self, table_id: str, name: str, version: int) -> None:
        """Note that a board uses a table from `version` on. Call it before that is stored."""
        await self._notes.write(table_id, "used", name.encode().hex(), version)
        if not of_kind("uploaded", await self._check_not_dropping(table_id)):
            raise _missing(table_id)

    async def used_by(self, names: Collection[str]) -> dict[str, str]:
        """Return the tables of these boards' retained versions, each with a board that uses it."""
        found = dict[str, str]()
        for use in of_kind("used", await self._notes.read()):
            is_new = use.board in names and use.table_id not in found
            if is_new and await is_retained(self._store, use):
                found[use.table_id] = use.board
        return dict(sorted(found.items()))

    async def release(self, name: str, oldest: int) -> None:
        """Remove the tables that only the versions of a board before `oldest` used."""
        await Sweeper(self._store).release(name, oldest)

    async def sweep(self) -> None:
        """Remove every table that is no longer needed."""
        await Sweeper(self._store).sweep()

    async def keep_tidy(self) -> None:
        """Sweep from time to time, until cancelled."""
        for pause_s in itertools.chain([UNDER_WAY_S], itertools.repeat(_SWEEP_S)):
            await asyncio.sleep(pause_s)
            try:
                await self.sweep()
            except StoreError as error:
                log.warning("Unused tables were not removed: %s", error)

    async def _make_room(self, table: SampleTable) -> None:
        """Sweep if the table would pass the limit, and refuse it if it still would."""
        if self._fits(table, await self._notes.read()):
            return
        await self.sweep()
        if self._fits(table, notes := await self._notes.read()):
            return
        users = Counter(use.board for use in of_kind("used", notes))
        name = max(users, key=users.__getitem__, default="{name}")
        raise OverBudget(
            f"samples: with these {len(table.data):,} bytes, the stored tables would pass their "
            f"limit of {(self._limit_bytes or 0) // MIB:,} MiB. A table stays for a day, and while "
            f"a retained version uses it; drop old versions with DELETE /v1/boards/{name}/history, "
            "or raise --samples-mib"
        )

    def _fits(self, table: SampleTable, notes: list[Note]) -> bool:
        sizes = {note.table_id: note.size for note in of_kind("uploaded", notes)}
        total = sum(sizes.values()) + len(table.data)
        return self._limit_bytes is None or table.id in sizes or total <= self._limit_bytes

    async def _check_not_dropping(self, table_id: str) -> list[Note]:
        """Refuse a table that a sweep may be removing, and otherwise return its notes."""
        notes = await self._notes.read(table_id)
        if any(note.is_fresh for note in of_kind("dropping", notes)):
            raise Unavailable(f"samples: the table {table_id} is being removed; upload it again")
        return notes


def _missing(table_id: str) -> NotFound:
    return NotFound(
        f"samples: there is no table {table_id}; POST it to /v1/samples. "
        "One that no board uses lasts for a day"
    )
