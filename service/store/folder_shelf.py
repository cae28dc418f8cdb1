"""Tables as files in the folder `samples`, beside the SQLite store. A note is an empty file."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np

from jointrank.board.table import Buffer
from jointrank.errors import StoreError
from jointrank.service.store.base import Shelf
from jointrank.service.store.disk import PRIVATE_FILE, PRIVATE_FOLDER, Disk, open_private

T = TypeVar("T")

_NOTE = ".note"


class FolderShelf(Shelf):
    """What it writes is synced, since a board that outlived its table could not be opened."""

    def __init__(self, disk: Disk) -> None:
        self._disk, self._folder, self._saving = disk, disk.folder / "samples", asyncio.Lock()

    async def save(self, table_id: str, data: Buffer) -> None:
        def save() -> None:
            draft = self._folder / "arriving"
            try:
                with open(draft, "wb", opener=open_private) as file:
                    file.write(data.data)
                    file.flush()
                    self._disk.sync(file.fileno())
                draft.replace(self._file(table_id))
            finally:
                draft.unlink(missing_ok=True)
            self._sync()

        async with self._saving:
            self._disk.check()
            await self._call(save)

    async def load(self, table_id: str) -> Buffer | None:
        file = self._file(table_id)
        return await self._call(lambda: np.fromfile(file, np.uint8) if file.exists() else None)

    async def discard(self, table_id: str) -> None:
        await self._call(lambda: self._file(table_id).unlink(missing_ok=True))

    async def add_note(self, note: str) -> None:
        def add() -> None:
            self._folder.mkdir(PRIVATE_FOLDER, exist_ok=True)
            (self._folder / f"{note}{_NOTE}").touch(PRIVATE_FILE)
            self._sync()

        self._disk.check()
        await self._call(add)

    async def notes(self, table_id: str = "*") -> list[str]:
        return await self._call(lambda: [f.stem for f in self._folder.glob(f"{table_id}.*{_NOTE}")])

    async def remove_note(self, note: str) -> None:
        await self._call(lambda: (self._folder / f"{note}{_NOTE}").unlink(missing_ok=True))

    def _file(self, table_id: str) -> Path:
        return self._folder / f"{table_id}.table"

    def _sync(self) -> None:
        for folder in (self._folder, self._folder.parent):
            self._disk.sync_names(folder)

    async def _call(self, work: Callable[[], T]) -> T:
        try:
            return await asyncio.to_thread(work)
        except OSError as error:
            raise StoreError(
                f"the folder {self._folder} failed ({error.strerror}); check its space and rights"
            ) from error
