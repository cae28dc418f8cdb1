"""The notes that say what is known about each stored table.

A note is a name of the form `ID.KIND.UNIX_TIME`, and some kinds add details:

    arriving.BYTES.TOKEN    written before the table is saved
    uploaded.BYTES          written once it is whole. Only these count against the limit
    abandoned               written when some of a table may be left over from a failure
    used.BOARD.VERSION      written before the PUT of that version; the board's name is in hex
    dropping.TOKEN          written before a last look at the others

Whoever needs a table writes a note and then looks for `dropping`, and a sweep does the reverse, so
one of the two always sees the other. A random token keeps apart the notes of two processes.
"""

import time
from collections.abc import Iterable
from typing import Literal, NamedTuple

from jointrank.service.settings import MIB
from jointrank.service.store.base import Shelf

Kind = Literal["arriving", "uploaded", "abandoned", "used", "dropping"]

DAY_S = 24 * 3600
UNDER_WAY_S = 600
"""A PUT or a sweep has ended by then, and so has an upload, given a second more for each MiB."""


class Note(NamedTuple):
    table_id: str
    kind: str
    time_s: int
    details: tuple[str, ...]

    @property
    def text(self) -> str:
        return ".".join((self.table_id, self.kind, str(self.time_s), *self.details))

    @property
    def is_fresh(self) -> bool:
        """Say whether the note is young enough to keep its table by itself."""
        if self.kind == "arriving":
            life_s = UNDER_WAY_S + self.size // MIB
        else:
            life_s = DAY_S if self.kind == "uploaded" else UNDER_WAY_S
        return time.time() - self.time_s < life_s

    @property
    def size(self) -> int:
        return int(self.details[0])

    @property
    def board(self) -> str:
        return bytes.fromhex(self.details[0]).decode()

    @property
    def version(self) -> int:
        return int(self.details[1])


class Notes:
    """The notes on one shelf."""

    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf

    async def write(self, table_id: str, kind: Kind, *details: object) -> Note:
        note = Note(table_id, kind, int(time.time()), tuple(map(str, details)))
        await self._shelf.add_note(note.text)
        return note

    async def read(self, table_id: str = "*") -> list[Note]:
        """Return the notes about one table, or about all."""
        parted = (text.split(".") for text in await self._shelf.notes(table_id))
        return [Note(of, kind, int(time_s), tuple(rest)) for of, kind, time_s, *rest in parted]

    async def remove(self, notes: Iterable[Note]) -> None:
        for note in notes:
            await self._shelf.remove_note(note.text)


def of_kind(kind: Kind, notes: Iterable[Note]) -> list[Note]:
    return [note for note in notes if note.kind == kind]
