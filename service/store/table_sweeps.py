"""Remove uploaded tables. One lasts for a day, and then while a retained version uses it."""

import asyncio
import logging
import secrets
from collections import defaultdict
from collections.abc import Collection, Sequence

from jointrank.board.reading import read_json
from jointrank.errors import StoreError
from jointrank.service.store.base import Snapshot, Store
from jointrank.service.store.table_notes import Note, Notes, of_kind

log = logging.getLogger("jointrank")


def table_named_in(snapshot: Snapshot) -> str | None:
    """Return the id of the snapshot's table, if any. Call it off the event loop."""
    has_word = b'"samples"' in snapshot.document
    return read_json(snapshot.document).get("samples") if has_word else None


async def is_retained(store: Store, use: Note) -> bool:
    """Say whether any version that a `used` note stands for is retained.

    Those versions run on from the noted one, so the first that is left tells.
    """
    for entry in await store.history(use.board, use.version - 1, 1):
        found = await store.read_version(use.board, entry.version)
        if found is None or found.snapshot is None:  # pruned a moment ago, so ask again
            return await is_retained(store, use)
        return await asyncio.to_thread(table_named_in, found.snapshot) == use.table_id
    return False


class Sweeper:
    """Removes tables, in a way that is safe while other processes add and use them."""

    def __init__(self, store: Store) -> None:
        self._store, self._notes = store, Notes(store.shelf)

    async def sweep(self) -> None:
        """Remove every table that is no longer needed. Trouble with one holds up no other."""
        for table_id, notes in (await self._notes_by_table()).items():
            try:
                await self._sweep_table(table_id, notes)
            except StoreError as error:
                log.warning("The table %s was not checked for removal: %s", table_id, error)
        await self._store.shelf.tidy()

    async def release(self, name: str, oldest: int) -> None:
        """Remove the tables that only the versions of a board before `oldest` used.

        They do not wait until they are a day old, unless they were uploaded again after that use.
        """
        for table_id, notes in (await self._notes_by_table()).items():
            if uses := [
                n for n in of_kind("used", notes) if n.board == name and n.version < oldest
            ]:
                last_use_s = max(use.time_s for use in uses)
                served = [note for note in of_kind("uploaded", notes) if note.time_s <= last_use_s]
                await self._sweep_table(table_id, notes, spent=uses + served)

    async def abandon(self, arriving: Note) -> None:
        """Remove what a failed upload has saved, unless the table is needed anyway."""
        try:
            await self._notes.write(table_id := arriving.table_id, "abandoned")
            await self._notes.remove([arriving])
            await self._sweep_table(table_id, await self._notes.read(table_id))
        except StoreError as error:
            log.warning("A failed upload is left for the next sweep: %s", error)

    async def _notes_by_table(self) -> dict[str, list[Note]]:
        by_table = defaultdict[str, list[Note]](list)
        for note in await self._notes.read():
            by_table[note.table_id].append(note)
        return by_table

    async def _sweep_table(
        self, table_id: str, notes: Sequence[Note], spent: Collection[Note] = ()
    ) -> None:
        """Remove a table if it is not needed. The youth of the `spent` notes does not keep it."""
        if any(note.is_fresh and note.kind != "abandoned" and note not in spent for note in notes):
            return
        for use in sorted(of_kind("used", notes)):
            if await is_retained(self._store, use):
                return
            await self._notes.remove([use])
        dropping = await self._notes.write(table_id, "dropping", secrets.token_hex(4))
        try:
            if (left := set(await self._notes.read(table_id)) - {dropping}) <= set(notes):
                await self._discard(table_id, left)
        finally:
            await asyncio.shield(self._notes.remove([dropping]))

    async def _discard(self, table_id: str, notes: Collection[Note]) -> None:
        """Discard a table so that, wherever this stops, it is not taken for whole nor forgotten."""
        reminder = await self._notes.write(table_id, "abandoned", secrets.token_hex(4))
        # A failed upload's last parts may still be on their way, so its note stays for a while.
        await self._notes.remove(n for n in notes if not (n.kind == "abandoned" and n.is_fresh))
        await self._store.shelf.discard(table_id)
        await self._notes.remove([reminder])
